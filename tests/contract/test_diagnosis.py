"""`diagnose` gives the true reason, and the next step."""

import pytest

import workbench as wb
from tests.contract.stage import Gate, mock, put, settle


def says(lane, reason, text):
    diagnosis = lane.diagnose()
    assert diagnosis.reason == reason
    assert text in repr(diagnosis)
    return diagnosis


def test_a_stopped_paused_or_empty_lane_says_so(model):
    lane = model.lane("move", reads="in", writes="out")
    says(lane, "stopped", "start()")
    says(lane.start(), "no_tokens", "'in', which holds 0")
    model.pause()
    says(lane, "paused", "resume()")


def test_no_match_shows_the_nearest_miss(model):
    lane = model.lane("move", reads=("in", '$.status == "new"')).start()
    ids = model["in"].put([{"colour": "red"}, {"status": "New"}, {"status": "closed"}])
    assert says(lane, "no_match", '"New"').nearest_miss["id"] == ids[1]


def test_a_join_names_the_token_that_has_no_partner(model):
    reads = {"order": "orders", "payment": ("payments", "$.n == ${order.data.n}")}
    lane = model.lane("match", reads=reads).start()
    [order] = put(model, "orders", 1)
    put(model, "payments", 2)
    assert says(lane, "no_match", "partner").nearest_miss["id"] == order


def test_too_few_tokens_is_told_apart_from_no_match_however_far_back_they_wait(model):
    lane = model.lane("pair", reads={"place": "in", "where": "$.n == 1", "count": 2}).start()
    put(model, "in", *[0] * 1200, 1)
    says(lane, "no_tokens", "needs 2")


def test_a_watcher_that_has_seen_everything_has_no_tokens(model):
    lane = model.lane("watch", watches="in", writes="out").start()
    put(model, "in", 1)
    model.settle(30)
    says(lane, "no_tokens", "seen every token")


def test_a_token_that_must_be_absent_is_named(model):
    lane = model.lane("go", reads={"job": "in", "stop": {"place": "stops", "absent": True}})
    [stop] = put(model, "stops", 1)
    put(model, "in", 1)
    says(lane.start(), "no_match", f"{stop} is one")


def test_tokens_that_a_fire_holds_are_claimed(model):
    gate = Gate()
    slow = model.lane("slow", function=lambda token: gate(token), reads="in")
    put(model, "in", 1)
    gate.wait()
    says(slow, "claimed", "1 fire in flight")
    says(model.lane("rival", reads="in").start(), "claimed", "claimed the tokens in 'in'")
    gate.open()


def test_a_full_postset_is_named(model):
    lane = model.lane("move", reads="in", writes="out", capacity=1).start()
    put(model, "in", 1, 2)
    with pytest.warns(wb.WorkbenchWarning, match="capacity"):
        model.settle(30)
    says(lane, "capacity", "'out' is at its capacity of 1")


def test_a_lane_between_ticks_gives_the_next_one_and_blocks_nothing(model):
    lane = model.lane("move", reads="in", schedule="0 0 29 2 *").start()
    put(model, "in", 1)
    says(lane, "schedule", "-02-29T00:00")
    assert model.settle(30).blocked == {}


def test_a_missing_llm_and_a_spent_budget_are_told_apart(model):
    lane = model.lane("ask", reads="in", llm="?").start()
    put(model, "in", 1)
    says(lane, "no_provider", "use_llm")
    model.set_budget(lane=lane, tokens_per_day=0)
    mock(model, lambda prompt: "fine")
    settle(model)
    says(lane, "budget", "set_budget(tokens_per_day=..., lane='ask')")


def test_a_function_that_no_kernel_holds_has_no_host(model):
    action = {"function": "f", "source": "def f(token): ..."}
    presets = {"input": {"placeId": "in"}}
    lane = model.deploy({"id": "f", "kind": "python", "presets": presets, "action": action})
    put(model, "in", 1)
    says(lane.start(), "no_host", "Run the cell")


def test_a_lane_that_could_fire_is_ready_and_says_if_nobody_runs_it(address):
    with wb.open(**address, run=False) as model:
        lane = model.lane("move", reads="in").start()
        put(model, "in", 1)
        says(lane, "ready", "run=True")
        with pytest.warns(wb.WorkbenchWarning, match="run=True"):
            model.settle(30)


def test_a_lane_whose_recent_fires_fail_is_shown_as_failing_everywhere(model):
    lane = model.lane("pick", reads="in", map={"n": "${input.data.m}"}, errors="failed").start()
    put(model, "in", 1)
    assert "1 failed" in repr(model.settle(30))
    assert says(lane, "no_tokens", "failing").failing
    assert list(model.lanes().state) == [model.graph().nodes["pick"]["state"]] == ["failing"]
    assert "failing" in repr(lane)
    assert "pick is failing" in repr(model)
    model["in"].put({"m": 1})
    model.settle(30)
    assert not lane.diagnose().failing


def test_parked_tokens_are_the_reason_when_nothing_else_waits(model):
    lane = model.lane("pick", reads="in", map={"n": "${input.data.m}"}).start()
    put(model, "in", 1)
    settle(model)
    assert "default(" in says(lane, "parked", "retry()").message
