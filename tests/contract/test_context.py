"""A fire sees what earlier fires left in the places that it looks at."""

import pytest

from tests.contract.stage import data, numbers, put, settle

COUNT = {
    "map": {"map": {"n": "${total.data.n + 1}"}},
    "python": {"function": lambda item, total: {"n": total["n"] + 1}},
}


@pytest.mark.parametrize("kind", COUNT)
def test_a_lane_that_keeps_a_total_in_a_retained_place_loses_no_update(model, kind):
    put(model, "total", 0)
    put(model, "in", *range(30))

    model.lane("count", reads="in", watches="total", writes="total", retain=1, **COUNT[kind])
    model.start()
    model.settle(30)

    assert numbers(model["total"]) == [30]


def test_a_lane_never_reads_a_token_that_retain_has_displaced(model):
    model.lane("note", reads="in", writes=[{"place": "latest", "retain": 1}, "work"])
    model.lane("use", reads="work", watches="latest", map={"n": "${latest.data.n}"}, writes="out")
    model.start()

    for n in range(3):
        put(model, "in", n)
        model.settle(30)

    assert numbers(model["out"]) == [0, 1, 2]


def test_a_python_lane_does_not_claim_ahead_past_its_own_absent_preset(model):
    put(model, "in", 0, 1, 1, 1, 2, 2, 2)
    seen = {"place": "out", "absent": True, "where": "n == ${item.data.n}"}

    model.lane("first", reads={"item": "in", "seen": seen}, function=lambda x: x, writes="out")
    settle(model)

    assert numbers(model["out"]) == [0, 1, 2]


def test_a_python_lanes_own_output_keeps_its_rank_under_order_by(model):
    put(model, "queue", 10, 20, 30)

    model.lane(
        "step",
        reads=("queue", "FROM $ ORDER BY n DESC"),
        function=lambda x: {"n": x["n"] + 1},
        routes={"n % 10 < 2": ["queue", "log"], "otherwise": "log"},
    )
    model.settle(30)

    assert [token["n"] for token in data(model["log"])] == [31, 32, 21, 22, 11, 12]
