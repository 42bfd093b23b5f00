import threading
import time

import pytest

import workbench as wb
from workbench.store import blobs

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.WorkbenchWarning")


def values(place, field="n"):
    return [token.data.get(field) for token in place.query()]


def fill(model, place, numbers):
    return model.add_place(place).put([{"n": n} for n in numbers])


def run(model):
    model.start()
    model.settle(30)


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Gate:
    """A lane's function that stays in flight until it is opened."""

    def __init__(self):
        self.entered, self.opened = [], threading.Event()

    def __call__(self, token):
        self.entered.append(token["n"])
        self.opened.wait(20)
        return token


@pytest.fixture
def gate(model):
    gate = Gate()
    yield gate
    gate.opened.set()


def test_a_lane_fires_only_when_every_required_preset_binds(model):
    reads = {"a": "a", "b": "b", "c": {"place": "c", "optional": True}}
    model.lane("join", reads=reads, map={"n": "${default(c.data.n, 'none')}"}, writes="out")
    fill(model, "a", [1, 2])
    run(model)
    assert values(model["out"]) == []

    fill(model, "c", [7])
    fill(model, "b", [1, 2])
    run(model)
    assert values(model["out"]) == [7, "none"]


def test_the_oldest_token_goes_first(model):
    fill(model, "in", [3, 1, 2])
    model.lane("move", reads="in", writes="out")
    run(model)

    assert values(model["out"]) == [3, 1, 2]


def test_order_by_decides_and_a_late_token_can_go_first(model):
    fill(model, "in", [3, 1, 2])
    lane = model.lane("move", reads=("in", "ORDER BY $.n DESC"), writes="out")
    lane.fire()
    fill(model, "in", [9])
    run(model)

    assert values(model["out"]) == [3, 9, 2, 1]


def test_order_by_ranks_what_the_lane_itself_puts_back(model):
    fill(model, "heap", [10, 20])
    model.lane(
        "step",
        reads=("heap", "ORDER BY $.n"),
        map={"n": "${input.data.n + 1}"},
        writes="trace",
        routes={"n % 10 < 3": "heap"},
    )
    run(model)

    assert values(model["trace"]) == [11, 12, 13, 21, 22, 23]


def test_no_two_fires_consume_one_token(model):
    for name in ("x", "y"):
        model.lane(f"pure-{name}", reads="in", writes="out").start()
        model.lane(f"python-{name}", reads="in", writes="out", function=lambda t: t, concurrency=4)
    fill(model, "in", range(300))
    run(model)

    assert sorted(values(model["out"])) == list(range(300))


def test_one_fire_never_binds_a_token_twice(model):
    fill(model, "in", [1, 2, 3])
    model.lane(
        "pair", reads={"a": "in", "b": "in"}, map={"n": "${[a.data.n, b.data.n]}"}, writes="out"
    )
    run(model)

    assert (values(model["out"]), values(model["in"])) == ([[1, 2]], [3])


def test_competing_lanes_take_turns(model):
    fill(model, "in", range(6))
    model.lane("one", reads="in", writes="left")
    model.lane("two", reads="in", writes="right")
    run(model)
    for n in range(6, 10):
        fill(model, "in", [n])
        model.settle()

    assert (values(model["left"]), values(model["right"])) == ([0, 2, 4, 6, 8], [1, 3, 5, 7, 9])


def test_the_higher_priority_takes_all_that_it_can(model):
    fill(model, "in", range(700))
    model.lane("any", reads="in", writes="rest")
    model.lane("first", reads=("in", "$.n != 5"), writes="most", priority=1)
    run(model)

    assert values(model["rest"]) == [5]


def test_single_runs_one_action_at_a_time_in_order(model):
    steps = []

    @model.lane(reads="in", writes="out")
    def work(token):
        steps.append(token["n"])
        time.sleep(0.001)
        steps.append(token["n"])
        return token

    fill(model, "in", range(40))
    run(model)

    assert steps == sorted([*range(40)] * 2)
    assert values(model["out"]) == list(range(40))


