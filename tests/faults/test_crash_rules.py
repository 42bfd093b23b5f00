"""What becomes of a fire whose worker died."""

import time
from collections import Counter
from signal import SIGKILL

import pytest

import workbench as wb
from tests.faults.processes import die, forever, until

pytestmark = pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning")


def run_with_poison(address, journal, options):
    model = wb.open(**address)

    @model.lane(reads="in", writes="out", **options)
    def chew(token):
        if token["poison"]:
            journal.note("killer", token["n"])
            die()
        time.sleep(0.03 if options else 0)
        return token

    model.settle()


@pytest.mark.parametrize("options", [{}, {"concurrency": 4}], ids=["single", "foreach"])
@pytest.mark.parametrize("poison", [[13], [2, 4, 5, 9]], ids=["one", "several"])
def test_a_token_that_kills_its_worker_three_times_is_parked_and_its_neighbours_are_not(
    file_address, journal, spawn, options, poison
):
    with wb.open(**file_address) as model:
        model.add_place("in").put([{"n": n, "poison": n in poison} for n in range(20)])
    while code := spawn(run_with_poison, file_address, journal, options).wait():
        assert code == -SIGKILL
        assert max(Counter(journal.read("killer")).values()) <= 3

    with wb.open(**file_address) as model:
        parked, out = model["chew"].parked(), list(model["out"].tokens()["n"])
        assert sorted(parked["n"]) == poison
        assert set(parked["cause"]) == {"crashed"}
        assert (sorted(out) if options else out) == [n for n in range(20) if n not in poison]
        model.verify()
    if len(poison) == 1:
        assert journal.read("killer") == poison * 3


def run(address):
    wb.open(**address)
    forever()


@pytest.fixture
def killed_in_mid_request(file_address, receiver, spawn):
    def happen(**options):
        with wb.open(**file_address, run=False) as model:
            model.lane("send", reads="in", writes="out", http=receiver.url, **options).start()
            model["in"].put({"n": 1})
        receiver.answering.clear()
        child = spawn(run, file_address)
        until(lambda: receiver.keys)
        child.kill()
        receiver.answering.set()
        return wb.open(**file_address)

    return happen


def test_a_post_cut_short_is_unknown_and_only_retry_sends_it_again(killed_in_mid_request, receiver):
    with killed_in_mid_request(body={"n": 1}) as model:
        model.settle()
        assert list(model["send"].parked()["outcome"]) == ["unknown"]

        model.lane("send", reads="in", writes="out", http=receiver.url, body={"n": 2})
        model["send"].stop().start()
        model.settle()
        assert len(receiver.requests) == 1

        assert model["send"].retry() == 1
        model.settle()
        assert model["out"].count() == 1
        assert receiver.keys == [receiver.keys[0]] * 2


@pytest.mark.parametrize(
    "options",
    [{"method": "GET"}, {"method": "PUT", "body": {}}, {"body": {"n": 1}, "idempotent": True}],
    ids=["GET", "PUT", "idempotent POST"],
)
def test_an_idempotent_request_cut_short_runs_again_with_the_same_key(
    killed_in_mid_request, receiver, options
):
    with killed_in_mid_request(**options) as model:
        model.settle()
        assert model["out"].count() == 1
    assert receiver.keys == [receiver.keys[0]] * 2
    assert receiver.keys[0] or options["method"] == "GET"


def test_a_post_that_provably_never_ran_is_tried_again(model, receiver):
    receiver.shutdown()
    receiver.server_close()
    model.lane("send", reads="in", errors="failed", http=receiver.url, body={"n": 1}).start()
    model["in"].put({"n": 1})
    model.settle()

    [failure] = model["failed"].query()
    assert (failure.data["cause"], failure.data["attempts"]) == ("connection_failed", 3)
    assert "outcome" not in failure.data


def test_a_retry_waits_as_long_as_the_server_asks(model, receiver):
    receiver.status = 503
    model.lane("get", reads="in", http=receiver.url, retry={"backoffMs": 0}).start()
    model["in"].put({"n": 1})
    until(lambda: not model.events(types="attempt.ended").empty)
    time.sleep(0.3)

    assert len(receiver.requests) == 1
    assert list(model.in_flight()["status"]) == ["retrying"]


def die_in_llm_call(address):
    model = wb.open(**address)
    model.use_llm(wb.MockLLM(lambda request: die()))
    forever()


def test_an_llm_call_cut_short_runs_again_as_soon_as_its_worker_is_dead(address, spawn):
    with wb.open(**address, run=False) as model:
        model.lane("ask", reads="in", llm="${input.data.n}", writes="out").start()
        model["in"].put({"n": 1})
    assert spawn(die_in_llm_call, address).wait() == -SIGKILL

    with wb.open(**address) as model:
        assert list(model.in_flight()["status"]) == ["retrying"]
        model.use_llm(wb.MockLLM(lambda request: {"answer": 42}))
        model.settle()
        assert [token.data for token in model["out"].query()] == [{"n": 1, "answer": 42}]


def test_a_worker_outside_any_runner_resumes_from_its_last_checkpoint_and_the_old_one_is_fenced(
    file_address, monkeypatch
):
    with wb.open(**file_address, run=False) as model:
        model.lane("ask", reads="in", llm="${input.data.n}", writes="out").start()
        model["in"].put({"n": 1})
        call = model.connection.call
        first = call("work.claim", {"lane": "ask", "worker": "first"})
        held = {"worker": "first", "attempt": first["attempt"]}
        call("work.checkpoint", held | {"saved": {"step": 2}})

        monkeypatch.setattr("workbench.runner.presence.LEASE_SECONDS", 1)
        second = until(lambda: call("work.claim", {"lane": "ask", "worker": "second"}))
        monkeypatch.setattr("workbench.runner.presence.LEASE_SECONDS", 15)

        assert second["saved"] == {"step": 2}
        assert second["idempotency_key"] == first["idempotency_key"]
        with pytest.raises(wb.Refused, match="no longer holds its claim"):
            call("work.complete", held | {"result": {"late": True}})
        assert model["out"].count() == 0
