"""A model with something of everything, and ways to look at what a store holds."""

import threading
import warnings
from contextlib import contextmanager

from sqlalchemy import func, select

import workbench as wb
from workbench.store import schema

LARGE = "é" * 70_000
ODD = {"big": 2**80, "nul": "a\0b", "quote": "\"'\\", "z": {"b": [1.0, True, None], "a": "🙂"}}


def settle(model):
    with warnings.catch_warnings(action="ignore", category=wb.WorkbenchWarning):
        return model.settle(30)


def furnish(model):
    model.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out").start()
    model.lane("watch", watches="out", map={"saw": "${input.data.n}"}, writes="seen").start()
    sides = {"left": "left", "right": ("right", "FROM $ WHERE $.k == ${left.data.k}")}
    model.lane("join", reads=sides, writes="pairs").start()
    model["in"].put([{"n": n} for n in range(20)], key="n")
    model["in"].put({"unfit": True})
    model["left"].put([{"k": k} for k in range(5)])
    model["right"].put([{"k": 3}, {"k": 99}])
    model.add_place("shelf").put([ODD, {"text": LARGE}])
    model["shelf"].update("$.nul != null", edited=True)
    model.set_budget(usd_per_day=3)
    settle(model)


def marking(model):
    places = set(model.connection.call("model.ids")["places"]) - {"workbench-audit"}
    return {place: model[place].query() for place in places}


def check_that_it_goes_on(model):
    """After `furnish`: it remembers its keys, what it parked and saw, and its half-made joins."""
    with warnings.catch_warnings(action="ignore", category=wb.WorkbenchWarning):
        assert len(model["in"].put([{"n": 19}, {"n": 20}], key="n")) == 1
    model["right"].put({"k": 1})
    settle(model)
    assert [model[place].count() for place in ("in", "out", "seen", "pairs")] == [1, 21, 21, 2]
    assert "input.data.n" in model["double"].parked()["error"][0]
    model.verify()


def stored(model, table, total=None):
    """The number of rows in a table, or the total length of a column."""
    columns = schema.metadata.tables[table]
    measure = func.sum(func.length(columns.c[total])) if total else func.count()
    with model.connection.runner.reader.snapshot() as tx:
        return tx.session.row(select(measure).select_from(columns))[0]


@contextmanager
def fed(place, token):
    """Keep putting tokens until the block ends or a put is refused. Gives those acknowledged."""
    numbers, done, began = [], threading.Event(), threading.Event()

    def feed():
        try:
            while not done.wait(0.002):
                place.put(token(len(numbers)))
                numbers.append(len(numbers))
                began.set()
        except wb.Refused:
            pass

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        assert began.wait(30)
        yield numbers
    finally:
        done.set()
        feeder.join()
