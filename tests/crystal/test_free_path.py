"""What an approved free path does in a running lane."""

import asyncio
import random
import threading
import time
import warnings
from contextlib import suppress

import pytest

import workbench as wb
from tests.crystal.desk import QUICK, feed, taught, tickets, topic_of, triage
from workbench.core.outcome import Outage

pytestmark = pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")


@pytest.fixture
def m(address):
    with wb.open(**address) as model:
        yield model
        model.verify()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_sure_cases_are_free_and_every_token_shows_its_path(m):
    lane, teacher = taught(m)
    proposal = lane.crystallize(audit=0.1, **QUICK).approve()
    assert (lane.version, lane.running, proposal.status) == (2, True, "approved")
    teacher.asked.clear()

    new = feed(m, [ticket | {"path": "mine"} for ticket in tickets(600, seed=1, hard=0.2)])

    assert set(new["status"]) == {"done"} and set(new["path"]) == {"mine"}
    paths = new["_path"].value_counts()
    assert paths["free"] > 350 and 20 < paths["audit"] < 85 and paths["llm"] > 60
    assert sorted(teacher.asked) == sorted(new[new["_path"] != "free"]["text"])
    free = new[new["_path"] == "free"]
    assert (free["category"] == free["text"].map(topic_of)).mean() >= 0.9
    outputs = {t.data["n"]: t.meta["path"] for p in ("sorted", "review") for t in m[p].query()}
    assert [outputs[n] for n in new["n"]] == list(new["_path"])
    fires = m.fires()
    assert fires[fires["version"] == 2]["path"].value_counts().to_dict() == paths.to_dict()
    assert set(fires[fires["version"] == 1]["path"]) == {"llm"}
    assert fires[fires["path"] == "free"]["cost_usd"].sum() == 0
    assert f"of {paths['audit']} audits agreed" in " ".join(repr(proposal).split())


@pytest.mark.parametrize("trouble", ["outage", "key", "budget"])
def test_sure_cases_pass_the_unsure_while_the_llm_is_out_of_reach(m, trouble):
    lane, teacher = taught(m)
    lane.crystallize(audit=0.2, **QUICK).approve()

    async def down():
        raise Outage("no_provider", "It is down.", 3600)

    if trouble == "outage":
        teacher.before_answering = down
    elif trouble == "key":
        m.use_llm("anthropic:claude-haiku-4-5")
    else:
        m.set_budget(tokens_per_day=0)
    with pytest.warns(wb.WorkbenchWarning, match="blocked"):
        new = feed(m, tickets(100, seed=2, hard=1) + tickets(1200, seed=3))

    assert (new.head(100)["status"] == "waiting").sum() > 60
    assert (new.tail(1200)["path"] == "free").sum() > 1100
    assert lane.diagnose().reason == ("budget" if trouble == "budget" else "no_provider")
    assert lane.dry_run().binds

    teacher.before_answering = None
    m.use_llm(teacher.llm)
    m.set_budget(tokens_per_day=None)
    m.settle(timeout=60)
    assert m["inbox"].count() == 0 and m["sorted"].count() + m["review"].count() == 1600


def test_a_slow_llm_keeps_its_concurrency_and_does_audits_first(model):
    lane, teacher = taught(model, concurrency=3)
    lane.crystallize(audit=0.05, **QUICK).approve()
    gate, busy, most = threading.Event(), [], []

    async def slow():
        busy.append(1)
        most.append(len(busy))
        while not gate.is_set():
            await asyncio.sleep(0.005)
        busy.pop()

    teacher.before_answering, done = slow, model["sorted"].count()
    teacher.asked.clear()
    model["inbox"].put(tickets(120, seed=4, hard=1) + tickets(600, seed=5))
    wait_until(lambda: model["sorted"].count() - done > 500 and lane.diagnose().reason == "claimed")
    gate.set()
    model.settle(timeout=60)

    assert max(most) == 3 and model["inbox"].count() == 0
    new = lane.results().tail(720)
    audited = set(new[new["path"] == "audit"]["text"])
    assert len(audited) > 10 and audited <= set(teacher.asked[: len(audited) + 8])


def test_a_single_lane_keeps_its_order(model):
    lane, _ = taught(model, mode="SINGLE")
    lane.crystallize(audit=0.1, **QUICK).approve()
    new = feed(model, tickets(300, seed=6, hard=0.2))
    assert set(new["path"]) == {"free", "audit", "llm"}
    assert model.fires()["token"].is_monotonic_increasing

    model.set_budget(tokens_per_day=0)
    with pytest.warns(wb.WorkbenchWarning, match="blocked"):
        new = feed(model, tickets(5, seed=7) + tickets(20, seed=8, hard=1) + tickets(5, seed=9))
    done = list(new["status"] == "done")
    assert done == sorted(done, reverse=True) and done[0] and not done[-1]


def test_it_steps_back_when_the_answers_change_and_says_so_everywhere(m):
    lane, teacher = taught(m)
    proposal = lane.crystallize(audit=0.3, **QUICK).approve()
    teacher.renamed = {"billing": "payments", "account": "security"}

    with pytest.warns(wb.WorkbenchWarning, match="stepped back"):
        feed(m, tickets(200, seed=10, hard=0.1))

    assert proposal.status == "stepped back" and "freePath" not in lane.inscription
    assert len(m.events(types="free_path.stepped_back")) == 1 and m["inbox"].count() == 0
    assert "stepped back" in lane.diagnose().message and "stepped back" in m.lanes()["note"][0]
    with pytest.warns(wb.WorkbenchWarning, match="approve.. changed nothing"):
        assert triage(m).crystallize(audit=0.3, **QUICK).approve() == proposal
    proposal.rollback()
    assert lane.version == 3 and not m.lanes()["note"][0]

    assert set(feed(m, tickets(300, seed=11))["path"]) == {"llm"}
    lane.crystallize(again=True, **QUICK).approve()
    new = feed(m, tickets(60, seed=12))
    assert set(new[new["path"] == "free"]["category"]) == {"payments", "security", "shipping"}