@pytest.mark.parametrize("change", ["stop", "redeploy"])
def test_claims_that_have_not_started_return_on_stop_or_redeploy(model, gate, change):
    lane = model.lane("work", reads="in", writes="out", function=gate)
    gate.opened.set()
    fill(model, "in", [0] * 100)  # quick fires are what lets it claim ahead
    model.settle()
    gate.opened.clear()
    fill(model, "in", [1, 2, 3, 4])
    eventually(lambda: 1 in gate.entered)

    if change == "stop":
        lane.stop()
    else:
        model.lane("work", reads="in", map={"n": "${input.data.n * 10}"}, writes="out")
    gate.opened.set()
    model.settle()

    assert gate.entered[100:] == [1]
    after = values(model["out"])[100:], values(model["in"])
    assert after == (([1], [2, 3, 4]) if change == "stop" else ([1, 20, 30, 40], []))
    assert not any(token.meta.claimed for token in model["in"].query())


def test_foreach_fires_for_each_token_of_its_first_consuming_preset_whatever_the_limit(model):
    fill(model, "rate", [10])
    fill(model, "in", [1, 2, 3])
    reads = {
        "rate": {"place": "rate", "consume": False},
        "item": {"place": "in", "take": "ALL", "arcql": "FROM $ LIMIT 2"},
    }
    model.lane(
        "x", reads=reads, mode="FOREACH", map={"n": "${item.data.n * rate.data.n}"}, writes="out"
    )
    run(model)

    assert values(model["out"]) == [10, 20, 30]


def test_foreach_with_nothing_to_consume_fires_for_each_token_of_its_first_preset(model):
    fill(model, "a", [1, 2])
    fill(model, "b", [7, 8, 9])
    watches = {"a": {"place": "a", "take": "ALL"}, "b": "b"}
    model.lane(
        "x", watches=watches, mode="FOREACH", map={"n": "${a.data.n + b.data.n}"}, writes="out"
    )
    run(model)

    assert values(model["out"]) == [8, 9]


@pytest.mark.parametrize(("options", "at_once"), [({}, 8), ({"concurrency": 3}, 3)])
def test_foreach_runs_concurrency_fires_at_once(model, gate, options, at_once):
    fill(model, "in", range(20))
    model.lane("work", reads="in", writes="out", function=gate, mode="FOREACH", **options)
    eventually(lambda: len(gate.entered) >= at_once)

    assert len(model.in_flight()) == at_once
    gate.opened.set()
    model.settle()
    assert sorted(values(model["out"])) == list(range(20))


def test_limit_sizes_a_scheduled_foreach_batch(model):
    fill(model, "in", range(6))
    model.lane(
        "x", reads=("in", "FROM $ LIMIT 2"), mode="FOREACH", schedule="30ms", writes="out"
    ).start()
    eventually(lambda: model["out"].count() == 6)

    ticks = [detail["tick"] for detail in model.events(types="fire.succeeded")["detail"]]
    assert [ticks.count(tick) for tick in ticks] == [2] * 6


def test_take_all_binds_a_list_even_of_one(model):
    fill(model, "in", [1, 2, 3])
    reads = {"place": "in", "take": "ALL", "arcql": "FROM $ LIMIT 2"}
    model.lane("gather", reads=reads, map={"n": "${pluck(input, 'n')}"}, writes="out")
    run(model)

    assert values(model["out"]) == [[1, 2], [3]]


def test_count_needs_exactly_that_many_tokens(model):
    fill(model, "in", range(5))
    model.lane(
        "x", reads={"place": "in", "count": 3}, map={"n": "${pluck(input, 'n')}"}, writes="out"
    )
    run(model)
    assert values(model["out"]) == [[0, 1, 2]]

    fill(model, "in", [5])
    run(model)
    assert values(model["out"]) == [[0, 1, 2], [3, 4, 5]]


def test_absent_binds_when_nothing_matches(model):
    fill(model, "in", [1, 2])
    holds = fill(model, "holds", [1, 1])
    hold = {"place": "holds", "absent": True, "where": "$.n == ${job.data.n}"}
    model.lane("go", reads={"job": "in", "hold": hold}, writes="out")

    for token_id in holds:
        run(model)
        assert values(model["out"]) == [2]
        model["holds"].delete(token_id)
    run(model)
    assert values(model["out"]) == [2, 1]


