"""Retries, error rules, parking, outages and loops."""

import pytest

import workbench as wb
from tests.contract.stage import data, mock, numbers, put, settle, until

QUICK = {"backoffMs": 1}
INVERSE = {"n": "${12 / input.data.n}"}


def flaky(model, fails, **options):
    """A lane that raises a passing fault while `fails(n, tries)`. Gives it, and the calls made."""
    calls = []

    def work(token):
        calls.append(token["n"])
        if fails(token["n"], calls.count(token["n"])):
            raise ConnectionError("line down")
        return token

    return model.lane("work", function=work, reads="in", writes="out", **options), calls


def test_a_passing_fault_gets_three_attempts_by_default(model):
    lane, calls = flaky(model, lambda n, tries: True)
    put(model, "in", 1)
    settle(model)
    assert calls == [1, 1, 1]
    assert list(model.fires().attempts) == [3]
    assert list(lane.parked().error) == ["ConnectionError: line down"]


def test_a_retry_waits_out_its_backoff(model):
    lane, calls = flaky(model, lambda n, tries: True, retry={"backoffMs": 60_000})
    put(model, "in", 1)
    until(lambda: list(model.in_flight().status) == ["retrying"])
    assert (calls, lane.diagnose().reason) == ([1], "claimed")


def test_a_single_lane_keeps_its_turn_while_it_retries(model):
    _, calls = flaky(model, lambda n, tries: n == 2 and tries < 3, retry=QUICK)
    put(model, "in", 1, 2, 3, 4)
    model.settle(30)
    assert calls == [1, 2, 2, 2, 3, 4]
    assert numbers(model["out"]) == [1, 2, 3, 4]


def test_a_mistake_in_a_function_is_not_retried(model):
    calls = []
    lane = model.lane("work", function=lambda t: calls.append(1) or t["absent"], reads="in")
    put(model, "in", 1)
    settle(model)
    assert calls == [1]
    assert "KeyError" in lane.parked().traceback[0]


def test_a_final_failure_goes_to_the_error_rule_with_the_inputs_and_the_cause(model):
    flaky(model, lambda n, tries: n == 1, retry=QUICK, errors="failed")
    put(model, "in", 1, 2)
    model.settle(30)
    [failure] = data(model["failed"])
    assert failure["inputs"] == {"input": {"n": 1}}
    assert (failure["n"], failure["attempts"], failure["lane"]) == (1, 3, "work")
    assert "line down" in failure["error"]
    assert (numbers(model["in"]), numbers(model["out"])) == ([], [2])


def test_with_no_error_rule_the_input_is_parked_and_the_lane_moves_on(model):
    lane = model.lane("invert", reads="in", map=INVERSE, writes="out").start()
    ids = put(model, "in", 1, 0, 2)
    with pytest.warns(wb.WorkbenchWarning, match="parked 1 token"):
        assert model.settle(30).parked == 1
    assert (numbers(model["in"]), numbers(model["out"])) == ([0], [12, 6])
    assert list(lane.parked().token) == [ids[1]]
    assert len(model.fires()) == 3


def test_a_parked_token_is_still_free_for_other_lanes(model):
    lane = model.lane("invert", reads="in", map=INVERSE, writes="out").start()
    put(model, "in", 0)
    settle(model)
    model.lane("rescue", reads="in", writes="rescued").start()
    model.settle(30)
    assert numbers(model["rescued"]) == [0]
    assert lane.parked().empty


def test_a_lane_that_holds_waits_behind_what_it_has_parked(model):
    lane = model.lane("invert", reads="in", map=INVERSE, writes="out", on_park="hold").start()
    ids = put(model, "in", 1, 0, 2)
    settle(model)
    assert (numbers(model["out"]), lane.diagnose().reason) == ([12], "parked")
    model["in"].update(ids[1], n=3)
    model.settle(30)
    assert numbers(model["out"]) == [12, 4, 6]


def test_deleting_the_parked_token_lets_a_lane_that_holds_go_on(model):
    model.lane("invert", reads="in", map=INVERSE, writes="out", on_park="hold").start()
    ids = put(model, "in", 0, 2)
    settle(model)
    model["in"].delete(ids[0])
    until(model["out"].count)
    assert numbers(model["out"]) == [6]


def test_a_result_that_matches_no_rule_is_kept_and_later_routed_without_running_again(model):
    asked = mock(model, lambda prompt: {"size": int(prompt)})
    options = {"reads": "in", "llm": "${input.data.n}", "errors": "failed"}
    lane = model.lane("ask", routes={"size > 5": "big"}, **options).start()
    put(model, "in", 9, 1)
    settle(model)
    assert list(lane.parked().result) == [{"size": 1}]
    with pytest.warns(wb.WorkbenchWarning, match="no emit rule"):
        assert lane.retry() == 0
    model.lane("ask", routes={"size > 5": "big", "otherwise": "small"}, **options)
    model.settle(30)
    assert data(model["small"]) == [{"n": 1, "size": 1}]
    assert sorted(asked) == ["1", "9"]
    assert model["in"].count() == model["failed"].count() == 0


