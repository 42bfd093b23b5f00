"""Several runners on PostgreSQL, while runners are killed and the server crashes."""

import os
import signal
import time
import uuid
from collections import Counter
from contextlib import suppress
from itertools import accumulate, pairwise

import pytest

import workbench as wb
from tests.faults import pipeline
from tests.faults.processes import forever, until
from tests.postgres import PostgresServer
from workbench.runner.presence import LEASE_SECONDS

pytestmark = pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning")

CAPACITY, CONCURRENCY, BUDGET, TICK = 3, 5, 2000, 0.2


@pytest.fixture(scope="module")
def server(needs_postgres):
    with PostgresServer() as own:
        yield own


@pytest.fixture
def address(server):
    return {"target": server.url, "name": uuid.uuid4().hex}


def crash(server, seconds=0):
    server.stop("immediate")
    time.sleep(seconds)
    server.start()


def run_limited_lanes(address, journal):
    model = wb.open(**address)

    def answer(request):
        journal.note("asked")
        time.sleep(0.01)
        return {"ok": True}

    model.use_llm(wb.MockLLM(answer))

    @model.lane(reads="ordered", writes="in order")
    def single(token):
        time.sleep(0.005)
        return token

    @model.lane(reads="wide", writes="narrow", concurrency=CONCURRENCY)
    def foreach(token):
        journal.note("running", [os.getpid(), 1])
        time.sleep(0.03)
        journal.note("running", [os.getpid(), -1])
        return token

    @model.lane(reads="narrow", writes="buffer", capacity=CAPACITY, concurrency=8)
    def fill(token):
        return token

    @model.lane(reads="buffer", writes="drained")
    def empty(token):
        time.sleep(0.005)
        return token

    journal.note("ready")
    forever()


def most_at_once(steps):
    """A call that was killed has no end, so it counts up to its process's last line."""
    last, open_calls, changes = {pid: i for i, (pid, _) in enumerate(steps)}, Counter(), []
    for position, (pid, step) in enumerate(steps):
        open_calls[pid] += step
        changes += [step, -open_calls[pid]] if position == last[pid] else [step]
    return max(accumulate(changes))


def test_order_capacity_concurrency_schedules_and_budgets_hold_through_kills_and_crashes(
    server, address, journal, spawn, rng, size
):
    rounds, batch = size(4, 30), 40
    with wb.open(**address, run=False) as model:
        model.lane("tick", map={}, writes="ticks", schedule=TICK).start()
        model.lane("ask", reads="questions", llm="Well?", max_tokens=50, writes="answers").start()
        model.set_budget(tokens_per_day=BUDGET)
        model["questions"].put([{"n": n} for n in range(BUDGET)])
        runners = [spawn(run_limited_lanes, address, journal) for _ in range(3)]
        for turn in range(rounds):
            journal.wait("ready", 3 + turn)
            for place in ("ordered", "wide"):
                model[place].put([{"n": turn * batch + n} for n in range(batch)])
            time.sleep(rng.uniform(0, 0.2))
            runners.pop(rng.randrange(3)).kill()
            if turn % 3 == 1:
                crash(server)
            runners.append(spawn(run_limited_lanes, address, journal))
        everything = list(range(rounds * batch))
        until(lambda: model["drained"].count() == model["in order"].count() == len(everything))
        until(lambda: model["ask"].diagnose().reason == "budget")

        assert list(model["in order"].tokens()["n"]) == everything
        assert sorted(model["drained"].tokens()["n"]) == everything

        steps = journal.read("running")
        assert 1 < most_at_once(steps) <= CONCURRENCY
        assert len({pid for pid, _ in steps}) > 1

        events = model.connection.follow("0", limit=1_000_000)["events"]
        fires = [event for event in events if event["type"] == "fire.succeeded"]
        levels = accumulate({"fill": 1, "empty": -1}.get(fire["lane"], 0) for fire in fires)
        assert 1 < max(levels) <= CAPACITY

        ticks = [fire["detail"]["tick"] for fire in fires if fire["lane"] == "tick"]
        assert len(ticks) > 2
        assert all(later - earlier > TICK * 0.99 for earlier, later in pairwise(ticks))

        used = model.usage().set_index("lane").loc["ask"]
        each = (used["input_tokens"] + used["output_tokens"]) / used["calls"]
        assert 0 < len(journal.read("asked")) * each <= BUDGET
        model.verify()