def test_a_token_freed_by_a_fire_goes_before_newer_ones(model):
    fill(model, "in", [2, 1, 0])
    smaller = {"place": "in", "absent": True, "where": "$.n < ${job.data.n} AND $.n == 1"}
    model.lane("go", reads={"job": "in", "smaller": smaller}, writes="out")
    run(model)

    assert values(model["out"]) == [1, 2, 0]


def test_a_preset_may_refer_to_another_whichever_token_comes_first(model):
    reads = {
        "proposal": ("proposals", "FROM $ WHERE $.n == ${decision.data.n}"),
        "decision": "decisions",
    }
    model.lane("apply", reads=reads, writes="out")
    fill(model, "proposals", [1, 2])
    fill(model, "decisions", [3, 2])
    run(model)
    fill(model, "proposals", [3])
    run(model)

    assert (values(model["out"]), values(model["proposals"])) == ([2, 3], [1])


def test_a_joined_value_is_a_parameter_never_query_text(model):
    odd = '" OR $.n != "'
    fill(model, "a", [odd])
    fill(model, "b", ["other", odd])
    model.lane("join", reads={"a": "a", "b": ("b", '$.n == "${a.data.n}"')}, writes="out")
    run(model)

    assert (values(model["out"]), values(model["b"])) == ([odd], ["other"])


def test_claimed_parked_and_partnerless_tokens_do_not_use_up_a_limit(model, gate):
    fill(model, "in", ["claimed", "parked", "alone", 4])
    fill(model, "partners", ["claimed", "parked", 4])
    model.lane("slow", reads=("in", '$.n == "claimed"'), function=gate)
    eventually(lambda: gate.entered)

    model.lane(
        "join",
        reads={"a": ("in", "FROM $ LIMIT 1"), "b": ("partners", "$.n == ${a.data.n} LIMIT 1")},
        map={"n": "${a.data.n + 1}"},
        writes="out",
    ).start()

    eventually(lambda: values(model["out"]) == [5])
    assert values(model["in"]) == ["claimed", "parked", "alone"]


POOLS = {
    "a join": ({"place": "free", "where": "$.k == ${job.data.k}"}, "free"),
    "an absent": ({"place": "busy", "where": "$.k == ${job.data.k}", "absent": True}, "busy"),
}


@pytest.mark.parametrize("order", ["", "ORDER BY $.n DESC"])
@pytest.mark.parametrize("pool", POOLS)
def test_a_crowd_that_waits_on_one_key_goes_in_order_and_is_not_read_again(
    model, monkeypatch, pool, order
):
    partner, place = POOLS[pool]
    model.add_place("jobs").put([{"k": n % 2, "n": n} for n in range(1000)])
    model.lane("begin", reads={"job": ("jobs", order), "turn": partner}, writes=["busy", "begun"])
    if place == "free":
        model["free"].put([{"k": 0}, {"k": 1}])
    run(model)
    reads = []
    monkeypatch.setattr(
        "workbench.engine.source.read_token", lambda *a: reads.append(1) or blobs.read_token(*a)
    )

    for _ in range(5):
        if place == "free":
            model["free"].put([{"k": 1}, {"k": 0}])
        else:
            model["busy"].delete("FROM $")
        model.settle()

    assert values(model["begun"]) == sorted(range(1000), reverse=bool(order))[:12]
    assert 0 < len(reads) < 500


def test_reading_takes_no_lease_and_is_not_blocked_by_one(model, gate):
    fill(model, "in", [1, 2])
    model.lane("reader", watches=("in", "$.n == 1"), function=gate)
    model.lane("taker", reads=("in", "$.n == 2"), function=gate)
    eventually(lambda: len(gate.entered) == 2)

    model.lane("see", watches=("in", "$.n == 2"), writes="seen").start()
    model.lane("take", reads="in", writes="taken").start()

    eventually(lambda: (values(model["seen"]), values(model["taken"])) == ([2], [1]))


def test_a_watcher_fires_once_for_each_version_of_each_token_of_its_first_preset(model):
    first, _ = fill(model, "in", [1, 2])
    fill(model, "context", [0])
    model.lane("see", watches={"a": "in", "b": "context"}, writes="seen")
    run(model)
    model["in"].update(first, n=3)
    model["context"].update("FROM $", n=9)
    run(model)

    assert (values(model["seen"]), values(model["in"])) == ([1, 2, 3], [3, 2])


