"""A model as it was."""

import random
import time
import warnings
from datetime import timedelta

import pytest

import workbench as wb
from workbench.operations import OPERATIONS


def latest(model):
    return int(model.connection.follow()["cursor"])


def shown(model):
    call = model.connection.call
    overview = call("model.overview")
    lanes = sorted(lane["id"] for lane in overview["lanes"])
    return {
        "paused": overview["paused"],
        "places": {place["id"]: place["count"] for place in overview["places"]},
        "lanes": {lane["id"]: lane for lane in overview["lanes"]},
        "tokens": {
            p["id"]: call("place.query", {"place": p["id"], "limit": None})
            for p in overview["places"]
        },
        "versions": [call("lane.versions", {"lane": lane}) for lane in lanes],
        "parked": [sorted(call("lane.parked", {"lane": lane}), key=str) for lane in lanes],
        "usage": {
            row["lane"]: row | {"seconds": round(row["seconds"], 4)}
            for row in call("history.usage")
        },
    }


def act(model, rng):
    place, lane = rng.choice("abc"), rng.choice(["move", "watch", "ask", "join"])
    factor = rng.randint(1, 3)
    designs = {
        "move": {"reads": "a", "map": {"n": f"${{input.data.n * {factor}}}"}, "writes": "b"},
        "watch": {
            "watches": "b",
            "map": {"was": f"${{input.data.n + {factor}}}"},
            "writes": "log",
            "retain": 4,
        },
        "ask": {
            "reads": "c",
            "llm": f"{factor} JSON ${{input.data.n}}",
            "routes": {"odd == true": "odd"},
        },
        "join": {"reads": {"x": "b", "y": "c"}, "writes": "pairs", "priority": factor},
    }
    items = [rng.choice([{}, {"n": rng.randint(0, 9)}, {"n": 1}]) for _ in range(factor)]
    steps = [lambda: model.lane(lane, **designs[lane]).start()] * 4
    steps += [lambda: model[place].put(items)] * 6
    steps += [
        lambda: model[place].update("FROM $ LIMIT 1", n=factor),
        lambda: model[place].delete("FROM $ LIMIT 1"),
        lambda: model[lane].stop(),
        lambda: model[lane].retry(),
        lambda: model[lane].remove(),
        lambda: model["ask"].redo(again=True),
        lambda: model.resume() if model.paused else rng.random() < 0.4 and model.pause(),
    ]
    with warnings.catch_warnings(action="ignore"):
        try:
            rng.choice(steps)()
        except wb.NotFound:
            return
        model.settle(30)


def answer(request):
    return {"odd": request.prompt.count("1") % 2 == 1}


def wander(model, seed, steps):
    """What the model showed at each event where it came to rest, and when that was."""
    rng = random.Random(seed)
    model.use_llm(wb.MockLLM(answer, pretend_usd_per_call=0.25))
    for place in "abc":
        model.add_place(place)
    seen = {}
    for _ in range(steps):
        act(model, rng)
        seen[latest(model)] = shown(model), time.time()
    return seen


