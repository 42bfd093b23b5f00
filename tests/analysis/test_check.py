from itertools import product
from random import Random

import pandas as pd
import pytest

from workbench.analysis import conditions
from workbench.language import compile_condition

ASK = "Give JSON for: ${input.data.text}"
RUN = ["echo", "${input.data.text}"]


def problems(model):
    found = model.check().problems
    assert all(found["fix"])
    return [(row.check, row.lanes, row.places) for row in found.itertuples()]


def test_ordinary_nets_have_only_notes(model):
    routes = {"confidence >= 0.8": "sorted", "otherwise": "review"}
    model.lane("triage", reads="inbox", llm=ASK, routes=routes)
    model.lane("enrich", reads="sorted", writes="done", function=lambda ticket: ticket)
    url = "${input.data.url}"
    model.lane("probe", watches="sites", schedule="0 2 * * *", http=url, writes="up", errors="down")
    model.lane("fix", reads="to-fix", command=RUN, writes="fixed")
    model["sites"].put({"url": "x"})
    found = model.check()
    assert isinstance(found, pd.DataFrame)
    assert found.ok
    assert repr(found).startswith("No problems.")
    noted = {check: sorted(p for [p] in rows["places"]) for check, rows in found.groupby("check")}
    assert noted == {
        "needs_input": ["inbox", "to-fix"],
        "undrained": ["done", "down", "fixed", "review", "up"],
    }


def test_an_empty_model_has_no_findings(model):
    found = model.check()
    assert (len(found), found.ok, repr(found)) == (0, True, "No problems.")


def test_names_stay_text_in_a_page(model):
    model.lane("<b>", reads="<script>")
    assert "<script>" not in model.check()._repr_html_()


@pytest.mark.parametrize(
    "keywords",
    [
        {"reads": "a", "where": "n > 5 AND n < 3"},
        {"reads": "a", "where": "s == 'x' AND s == 'y'"},
        {"reads": {"x": "a", "y": {"place": "a", "absent": True}}},
    ],
)
def test_a_lane_that_contradicts_itself_never_fires_nor_do_those_after_it(model, keywords):
    model.lane("bad", writes="b", **keywords)
    model.lane("next", reads="b")
    assert problems(model) == [("never_fires", ["bad"], ["a"]), ("never_fires", ["next"], ["b"])]


def test_a_lane_with_no_input_needs_a_schedule(model):
    model.lane("make", map={}, writes="a")
    assert problems(model) == [("never_fires", ["make"], [])]
    model.lane("make", map={}, writes="a", schedule="1h")
    assert problems(model) == []


def test_a_lock_that_nobody_has_put_starves_its_lanes(model):
    model.lane("begin", reads={"job": "jobs", "lock": "lock"}, writes="busy")
    model.lane("end", reads="busy", writes=["lock", "done"])
    assert problems(model) == [("never_fires", ["begin", "end"], ["busy", "lock"])]
    model["lock"].put({})
    assert problems(model) == []


@pytest.mark.parametrize(
    ("written", "read", "alarm"),
    [("sorted", "sortd", 1), ("to_fix", "to-fix", 1), ("step1", "step2", 0), ("new", "renew", 0)],
)
def test_two_spellings_of_a_place_leave_one_undrained(model, written, read, alarm):
    model.lane("one", reads="inbox", writes=written)
    model.lane("two", reads=read, writes="done")
    assert problems(model) == [("undrained", ["one", "two"], [written, read])] * alarm


@pytest.mark.parametrize(
    ("tests", "gap"),
    [
        (["n > 1"], True),
        (["n > 1", "n < 1"], True),
        (["n > -1", "n <= -1"], False),
        (["ok == true", "ok == false"], False),
        (["s == 'a'", "s == 'b'"], True),
        (["s IN ('a', 'b')", "NOT (s IN ('a', 'b'))"], False),
        (["len(s) > 3", "3 >= len(s)"], False),
        (["n > 1", "otherwise"], False),
    ],
)
def test_conditions_must_cover_every_result(model, tests, gap):
    model.lane("sort", reads="in", routes=dict.fromkeys(tests, "out"))
    assert problems(model) == [("no_route", ["sort"], ["out"])] * gap


def test_a_schema_may_close_the_gap_between_routes(model):
    schema = {"type": "object", "properties": {"s": {"enum": ["a", "b"]}}, "required": ["s"]}
    model.lane("ask", reads="in", llm=ASK, schema=schema, routes={"s=='a'": "x", "s=='b'": "y"})
    assert problems(model) == []
    model.lane("ask", reads="in", llm=ASK)
    assert problems(model) == [("no_route", ["ask"], [])]


