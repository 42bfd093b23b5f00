"""The canvas's Python side, which needs no browser."""

import threading
import time

import pytest

import workbench as wb
from workbench.widgets import Canvas


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def counts(canvas):
    return {place["id"]: place["count"] for place in canvas.overview["places"]}


@pytest.fixture
def feeders():
    before = set(threading.enumerate())
    return lambda: [t for t in set(threading.enumerate()) - before if t.name == "workbench-canvas"]


def test_a_canvas_follows_only_its_net(model):
    mine, other = model.add_place("mine"), model.add_place("other")
    canvas = model.net("small", [mine]).canvas()

    other.put({"n": 1})
    mine.put([{"n": 1}, {"n": 2}])

    eventually(lambda: counts(canvas) == {"mine": 2})


def test_a_canvas_of_an_unknown_net_is_refused(model, feeders):
    with pytest.raises(wb.NotFound, match="nowhere"):
        Canvas(model.connection, "nowhere")
    assert feeders() == []


def test_many_canvases_share_a_thread_that_ends_with_the_last(model, feeders):
    canvases = [Canvas(model.connection) for _ in range(20)]
    model.add_place("inbox").put({"n": 1})

    eventually(lambda: all(counts(canvas) == {"inbox": 1} for canvas in canvases))
    assert len(feeders()) == 1
    for canvas in canvases:
        canvas.close()
    eventually(lambda: not feeders())


def test_a_canvas_rests_without_views_and_wakes_when_displayed(model, feeders):
    canvas = model.canvas()
    canvas.set_state({"_view_count": 1})
    canvas.set_state({"_view_count": 0})
    eventually(lambda: not feeders())

    model.add_place("inbox").put({"n": 1})
    model._repr_mimebundle_()

    eventually(lambda: counts(canvas) == {"inbox": 1})


def test_closing_the_model_ends_the_thread_and_says_so(model, feeders):
    canvas = model.canvas()

    model.close()

    eventually(lambda: not feeders())
    assert "closed" in canvas.problem


def test_a_canvas_reports_a_failed_read_and_recovers(model):
    inbox = model.add_place("inbox")
    net = model.net("small", [inbox])
    canvas = net.canvas()

    net.remove()
    eventually(lambda: "small" in canvas.problem)
    net.add(inbox)

    eventually(lambda: canvas.problem == "")
