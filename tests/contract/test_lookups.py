"""A query on a large place gives the same tokens however often it, or one like it, has run."""

import random

import pytest

import workbench as wb
from workbench.nets import lookups
from workbench.operations import Context, find_operation, owner

VALUES = {"1": 1, "1.0": 1.0, "'1'": "1", "true": True, "null": None, "2": 2, "[1]": [1]}


@pytest.fixture(autouse=True)
def every_place_is_large(monkeypatch):
    monkeypatch.setattr(lookups, "LARGE_PLACE", 1)


def ids(m, arcql, limit=None):
    found, cursor = [], (0, 0)
    while cursor:
        asked = {"place": "a", "arcql": arcql, "limit": limit, "cursor": cursor, "meta": False}
        page = m.connection.call("place.query", asked)
        found, cursor = found + [token["id"] for token in page["tokens"]], page["next"]
    return found


def test_lookups_agree_with_a_scan_while_tokens_come_change_and_go(address):
    dice = random.Random(4)

    def data():
        return {name: dice.choice(list(VALUES.values())) for name in dice.sample("xyz", 2)}

    with wb.open(**address) as m:
        take = m.lane("take", reads="a", map={"taken": True}, writes="b")
        m["a"].put([data() for _ in range(60)])
        changes = [
            lambda: m["a"].put([data(), data()]),
            lambda: m["a"].update(dice.sample(ids(m, ""), 3), data()),
            lambda: m["a"].delete(dice.choice(ids(m, ""))),
            take.fire,
            lambda: take.redo("taken == true"),
        ]
        matched = 0
        for _ in range(150):
            dice.choice(changes)()
            x, y = dice.choices(list(VALUES), k=2)
            test = dice.choice([f"x == {x}", f"{x} == x AND y == {y}", f"z == {x} AND y != 2"])
            scanned = ids(m, f"NOT (NOT ({test}))")
            # A scan that stops early leaves the index partly filled.
            assert ids(m, f"{test} LIMIT 1") == scanned[:1]
            if dice.random() < 0.3:
                assert ids(m, test, limit=dice.choice([2, None])) == scanned
                assert m["a"].count(test) == len(scanned)
            matched += len(scanned)
        assert matched > 500


@pytest.mark.parametrize("queries_between", [1, 2])
def test_a_slow_reader_sees_its_own_moment_and_misleads_no_later_one(model, queries_between):
    changed, gone, _ = model.add_place("a").put([{"x": "old"}, {"x": "old"}, {}])
    runner, count = model.connection.runner, find_operation("place.count").function

    with runner.reader.snapshot() as earlier:
        model["a"].update(changed, {"x": "new"})
        model["a"].delete(gone)
        for _ in range(3):
            for _ in range(queries_between):
                assert ids(model, "x == 'new'") == [changed]
            assert count(Context(owner(), runner, earlier), "a", "x == 'old'") == 2
