import sqlite3
import threading
from collections import Counter
from contextlib import closing
from random import Random

import pytest

import workbench as wb
from tests.analysis.nets import answers, counts, naive, pnml_of, random_net
from workbench.analysis import search


def fill(model, **tokens):
    for place, n in tokens.items():
        model.add_place(place).put([{}] * n)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_net_explores_fires_and_exports_as_a_naive_search_says(seed, tmp_path):
    random = Random(seed)
    marking, moves = random_net(random)
    (tmp_path / "in.pnml").write_text(pnml_of(marking, moves))
    expected = naive(marking, moves, 300)
    with wb.open(run=False) as model, wb.open(run=False) as again:
        model.install(tmp_path / "in.pnml")
        again.install(model.export_pnml(tmp_path / "out.pnml"))
        found = model.explore(limit=300)
        if expected is None:
            assert found.states == found.bound == again.explore(limit=300).states == "unknown"
        else:
            assert answers(found) == answers(again.explore()) == expected
            cut = model.explore(limit=max(found.states // 2, 1))
            for name in ("states", "deadlock", "dead_lanes", "bound"):
                assert getattr(cut, name) in ("unknown", getattr(found, name))
        for name in [*(found.sequence or []), *random.choices(list(moves), k=6)]:
            if (after := moves[name].after(marking)) is None:
                with pytest.raises(wb.Refused):
                    model[name].fire()
            else:
                model[name].fire()
                marking = after
            assert counts(model) == marking
        assert not found.deadlocks or marking == dict.fromkeys(marking, 0) | (
            found.deadlocks[0].marking
        )


def random_lane(random, name, places):
    forms = [{}, {}, {"count": 2}, {"consume": False}, {"optional": True}, {"take": "ALL"}]
    forms += [{"take": "ALL", "arcql": "FROM $ LIMIT 2"}, {"count": 2, "optional": True}]
    specs = [random.choice([{}, {"count": 2}, {"take": "ALL"}])]
    specs += random.choices([*forms, {"absent": True}], k=random.randint(0, 2))
    limits = [{}, {}, {"capacity": 2}, {"capacity": 3}, {"retain": 2}]
    targets = random.sample(places, random.randint(1, 2))
    return {
        "id": name,
        "presets": {f"a{n}": {"placeId": random.choice(places)} | s for n, s in enumerate(specs)},
        "postsets": {p: {"placeId": p} | random.choice(limits) for p in targets},
        "emit": [{"to": p} for p in random.choices(targets, k=random.randint(1, 3))],
    } | random.choice([{"kind": "pass"}, {"kind": "map", "action": {"template": {}}}])


def test_a_step_of_the_search_is_a_fire_of_the_engine():
    outcomes = Counter()
    for seed in range(40):
        random, places = Random(seed), ["a", "b", "c"]
        with wb.open(run=False) as model:
            lane = model.deploy(random_lane(random, "t", places))
            fill(model, **{place: random.randint(0, 4) for place in places})
            found = model.explore(limit=50)
            walked = [counts(model)]
            while len(walked) < 8 and lane.dry_run().binds:
                try:
                    lane.fire()
                except wb.Refused:
                    break
                walked.append(counts(model))
        if len(walked) < 8:
            ended = {place: n for place, n in walked[-1].items() if n}
            assert (found.states, found.deadlocks[0].marking) == (len(walked), ended), seed
        else:
            assert not found.deadlocks or len(found.sequence) >= 7, seed
        outcomes[min(len(walked), 3)] += 1
    assert len(outcomes) == 3


def test_routes_are_choices_and_the_sequence_names_them(model):
    model.lane("sort", reads="in", routes={"n > 1": "big", "otherwise": "small"}, errors="bad")
    model.lane("pair", reads={"a": "big", "b": "small"}, writes="done")
    fill(model, **{"in": 1})
    found = model.explore()
    assert answers(found) == (4, True, ["pair"], 1)
    assert [(end.routes, end.stuck) for end in found.deadlocks] == [
        (["n > 1"], ["big"]),
        (["otherwise"], ["small"]),
        (["error"], []),
    ]
    assert "data is ignored" in repr(found)
    assert model.explore(tokens={"in": 2}).dead_lanes == []


def test_conditions_that_can_hold_together_emit_together(model):
    model.lane("sort", reads="in", routes={"n > 1": "some", "n > 5": "many", "n <= 1": "few"})
    ends = model.explore(tokens={"in": 1}).deadlocks
    assert sorted(sorted(end.marking) for end in ends) == [["few"], ["many", "some"], ["some"]]


def test_a_watcher_fires_once_for_each_token_that_it_has_not_seen(address):
    with wb.open(**address) as model:
        lane = model.lane("look", watches="sites", writes="seen")
        fill(model, sites=3)
        assert answers(model.explore()) == (4, True, [], 3)
        lane.fire()
        assert model.explore().states == 3
        model["sites"].update("FROM $", {"n": 1})
        assert model.explore().bounds == {"sites": 3, "seen": 4}


def test_past_its_limit_it_keeps_what_is_proven_and_guesses_nothing(model):
    model.lane("grow", reads="a", writes=["a", "b"])
    model.lane("late", reads={"b": {"place": "b", "count": 50}}, map={}, writes="c")
    fill(model, a=1)
    found = model.explore(limit=20)
    assert [found.states, found.deadlock, found.dead_lanes, found.bound] == ["unknown"] * 4
    assert "unknown, at least 20" in repr(found)
    for misuse in (bool, list, len):
        with pytest.raises(wb.Refused, match="unknown"):
            misuse(found.dead_lanes)
    model.lane("quit", reads="a")
    model.lane("idle", reads="nowhere")
    found = model.explore(limit=500)
    assert (found.states, found.deadlock, found.dead_lanes) == ("unknown", True, ["idle"])
    assert found.sequence == ["grow", "quit"]


def test_a_limit_of_exactly_the_number_of_states_is_enough(model):
    model.lane("move", reads="a", writes="b")
    fill(model, a=9)
    assert (model.explore(limit=10).states, model.explore(limit=9).states) == (10, "unknown")


def test_memory_ends_a_search_whatever_the_limit(model, monkeypatch):
    monkeypatch.setattr(search, "MAX_BYTES", 100_000)
    model.lane("tick", schedule="1h", writes="a")
    found = model.explore(limit=10**12)
    assert (found.stopped_by, found.states, found.deadlock) == ("memory", "unknown", False)


def test_a_search_holds_neither_a_snapshot_nor_the_writer(model, monkeypatch):
    model.lane("move", reads="a", writes="b")
    run, meanwhile = search._Search.run, []

    def write_and_checkpoint():

        model["a"].put({})
        with closing(sqlite3.connect(model.connection.runner.store.address, timeout=20)) as other:
            meanwhile.append(other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])

    def interrupted(*arguments):
        thread = threading.Thread(target=write_and_checkpoint)
        thread.start()
        thread.join(60)
        return run(*arguments)

    monkeypatch.setattr(search._Search, "run", interrupted)
    assert model.explore().states == 1
    assert meanwhile == [0]


def test_bad_arguments_are_named(model):
    model.add_place("inbox")
    with pytest.raises(wb.NotFound, match="Did you mean 'inbox'"):
        model.explore(tokens={"inbx": 1})
    with pytest.raises(wb.Invalid, match="limit"):
        model.explore(limit=0)


def test_a_principal_learns_nothing_of_what_it_may_not_see(model, tmp_path):
    model.lane("open", reads="a", writes="b")
    model.lane("secret-lane", reads="b", writes="secret-place")
    guest = model.acting_as(wb.Principal("user:guest", reads=["a", "b"]))
    exported = guest.export_pnml(tmp_path / "seen.pnml").read_text()
    told = f"{guest.check().to_csv()} {vars(guest.explore())} {exported}"
    assert "open" in told
    assert "secret" not in told
    with pytest.raises(wb.NotFound) as refusal:
        guest.explore(tokens={"secret-plac": 1})
    assert "secret-place" not in str(refusal.value)
    with pytest.raises(wb.Refused, match="design"):
        guest.import_pnml(tmp_path / "seen.pnml", prefix="x")