def test_a_rollback_gives_the_waiting_tokens_to_the_llm(model):
    lane, _ = taught(model)
    proposal = lane.crystallize(**QUICK).approve()
    model.set_budget(tokens_per_day=0)
    with pytest.warns(wb.WorkbenchWarning, match="blocked"):
        feed(model, tickets(60, seed=13, hard=0.7))

    assert proposal.rollback().rollback().status == "rolled back" and lane.version == 3
    model.set_budget(tokens_per_day=None)
    assert set(feed(model, tickets(20, seed=14))["path"]) == {"llm"} and model["inbox"].count() == 0


def test_capacity_and_pause_hold_for_the_free_path(model):
    lane, _ = taught(model, capacity=320)
    lane.crystallize(**QUICK).approve()
    model.pause()
    before = model["sorted"].count()
    with pytest.warns(wb.WorkbenchWarning, match="paused"):
        feed(model, tickets(200, seed=15))
    assert model["sorted"].count() == before
    model.resume()
    with pytest.warns(wb.WorkbenchWarning, match="capacity"):
        model.settle(timeout=60)
    assert 312 <= model["sorted"].count() <= 320


def test_a_watching_lane_with_context_sees_each_token_before_it_is_consumed(model):
    model.use_llm(wb.MockLLM(lambda request: topic_of(request.prompt) or "none", "plain"))
    watches = {"input": "inbox", "style": "styles"}
    prompt = "${style.data.tone} ${input.data.text}"
    lane = model.lane("triage", watches=watches, llm=prompt, writes="labels").start()
    model["styles"].put({"tone": "Label:"})
    feed(model, tickets(200))
    lane.crystallize(audit=0.0, **QUICK).approve()
    model.lane("archive", reads="inbox", writes="archived").start()

    model["inbox"].put({"text": "please help refund today thanks order"})
    model.settle(timeout=60)

    last = model["labels"].query()[-1]
    assert (last.data["value"], last.meta["path"]) == ("billing", "free")
    assert model["labels"].count() == model["archived"].count() == 201


def test_a_python_lane_can_be_crystallized_and_loses_no_new_field(model):
    @model.lane(reads="inbox", writes="sorted", name="triage")
    def label(ticket):
        return {**ticket, "category": topic_of(ticket["text"])}

    feed(model, [{"text": ticket["text"]} for ticket in tickets(300)])
    label.crystallize(audit=0.0, **QUICK).approve()
    [plain, richer] = [{"text": ticket["text"]} for ticket in tickets(2, seed=16)]
    feed(model, [plain, richer | {"vip": True}])

    made = [(token.data, token.meta["path"]) for token in model["sorted"].query()[-2:]]
    assert made == [(label(plain), "free"), (label(richer | {"vip": True}), "python")]


def test_it_survives_pruning_and_a_backup(m, tmp_path):
    lane, _ = taught(m)
    proposal = lane.crystallize(**QUICK).approve()
    m.prune(time.time() + 1)
    with wb.open(m.backup(tmp_path / "copy.db")) as copy:
        copy.resume()
        assert triage(copy).crystallize(**QUICK).approve().id == proposal.id
        copy["inbox"].put({"text": "please help refund today thanks order"})
        copy.settle(timeout=60)
        assert copy["sorted"].query()[-1].meta["path"] == "free"
    assert len(str(lane.inscription)) < 1000


@pytest.mark.parametrize("seed", range(2))
def test_each_ticket_is_answered_once_whatever_happens_meanwhile(model, seed):
    m, chance = model, random.Random(seed)
    lane, _ = taught(m, concurrency=2)
    proposal = lane.crystallize(audit=0.2, **QUICK).approve()

    def edit():
        for token in m["inbox"].query("FROM $ LIMIT 3"):
            m["inbox"].update(token.id, text="please help refund today thanks order")

    steps = [
        *[lambda: m["inbox"].put(tickets(chance.choice([1, 30, 150]), chance.random(), 0.4))] * 3,
        lambda: m.set_budget(tokens_per_day=chance.choice([0, None])),
        lambda: triage(
            m, concurrency=chance.randint(1, 9), mode=chance.choice(["SINGLE", "FOREACH"])
        ),
        lambda: lane.stop() if chance.random() < 0.4 else lane.start(),
        lambda: m.settle(timeout=60),
        lane.fire,
        edit,
    ]
    with warnings.catch_warnings(action="ignore"):
        for _ in range(50):
            with suppress(wb.Refused, wb.NotFound):
                chance.choice(steps)()
    m.set_budget(tokens_per_day=None)
    lane.start()
    m.settle(timeout=60)

    answered = [token.data["n"] for place in ("sorted", "review") for token in m[place].query()]
    assert sorted(answered) == sorted(lane.results()["n"]) and m["inbox"].count() == 0
    assert proposal.status == "approved" and "free" in set(lane.results()["path"])


def test_a_sure_token_keeps_its_answer_when_its_audit_fails(model):
    lane, teacher = taught(model, hard=0)
    proposal = lane.crystallize(audit=1.0, **QUICK).approve()
    sure = feed(model, tickets(30, seed=6)).query("path == 'audit'")[["text"]]

    async def down():
        raise ConnectionError("It is down.")

    teacher.before_answering = down
    new = feed(model, sure)

    assert len(new) > 20 and set(new["status"]) == {"done"} and set(new["path"]) == {"free"}
    assert f"of {len(sure)} audits agreed" in " ".join(repr(proposal).split())
    model.verify()
