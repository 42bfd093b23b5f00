import time
from functools import partial

import pytest

import workbench as wb
from tests.apps.desk import race, user


def seen(token):
    return {"token": token.id, "version": token.meta["version"]}


def data(place):
    return [token.data for token in place.query()]


def test_three_approvals_answered_in_reverse_each_reach_their_own_token(model):
    gate = model.approval("down", approved="to-fix", expires="2d")
    model["down"].put([{"n": n} for n in range(3)])
    first, second, third = gate.store("pending").query()
    assert gate.available("pending", first) == dict.fromkeys(("approve", "reject"), seen(first))
    for action, token in (("approve", third), ("reject", second), ("approve", first)):
        gate.act(action, seen(token) | {"note": "why"})
        model.settle()
    assert data(model["to-fix"]) == [{"n": 2}, {"n": 0}]
    [rejected] = data(gate.store("rejected"))
    assert (rejected["n"], rejected["rejection"]["note"]) == (1, "why")


def test_approvers_at_once_make_one_decision_and_a_rerun_changes_nothing(model):
    model.approval("down", approved="to-fix", expires="2d")
    model["down"].put({"n": 1})
    model.stop()
    given = seen(model["down"].query()[0])
    apps = [user(model, f"user:{n}", "down").app("down") for n in range(2)]
    outcomes = race([partial(apps[0].act, "approve", given), partial(apps[1].act, "reject", given)])
    assert [o.facts["guard"] for o in outcomes if not isinstance(o, dict)] == ["undecided"]
    before = model.connection.follow()["cursor"]
    model.approval("down", approved="to-fix", expires="2d")
    assert model.connection.follow()["cursor"] == before
    model.start()
    model.settle()
    assert model["to-fix"].count() + model["down-rejected"].count() == 1


def test_an_approval_holds_only_for_the_version_that_was_seen(model):
    gate = model.approval("down", approved="to-fix")
    [id] = model["down"].put({"do": "restart"})
    model.stop()
    gate.act("approve", {"token": id, "version": 1})
    model["down"].update([id], {"do": "wipe"})
    model.start()
    model.settle()
    with pytest.raises(wb.Refused) as refusal:
        gate.act("approve", {"token": id, "version": 1})
    assert (refusal.value.facts["guard"], model["to-fix"].count()) == ("version", 0)


def test_an_expired_token_cannot_be_approved_and_is_rejected(model):
    gate = model.approval("down", approved="to-fix", expires="2d")
    model.stop()
    decided, late = model["down"].put([{"n": 1}, {"n": 2}])
    gate.act("approve", {"token": decided, "version": 1})
    model.approval("down", approved="to-fix", expires="1ms")
    with pytest.raises(wb.Refused, match="expired"):
        gate.act("approve", {"token": late, "version": 1})
    model["down-expire"].start()
    deadline = time.monotonic() + 30
    while not model["down-rejected"].count() and time.monotonic() < deadline:
        model.connection.follow(model.connection.follow()["cursor"], timeout=0.3)
    assert [(d["n"], d["rejection"]["verdict"]) for d in data(gate.store("rejected"))] == [
        (2, "expired")
    ]


def test_it_is_a_human_gate_that_no_program_passes(model):
    model.use_llm(wb.MockLLM(lambda request: {"name": "x"}))
    model.lane("plan", reads="alerts", agent="Plan.", writes="down")
    gate = model.approval("down", approved="to-fix", expires="2d")
    model.lane("fix", reads="to-fix", command=["true"])
    assert "no human gate" not in str(model.connection.call("model.check"))
    [id] = model["down"].put({})
    for name in ("agent:plan", "mcp:coder"):
        with pytest.raises(wb.Refused, match="only a person"):
            user(model, name, "down").app(gate.name).act("approve", {"token": id, "version": 1})
    with pytest.raises(wb.Refused, match="only the decisions"):
        gate.store("decisions").put({"token": id, "version": 1, "verdict": "approve"})
    assert "person's decision" in repr(model.settle())
    for place in ("to-fix", "down-decisions", "down-expiry"):
        with pytest.raises(wb.Refused, match="human decisions"):
            model.lane("sneak", reads="alerts", agent="Go.", writes=place)
    model.lane("bypass", reads="down", writes="to-fix")
    assert "no human gate" in str(model.connection.call("model.check"))


def test_a_review_corrects_only_its_fields_in_the_token_itself(model):
    review = model.review("review", edit=["category"], writes="sorted")
    one, two = model["review"].put([{"text": t, "category": "other"} for t in "ab"])
    with pytest.raises(wb.Invalid, match="fields"):
        review.act("submit", {"token": one, "version": 1, "fields": {"text": "c"}})
    done = review.act("submit", {"token": one, "version": 1, "fields": {"category": "bug"}})
    review.act("submit", {"token": two, "version": 1})
    model.settle()
    assert done["updated"] == [one]
    assert [token["category"] for token in data(model["sorted"])] == ["bug", "other"]