def test_a_query_is_called_impossible_only_if_no_value_matches():
    values = [None, True, False, -1, 0, 0.5, 1, 1.5, 2, 9, "", "a", "aa", "b", "c", [1], {}]
    constants, verdicts = ["0", "1", "2", "'a'", "'b'", "true", "null"], set()
    random = Random(0)

    def test():
        operator = random.choice(["==", "!=", "<", "<=", ">", ">="])
        term = f"{random.choice('xxy')} {operator} {random.choice(constants)}"
        return random.choice([term, term, f"NOT ({term})", f"x IN (1, 'a') OR {term}"])

    for _ in range(300):
        text = " AND ".join(f"({test()})" for _ in range(3))
        holds = compile_condition(text).holds
        possible = any(holds({"x": x, "y": y}, {}) for x, y in product(values, values))
        verdicts.add(never := conditions.never_holds(conditions.tree_of(text, ())))
        assert not (never and possible), text
    assert verdicts == {True, False}


def test_a_capacity_needs_a_drain_and_room_for_a_batch(model):
    model.lane("fill", reads="in", writes="q", capacity=2)
    assert problems(model) == [("capacity_deadlock", ["fill"], ["q"])]
    model.lane("drain", reads={"xs": {"place": "q", "count": 3}})
    assert problems(model) == [("capacity_deadlock", ["drain", "fill"], ["q"])]
    model.lane("fill", reads="in", writes="q", capacity=3)
    assert problems(model) == []


def test_a_loop_of_capacities_jams_only_if_it_can_fill(model):
    model.lane("work", reads="p", writes="q", capacity=2)
    model.lane("redo", reads="q", routes={"ok": "done", "otherwise": "p"}, capacity=2)
    model.lane("ship", reads="done")
    model.lane("admit", reads="in", writes="p", capacity=2)
    assert problems(model) == [("capacity_deadlock", ["work", "redo"], ["p", "q"])]
    assert model.explore(tokens={"in": 4}).deadlocks[0].stuck == ["p", "q"]
    model.lane("admit", reads="in", writes="p", capacity=1)
    assert problems(model) == []
    assert not model.explore(tokens={"in": 4}).deadlocks[0].stuck


@pytest.mark.parametrize(
    ("way_back", "bounded"),
    [
        ({"writes": "drafts"}, False),
        ({"writes": "drafts", "where": "score < 3"}, False),
        ({"writes": "drafts", "max_visits": 3}, True),
        ({"writes": "drafts", "schedule": "1d"}, True),
        (
            {
                "map": {"round": "${default(input.data.round, 0) + 1}"},
                "routes": {"round >= 3": "gave-up", "otherwise": "drafts"},
            },
            True,
        ),
    ],
)
def test_an_llm_on_a_cycle_needs_a_bound(model, way_back, bounded):
    model.lane("judge", reads="drafts", llm=ASK, routes={"good": "done", "otherwise": "poor"})
    model.lane("back", reads="poor", **way_back)
    finding = ("unbounded_llm_loop", ["back", "judge"], ["drafts", "poor"])
    assert problems(model) == ([] if bounded else [finding])


def test_a_lock_or_its_own_writes_make_no_llm_loop(model):
    model.lane("ask", reads={"input": "in", "lock": "lock"}, llm=ASK, writes=["out", "lock"])
    model.lane("muse", watches="notes", llm=ASK, writes="notes")
    model["lock"].put({})
    assert problems(model) == []


def test_llm_output_must_pass_a_person_on_its_way_to_a_command(model):
    model.lane("plan", reads="in", llm=ASK, writes="plans")
    model.lane("hand-on", reads="plans", watches="settings", writes="jobs")
    model.lane("run", reads="jobs", command=RUN)
    assert problems(model) == [("ungated_command", ["plan", "hand-on", "run"], ["plans", "jobs"])]
    decision = ("decisions", "plan == ${input.data.id}")
    model.lane("hand-on", reads={"input": "plans", "decision": decision}, writes="jobs")
    assert problems(model) == []
    model.lane("decide", reads="other", llm=ASK, writes="decisions")
    assert [check for check, *_ in problems(model)] == ["ungated_command"]


def test_a_tool_is_a_command_unless_it_is_a_service_or_a_net(model):
    def register(**definition):
        model.connection.call("tool.register", {"tool": "helper", "definition": definition})

    model.lane("plan", reads="in", llm=ASK, writes="plans")
    model.lane("use", reads="plans", tool="helper", writes="out")
    assert problems(model) == [("ungated_command", ["plan", "use"], ["plans"])]
    model.lane("serve", reads="asks", writes="answers")
    register(kind="net", inbox="asks", outbox="answers")
    assert problems(model) == []
    model.lane("serve", reads="asks", command=RUN, writes="answers")
    assert problems(model) == [("ungated_command", ["plan", "use", "serve"], ["plans", "asks"])]


def test_nobody_is_told_to_put_tokens_where_an_approval_keeps_its_decisions(model):
    model.approval("asked", approved="granted")
    model["asked"].put({})

    assert "asked-decisions" not in repr(model.check())