@pytest.mark.parametrize("seed", range(2))
def test_a_moment_shows_what_the_live_model_showed_then_even_after_a_prune(stored, seed):
    seen = wander(stored, seed, 40)
    assert len(seen) > 15
    for event, (then, _) in seen.items():
        assert shown(stored.at(event)) == then, event
    events = list(seen)
    stored.prune(seen[events[len(events) // 2]][1])
    for event in events[len(events) // 2 :]:
        assert shown(stored.at(event)) == seen[event][0], event
    with pytest.raises(wb.NotFound, match=r"has been pruned\. The earliest that can be shown is"):
        stored.at(events[0])


@pytest.mark.parametrize("seed", range(3))
def test_a_fork_of_a_moment_at_rest_does_none_of_its_work_again(model, seed):
    seen = wander(model, seed, 40)
    for event in [event for event, (then, _) in seen.items() if not then["paused"]][::-8]:
        with model.fork(at=event) as fork, warnings.catch_warnings(action="ignore"):
            fork.resume()
            fork.settle(30)
            assert len(fork.fires()) == len(model.at(event).fires()), event
            fork.verify()


def test_a_moment_is_named_by_an_event_a_time_or_a_span(shop):
    events = shop.events()
    last_put = events[events.type == "token.added"].iloc[-1]
    for when in (
        last_put.id,
        last_put["at"],
        last_put["at"].isoformat(),
        last_put["at"].timestamp(),
    ):
        then = shop.at(when)
        assert (then.event, then.time, then["orders"].count()) == (last_put.id, last_put["at"], 2)
    assert shop.at("0s").event == shop.at(timedelta(0)).event == latest(shop)
    assert then.at(1).places().id.tolist() == ["orders"]


def test_history_ends_at_the_moment(shop):
    first = shop.fires().id[0]
    then = shop.at(first)
    assert then.events().id.tolist() == list(range(1, first + 1))
    assert len(then["split"].history()) == 1 and then["price"].history().empty
    assert then.lineage(then.fires().token[0], "forward").place.tolist() == [
        "orders",
        "items",
        "items",
    ]
    assert then["price"].diagnose().reason == "ready"
    assert then.verify() == {"events": first, "tokens": 4}
    assert [event["id"] for event in then.connection.follow(str(first - 2))["events"]] == [
        first - 1,
        first,
    ]
    canvas = then.canvas()
    assert {place["id"]: place["count"] for place in canvas.overview["places"]}["items"] == 2
    canvas.close()
    then.close()
    assert shop["priced"].count() == 2


@pytest.mark.parametrize(
    ("when", "error", "says"),
    [
        ("2001-01-01", wb.NotFound, "before this model existed"),
        (0, wb.NotFound, "no event 0"),
        (1_900_000_000, wb.NotFound, "no event 1900000000"),
        ("last tuesday", wb.Invalid, "is not a time"),
        (None, wb.Invalid, "Say when"),
    ],
)
def test_a_moment_that_cannot_be_shown_says_why(model, when, error, says):
    model.add_place("a")
    with pytest.raises(error, match=says):
        model.at(when)


def test_a_moment_that_is_pruned_while_it_is_held_says_so(shop):
    then = shop.at(shop.fires().id[0])
    assert then["items"].count() == 2
    shop.prune("0s")
    with pytest.raises(wb.NotFound, match="has been pruned"):
        then["items"].query()


def test_every_write_to_a_moment_is_refused(model):
    model.lane("move", reads="in", writes="out")
    then, before = model.at("0s"), latest(model)
    writes = [
        lambda: then["in"].put({"n": 1}),
        lambda: then.lane(reads="in")(lambda token: token),
        lambda: then.use_llm(wb.MockLLM(str)),
        lambda: then.net("new", ["in"]),
        then.serve,
        then.settle,
    ]
    names = [name for name, step in OPERATIONS.items() if step.mode != "read"]
    for write in writes + [lambda name=name: then.connection.call(name) for name in names]:
        with pytest.raises(wb.Refused, match=r"read-only.*fork\(\)"):
            write()
    assert latest(model) == before


def test_a_moment_shows_no_secret(model):
    model.connection.call("webhook.add", {"hook": "h", "place": "in"})
    with pytest.raises(wb.Invalid, match="only of the present"):
        model.at("0s").connection.call("webhook.secret", {"hook": "h"})


def test_a_place_that_is_hidden_now_is_hidden_in_the_past(shop):
    event = latest(shop)
    assert shop.at(event)["prices"].count() == 1
    shop["prices"].restrict(readers=["someone"])
    then = shop.acting_as(wb.Principal("user:guest")).at(event)
    assert "prices" not in then.places().id.tolist() and then.lanes().id.tolist() == ["split"]
    with pytest.raises(wb.Refused, match="may not read 'prices'"):
        then.connection.call("place.query", {"place": "prices"})
    assert "prices" not in shop.at(event).acting_as(wb.Principal("user:b", reads=["orders"]))