def run_pipeline(address, url, journal):
    pipeline.build(wb.open(**address), url)
    journal.note("ready")
    forever()


def test_server_crashes_under_load_lose_nothing_and_repeat_no_post(
    server, address, receiver, journal, spawn, rng, size, tmp_path, record_property
):
    crashes = size(2, 20)
    with wb.open(**address, run=False) as model:
        runners = [
            spawn(run_pipeline, address, receiver.url, journal, home=tmp_path / f"machine {n}")
            for n in range(3)
        ]
        journal.wait("ready", 3)
        for turn in range(crashes):
            ids = [f"{turn}-{n}" for n in range(100)]
            model["in"].put([{"id": name, "n": 1} for name in ids])
            journal.note("accepted", ids)
            posted = turn * 100 + rng.randint(1, 60)
            until(lambda posted=posted: len(receiver.requests) >= posted)
            crash(server)
        until(lambda: model["done"].count() + model["unsure"].count() == crashes * 100)
        assert all(runner.alive for runner in runners)
    for runner in runners:
        runner.kill()

    assert pipeline.audit(address, receiver, journal)[1] == []
    record_property("survived: server crashes", crashes)


def test_after_an_outage_longer_than_the_lease_live_runners_keep_their_claims(
    server, address, receiver, journal, spawn, tmp_path
):
    receiver.answering.clear()
    with wb.open(**address, run=False) as model:
        runner = spawn(run_pipeline, address, receiver.url, journal, home=tmp_path / "elsewhere")
        journal.wait("ready")
        model["in"].put([{"id": str(n), "n": n} for n in range(4)])
        until(lambda: len(receiver.requests) == 4)

        server.stop("immediate")
        try:
            with pytest.raises(wb.StorageError, match="Nothing acknowledged is lost"):
                model["in"].put({"id": "refused", "n": 0})
            time.sleep(LEASE_SECONDS + 0.5)
            runner.signal(signal.SIGSTOP)  # so that it is not the first one back
        finally:
            server.start()
        with wb.open(**address):
            time.sleep(1)
            runner.signal(signal.SIGCONT)
            receiver.answering.set()
            until(lambda: model["done"].count() + model["unsure"].count() == 4)

        assert (model["done"].count(), len(receiver.requests)) == (4, 4)
        model.verify()


@pytest.mark.parametrize("committed", [True, False], ids=["after commit", "before commit"])
def test_a_connection_lost_at_any_commit_repeats_no_post_and_strands_no_claim(
    address, receiver, journal, monkeypatch, rng, committed
):
    from workbench.store.postgres import PostgresSession

    commit, losses = PostgresSession.commit, []

    def unreliable(session):
        if len(losses) == 6 or rng.random() < 0.6:
            return commit(session)
        losses.append(session)
        if committed:
            commit(session)
        session.close()
        return commit(session)

    with wb.open(**address) as model:
        pipeline.build(model, receiver.url)
        monkeypatch.setattr(PostgresSession, "commit", unreliable)
        tokens = [{"id": str(n), "n": n} for n in range(60)]
        while not model["in"].count() and not model["done"].count():
            with suppress(wb.StorageError):
                model["in"].put(tokens, key="id")
        until(lambda: model["done"].count() == 60)
        monkeypatch.setattr(PostgresSession, "commit", commit)

    assert losses
    done, unsure = pipeline.audit(address, receiver, journal)
    assert (len(done), unsure) == (60, [])
