import asyncio
from datetime import timedelta

import pandas as pd
import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.WorkbenchWarning")


def data_in(place):
    return [token.data for token in place.query()]


def numbers(*values):
    return [{"n": n} for n in values]


def run(model, **tokens):
    for place, items in tokens.items():
        model[place].put(items)
    model.start()
    model.settle(30)


def test_the_short_form_builds_an_ordinary_stopped_inscription(model):
    lane = model.lane("move", reads="inbox", writes="out", priority=2, max_visits=5)

    assert (lane.kind, lane.running) == ("pass", False)
    assert (lane.inscription["priority"], lane.inscription["maxVisits"]) == (2, 5)
    assert model.deploy(lane.inscription).version == 1


def test_places_can_be_given_as_handles_and_writes_can_be_a_list(model):
    inbox, left = model.add_place("inbox"), model.add_place("left")
    model.lane("copy", reads={"place": inbox}, where="$.n > 1", writes=[left, "right"])
    run(model, inbox=numbers(1, 2))

    assert data_in(left) == data_in(model["right"]) == numbers(2)


def test_routes_choose_a_place_and_none_discards(model):
    model.lane("sort", reads="inbox", routes={"n > 1": "big", "n < 0": None, "otherwise": "small"})
    run(model, inbox=numbers(-1, 1, 2))

    held = [data_in(model[place]) for place in ("inbox", "small", "big")]
    assert held == [[], numbers(1), numbers(2)]


def test_errors_get_the_inputs_fields_beside_the_cause(model):
    model.lane("check", reads="inbox", map={"n": "${1 / input.data.n}"}, errors="failed")
    run(model, inbox=[{"n": 0, "id": "a"}, {"n": 1}])

    [error] = data_in(model["failed"])
    assert (error["id"], error["cause"], error["lane"]) == ("a", "division_by_zero", "check")
    assert model["inbox"].count() == 0


def test_a_pass_lane_combines_a_joins_fields_with_the_first_on_top(model):
    model.lane("join", reads=["a", "b"], writes="out")
    run(model, a={"x": 1, "both": "a"}, b={"y": 2, "both": "b"})

    assert data_in(model["out"]) == [{"x": 1, "both": "a", "y": 2}]


def test_a_pass_lane_moves_a_list_token_by_token_or_nests_it_in_a_join(model):
    parts = {"place": "parts", "count": 2}
    model.lane("join", reads={"order": "orders", "parts": parts}, writes="out")
    model.lane("move", reads={"place": "pile", "take": "ALL"}, writes="moved")
    run(model, orders={"id": 7}, parts=numbers(1, 2), pile=numbers(1, 2))

    assert data_in(model["out"]) == [{"id": 7, "parts": numbers(1, 2)}]
    assert data_in(model["moved"]) == numbers(1, 2)


def test_a_watched_place_beside_reads_goes_by_its_id(model):
    template = {"n": "${input.data.n * rate.data.n}"}
    model.lane("scale", reads="inbox", watches="rate", map=template, writes="out")
    run(model, rate={"n": 10}, inbox=numbers(1, 2))

    assert (data_in(model["out"]), data_in(model["rate"])) == (numbers(10, 20), numbers(10))


def test_an_llm_lane_runs_in_foreach_and_keeps_the_inputs_fields(model):
    model.use_llm(wb.MockLLM(lambda request: {"size": len(request.prompt)}))
    lane = model.lane("ask", reads="inbox", llm="${input.data.text}", writes="out")
    run(model, inbox={"text": "four"})

    assert lane.inscription["mode"] == "FOREACH"
    assert data_in(model["out"]) == [{"text": "four", "size": 4}]


def test_a_schedule_is_a_span_or_cron(model):
    def schedule(given, **more):
        return model.lane("tick", map={}, schedule=given, **more).inscription["schedule"]

    for span in ("90s", "every 1.5m", 90, timedelta(seconds=90)):
        assert schedule(span) == {"type": "interval", "intervalMs": 90_000}
    assert schedule("0 2 * * *", timezone="Europe/Oslo")["timezone"] == "Europe/Oslo"


def test_a_link_relates_places_and_never_fires(model):
    model.lane("owns", reads="teams", link="owns", writes="services")
    run(model, teams={"n": 1})

    assert list(model["teams"].links()["place"]) == ["services"]
    assert list(model["services"].links("owns", direction="in")["place"]) == ["teams"]
    assert model.fires().empty