def test_a_watcher_ignores_its_own_writes(model):
    fill(model, "in", [1])
    model.lane("echo", watches="in", map={"n": "${input.data.n + 1}"}, writes="in")
    run(model)

    assert values(model["in"]) == [1, 2]


def test_a_watcher_that_writes_its_own_partners_still_fires_once(model):
    [token_id] = fill(model, "in", [0])
    fill(model, "bars", [5])
    watches = {"a": "in", "b": ("bars", "$.n < ${a.data.n}")}
    model.lane("see", watches=watches, map={"n": 1}, writes="bars")
    run(model)
    model["in"].update(token_id, n=9)
    run(model)

    assert values(model["bars"]) == [5, 1]


def test_a_watched_list_fires_when_it_gains_a_token(model):
    fill(model, "in", [1, 2])
    model.lane(
        "total",
        watches={"place": "in", "take": "ALL"},
        map={"n": "${sum(input, 'n')}"},
        writes="out",
    )
    run(model)
    fill(model, "in", [4])
    run(model)

    assert values(model["out"]) == [3, 7]


def test_a_watcher_remembers_across_restarts_and_redeploys(model, address):
    fill(model, "in", [1, 2])
    model.lane("see", watches="in", writes="seen")
    run(model)
    model.close()

    with wb.open(**address) as again:
        again.lane("see", watches=("in", "$.n > 0 ORDER BY $.n"), writes="seen")
        fill(again, "in", [3])
        run(again)
        assert values(again["seen"]) == [1, 2, 3]


def test_a_scheduled_watcher_fires_on_ticks_only(model):
    fill(model, "in", [1])
    model.lane("rare", watches="in", schedule="1d", writes="never")
    model.lane("often", watches="in", schedule="20ms", writes="seen")
    model.start()

    eventually(lambda: model["seen"].count() >= 3)
    assert model["never"].count() == 0


@pytest.mark.parametrize("mode", ["SINGLE", "FOREACH"])
def test_a_scheduled_watchers_failure_waits_for_the_next_tick(model, mode):
    fill(model, "in", [0])
    lane = model.lane(
        "x", watches="in", schedule="20ms", mode=mode, map={"n": "${1 / input.data.n}"}
    )
    lane.start()
    eventually(lambda: len(model.fires()) >= 3)
    lane.stop()

    ticks = [detail["tick"] for detail in model.events(types="fire.failed")["detail"]]
    assert len(set(ticks)) == len(ticks) == len(model.fires())
    assert lane.parked().empty


def test_a_lane_that_consumes_nothing_never_spins(model):
    fill(model, "in", [0])
    model.lane("failing", watches="in", map={"n": "${1 / input.data.n}"})
    model.lane("no-presets", map={"n": 1}, writes="out")
    model.lane("only-absent", reads={"place": "empty", "absent": True}, writes="out")
    model.lane("only-optional", reads={"place": "empty", "optional": True}, writes="out")
    run(model)

    assert list(model.fires()["lane"]) == ["failing"]


SELECTIONS = {
    "$.v == 1": [0],
    "$.v == '1'": [1],
    '$.v == "1"': [1],
    "$.v == true": [2],
    "$.v == null": [3, 4],
    "$.v != 1": [1, 2, 3, 4, 5, 6],
    "$.v < 2": [0],
    "$.v <= 2": [0, 5],
    "$.v > 1": [5],
    "$.v >= 1": [0, 5],
    "NOT ($.n < 5 OR $.n == 6) AND $.v != null": [5],
    "$.v IN (2, '1')": [1, 5],
    "$.v CONTAINS 'x'": [6],
    "$.n < 3 ORDER BY $.n DESC": [2, 1, 0],
}