def test_retry_frees_the_parked_inputs_or_those_that_are_named(model):
    lane, _ = flaky(model, lambda n, tries: tries == 1, retry=1)
    put(model, "in", 1, 2, 3)
    settle(model)
    assert lane.retry(lane.parked().token[1]) == 1
    settle(model)
    assert numbers(model["out"]) == [2]
    assert lane.retry() == 2
    model.settle(30)
    assert numbers(model["out"]) == [2, 1, 3]


def test_a_new_version_frees_parked_inputs(model):
    model.lane("invert", reads="in", map=INVERSE, writes="out").start()
    put(model, "in", 0)
    settle(model)
    model.lane("invert", reads="in", map={"n": "${input.data.n - 1}"}, writes="out")
    model.settle(30)
    assert numbers(model["out"]) == [-1]


def test_tokens_wait_for_a_missing_llm_and_the_lane_resumes_by_itself(model):
    lane = model.lane("ask", reads="in", llm="${input.data.n}", writes="out", retry=1).start()
    put(model, "in", 1)
    with pytest.warns(wb.WorkbenchWarning, match="use_llm"):
        model.settle(30)
    assert model.fires().empty
    assert lane.parked().empty
    mock(model, lambda prompt: {"ok": True})
    until(model["out"].count)
    assert list(model.fires().attempts) == [1]


def test_tokens_wait_for_a_spent_budget_and_use_no_attempt(model):
    asked = mock(model, lambda prompt: {"ok": True})
    model.set_budget(tokens_per_day=10)
    model.lane("ask", reads="in", llm="${input.data.n}", writes="out", retry=1).start()
    put(model, "in", 1, 2)
    assert "set_budget" in settle(model).blocked["ask"]
    assert asked == []
    model.set_budget(tokens_per_day=None)
    until(lambda: model["out"].count() == 2)
    assert list(model.fires().attempts) == [1, 1]


def test_an_answer_that_breaks_its_schema_is_a_failure(model):
    mock(model, lambda prompt: {"size": "large"})
    schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
    model.lane("ask", reads="in", llm="?", schema=schema, writes="out", errors="failed").start()
    put(model, "in", 1)
    model.settle(30)
    assert (model["out"].count(), model["failed"].count()) == (0, 1)
    assert list(model.fires().status) == ["failed"]


def loop(model, **options):
    step = {"n": "${input.data.n + 1}"}
    return model.lane("loop", reads="ring", map=step, writes="ring", **options).start()


def test_a_loop_ends_as_an_error_after_a_thousand_visits(model):
    loop(model, errors="failed")
    put(model, "ring", 0)
    model.settle(30)
    [failure] = data(model["failed"])
    assert (failure["n"], failure["cause"]) == (1000, "max_visits")


def test_the_action_does_not_run_on_the_visit_that_is_one_too_many(model):
    asked = mock(model, lambda prompt: {"n": 1})
    lane = model.lane("loop", reads="ring", llm="?", writes="ring", max_visits=3).start()
    put(model, "ring", 0)
    settle(model)
    assert (len(asked), list(lane.parked().cause)) == (3, ["max_visits"])


def test_an_error_rule_that_feeds_its_own_lane_does_not_loop_for_ever(model):
    lane = model.lane("invert", reads="in", map=INVERSE, errors="in", max_visits=3).start()
    put(model, "in", 0)
    settle(model)
    assert list(lane.parked().cause) == ["max_visits"]


def test_a_person_starts_the_count_of_visits_afresh(model):
    lane = loop(model, max_visits=5)
    put(model, "ring", 0)
    settle(model)
    model["ring"].update("FROM $", n=100)
    settle(model)
    assert numbers(model["ring"]) == [105]
    lane.retry()
    settle(model)
    assert numbers(model["ring"]) == [110]


def test_a_tick_starts_the_count_of_visits_afresh(model):
    lane = loop(model, max_visits=2, schedule="5ms")
    put(model, "ring", 0)
    until(lambda: numbers(model["ring"])[0] > 5)
    assert lane.parked().empty


def test_a_join_keeps_the_smallest_count_so_a_reused_resource_is_no_loop(model):
    reads = {"job": "jobs", "slot": "slots"}
    model.lane("use", reads=reads, writes=["done", "slots"], max_visits=3).start()
    put(model, "slots", 0)
    put(model, "jobs", *range(10))
    model.settle(30)
    assert numbers(model["done"]) == list(range(10))


def test_a_busy_cycle_starves_neither_other_lanes_nor_stop(model):
    busy = loop(model, max_visits=10**9, priority=5)
    put(model, "ring", 0)
    model.lane("other", function=lambda token: token, reads="in", writes="out")
    put(model, "in", 1, 2, 3)
    until(lambda: model["out"].count() == 3)
    with pytest.raises(wb.Timeout, match="still working"):
        model.settle(timeout=0)
    busy.stop()
    reached = numbers(model["ring"])
    model.settle(30)
    assert numbers(model["ring"]) == reached != [0]