MISTAKES = [
    ({"read": "inbox"}, "Did you mean 'reads'"),
    ({"reads": "inbox", "map": {}, "llm": "x"}, "takes one action"),
    ({"where": "$.n > 1"}, "Add reads="),
    ({"reads": "inbox", "routes": ["out"]}, "routes maps conditions"),
    ({"reads": "inbox", "routes": {5: "out"}}, "when"),
    ({"reads": "inbox", "batch": 0}, "batch"),
    ({"reads": "inbox", "batch": "many"}, "batch"),
    ({"reads": "inbox", "batch": 5, "concurrency": 2}, "one batch at a time"),
    ({"reads": "inbox", "capacity": 5}, "Add writes="),
    ({"reads": "inbox", "timezone": "UTC"}, "cron"),
    ({"reads": "inbox", "schedule": "sometimes"}, "cron"),
    ({"reads": "inbox", "schedule": ["1s"], "timezone": "UTC"}, "cron"),
    ({"reads": ["inbox", "inbox"]}, "twice"),
    ({"reads": 5}, "placeId"),
    ({"reads": "inbox", "function": "len"}, "function"),
    ({"reads": "inbox", "function": lambda a, b: a}, "one parameter for each"),
    ({"reads": ("inbox", "$.a == 1"), "where": "$.b == 1"}, "Keep one"),
]


@pytest.mark.parametrize(("options", "hint"), MISTAKES)
def test_a_mistake_is_refused_with_the_next_step(options, hint):
    with wb.open() as model, pytest.raises(wb.Invalid, match=hint):
        model.lane("lane", **options)


def test_a_decorated_function_is_a_started_lane_of_its_name_and_can_still_be_called(model):
    @model.lane(reads="inbox", writes="out")
    def double(token):
        return {"n": token["n"] * 2}

    model["inbox"].put(numbers(1, 2))
    model.settle()

    assert (model["double"].kind, double({"n": 4})) == ("python", {"n": 8})
    assert data_in(model["out"]) == numbers(2, 4)


def test_async_functions_run_side_by_side(model):
    together = asyncio.Barrier(3)

    @model.lane(reads="inbox", writes="out", concurrency=3)
    async def meet(token):
        await together.wait()
        return token

    run(model, inbox=numbers(1, 1, 1))

    assert data_in(model["out"]) == numbers(1, 1, 1)


def test_a_list_gives_a_token_each_routed_apart_and_none_gives_nothing(model):
    @model.lane(reads="inbox", routes={"n > 0": "some", "otherwise": "zero"})
    def count_up(token):
        return None if token["n"] is None else numbers(*range(token["n"]))

    run(model, inbox=numbers(3, None, 0))

    held = [data_in(model[place]) for place in ("inbox", "zero", "some")]
    assert held == [[], numbers(0), numbers(1, 2)]


def test_a_result_that_is_no_token_parks_the_input(model):
    lane = model.lane("bad", reads="inbox", writes="out", function=lambda token: token["n"])
    run(model, inbox={"n": 1})

    assert "Return a dict" in lane.parked()["error"][0]


def test_a_function_may_change_its_argument_without_changing_the_token(model):
    @model.lane(watches="inbox", writes="out")
    def grow(token):
        token["n"].append(2)
        return token

    run(model, inbox={"n": [1]})

    assert (data_in(model["inbox"]), data_in(model["out"])) == (numbers([1]), numbers([1, 2]))


def test_batch_hands_a_function_dataframes(model):
    sizes = []

    @model.lane(reads=("inbox", "$.n > 0"), writes="out", batch=2)
    def square(frame):
        assert isinstance(frame, pd.DataFrame)
        sizes.append(len(frame))
        return frame.assign(n=frame["n"] ** 2)

    run(model, inbox=numbers(0, 1, 2, 3))

    assert (sizes, data_in(model["out"])) == ([2, 1], numbers(1, 4, 9))


def test_a_join_reaches_a_function_by_alias_or_in_order(model):
    reads = {
        "order": "orders",
        "lines": {"place": "lines", "take": "ALL", "where": "$.n == ${order.data.n}"},
        "note": {"place": "notes", "optional": True},
        "hold": {"place": "holds", "absent": True},
    }

    @model.lane(watches=reads, writes="named")
    def by_alias(note, lines, order):
        return {"got": [order, lines, note]}

    model.lane("in_order", watches=reads, writes="placed", function=lambda *bound: {"got": bound})
    run(model, lines=numbers(1, 2, 1), orders={"n": 1})

    expected = [{"got": [{"n": 1}, numbers(1, 1), None]}]
    assert data_in(model["named"]) == data_in(model["placed"]) == expected