def test_places_and_lanes_read_a_query_alike_and_types_are_strict(model):
    fields = [{"v": 1}, {"v": "1"}, {"v": True}, {"v": None}, {}, {"v": 2}, {"v": ["x"]}]
    place = model.add_place("in")
    place.put([{"n": n} | data for n, data in enumerate(fields)])
    for number, where in enumerate(SELECTIONS):
        model.lane(f"see-{number}", watches=("in", f"FROM $ WHERE {where}"), writes=f"{number}")
    run(model)

    for number, (where, expected) in enumerate(SELECTIONS.items()):
        assert values(model[f"{number}"]) == expected, where
        assert [token.data["n"] for token in place.query(f"{where} LIMIT 2")] == expected[:2]
        assert place.count(where) == len(expected)


def test_a_query_error_shows_the_spot(model):
    with pytest.raises(wb.Invalid) as refusal:
        model.lane("x", reads=("in", "FROM $ WHERE $.n == == 1"))

    lines = str(refusal.value).splitlines()
    [pointer] = [number for number, line in enumerate(lines) if line.strip() == "^"]
    assert lines[pointer].index("^") == lines[pointer - 1].rindex("==")


def test_a_token_that_a_query_on_the_time_rejected_fires_when_its_time_comes(model):
    model.lane("stamp", reads="in", map={"due": "${now()}"}, writes="timers")
    model.lane("ring", reads=("timers", "$.due < now()"), writes="out")
    model.start()
    fill(model, "in", [1])

    eventually(lambda: model["out"].count() == 1)


def test_a_lane_waits_at_capacity_counting_every_token_there(model):
    fill(model, "out", [0])
    fill(model, "in", [1, 2, 3, 4])
    lane = model.lane("move", reads="in", writes="out", capacity=3)
    run(model)
    assert (values(model["out"]), lane.diagnose().reason) == ([0, 1, 2], "capacity")

    model["out"].delete("$.n == 0")
    eventually(lambda: values(model["out"]) == [1, 2, 3])


@pytest.mark.parametrize("mode", ["SINGLE", "FOREACH"])
def test_capacity_counts_fires_in_flight(model, gate, mode):
    fill(model, "in", range(9))
    model.lane("work", reads="in", writes="out", capacity=2, function=gate, mode=mode)
    eventually(lambda: gate.entered)
    assert len(model.in_flight()) <= 2

    gate.opened.set()
    model.settle()
    assert sorted(values(model["out"])) == [0, 1]


@pytest.mark.parametrize("python", [False, True])
def test_capacity_discounts_what_the_fire_consumes(model, python):
    fill(model, "counter", [0])
    action = (
        {"function": lambda t: {"n": t["n"] + 1}}
        if python
        else {"map": {"n": "${input.data.n + 1}"}}
    )
    model.lane("count", reads=("counter", "$.n < 3"), writes="counter", capacity=1, **action)
    run(model)

    assert values(model["counter"]) == [3]


def test_only_fan_out_can_pass_a_capacity(model):
    fill(model, "in", [[1, 2, 3], [4]])
    model.lane("split", reads="in", fan_out="n", writes="out", capacity=2)
    run(model)

    assert (values(model["out"], "value"), values(model["in"])) == ([1, 2, 3], [[4]])


def test_retain_evicts_the_oldest_tokens_as_events(model):
    fill(model, "in", range(5))
    model.lane("log", reads="in", writes="out", retain=2)
    run(model)

    assert values(model["out"]) == [3, 4]
    assert len(model.events(types="token.evicted")) == 3


def test_retain_spares_claimed_and_parked_tokens(model, gate):
    fill(model, "out", [0, 1, 2])
    model.lane("fail", reads=("out", "$.n == 0"), map={"n": "${1 / input.data.n}"}).fire()
    model.lane("slow", reads=("out", "$.n == 1"), function=gate)
    eventually(lambda: gate.entered)
    fill(model, "in", [3])

    model.lane("log", reads="in", writes="out", retain=3).fire()

    assert values(model["out"]) == [0, 1, 3]


def test_unique_drops_a_repeat_and_records_that(model):
    fill(model, "in", [1, 2, 1])
    model.lane("once", reads="in", writes="out", unique="n")
    run(model)
    assert values(model["out"]) == [1, 2]
    model["out"].delete("FROM $")
    fill(model, "in", [2, 3])
    run(model)

    assert values(model["out"]) == [3]
    details = model.events(types="fire.succeeded")["detail"]
    assert [(detail or {}).get("repeats", 0) for detail in details] == [0, 0, 1, 1, 0]
