"""Idempotency keys, batches and the feed."""

import threading

import pytest

import workbench as wb
from tests.contract.stage import numbers, put


def adding(*values, place="in"):
    return "place.put", {"place": place, "items": [{"n": n} for n in values]}


def test_a_repeated_key_gives_the_first_result_and_changes_nothing(model):
    model.add_place("in")
    results = [model.connection.call(*adding(1), key="k") for _ in range(2)]
    assert (results[0], numbers(model["in"])) == (results[1], [1])
    with pytest.raises(wb.Refused, match="another request"):
        model.connection.call(*adding(2), key="k")


def test_a_key_belongs_to_its_principal(model):
    model.add_place("in")
    for name in ("user:a", "user:b"):
        model.acting_as(wb.Principal(name, {"write"})).connection.call(*adding(1), key="k")
    assert numbers(model["in"]) == [1, 1]


def test_a_refused_request_does_not_use_up_its_key(model):
    with pytest.raises(wb.NotFound):
        model.connection.call(*adding(1), key="k")
    model.add_place("in")
    with pytest.raises(wb.Invalid):
        model.connection.call(*adding(object()), key="k")
    model.connection.call(*adding(1), key="k")
    assert numbers(model["in"]) == [1]


def test_a_batch_is_one_transaction_whose_steps_see_each_other(model):
    lane = {
        "id": "move",
        "kind": "pass",
        "presets": {"input": {"placeId": "in"}},
        "postsets": {"out": {"placeId": "out"}},
    }
    calls = [
        ("lane.deploy", {"inscription": lane}),
        ("lane.start", {"lane": "move"}),
        adding(1, 2),
        ("place.delete", {"place": "in", "arcql": "$.n == 1"}),
    ]
    for _ in range(2):
        assert model.connection.call("batch", {"calls": calls}, key="k")[-1] == 1
    model.settle(30)
    assert numbers(model["out"]) == [2]


@pytest.mark.parametrize(
    "step", [adding(2, place="nowhere"), ("lane.fire", {"lane": "x"}), ("batch", {"calls": []})]
)
def test_a_batch_with_a_refused_step_changes_nothing(model, step):
    model.add_place("in")
    with pytest.raises(wb.WorkbenchError):
        model.connection.call("batch", {"calls": [adding(1), step]})
    assert model["in"].count() == 0


def test_each_step_of_a_batch_needs_its_own_right(model):
    model.add_place("in")
    writer = model.acting_as(wb.Principal("user:a", {"write"})).connection
    writer.call("batch", {"calls": [adding(1)]})
    with pytest.raises(wb.Refused, match="'admin' right"):
        writer.call("batch", {"calls": [adding(2), ("model.pause", {})]})
    assert numbers(model["in"]) == [1]


def test_following_in_pages_gives_every_event_once_and_in_order(model):
    cursor, seen = model.connection.follow()["cursor"], []
    writer = threading.Thread(target=lambda: [put(model, "in", n, n) for n in range(10)])
    writer.start()
    while len(seen) < 21:
        page = model.connection.follow(cursor, timeout=30, limit=3)
        cursor, seen = page["cursor"], seen + [event["id"] for event in page["events"]]
    writer.join()
    assert seen == list(model.events().id)


@pytest.mark.parametrize("cursor", ["soon", "-1", "9" * 30])
def test_a_bad_cursor_is_refused(model, cursor):
    with pytest.raises(wb.Invalid, match="not a cursor"):
        model.connection.follow(cursor)


def test_an_unknown_operation_or_argument_names_the_nearest(model):
    with pytest.raises(wb.NotFound, match=r"place\.put"):
        model.connection.call("place.putt")
    with pytest.raises(wb.Invalid, match="arcql"):
        model.connection.call("place.count", {"place": "in", "arql": ""})
