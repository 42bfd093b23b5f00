"""The wall clock jumps, as after a correction or a laptop's sleep."""

import threading
import time

import pytest

from tests.faults.processes import until

DAY = 86_400


@pytest.fixture
def jump(monkeypatch):
    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])

    def move(seconds):
        offset[0] += seconds

    return move


def test_the_ticks_that_a_jump_forward_misses_collapse_into_one(jump, model):
    model.lane("hourly", map={}, writes="out", schedule="1h").start()
    jump(30 * DAY + 60)
    until(model["out"].count)
    model.settle()

    assert model["out"].count() == 1
    assert model.schedules()["next"][0].timestamp() > time.time()


@pytest.mark.parametrize("schedule", ["100ms", "* * * * * *"])
def test_a_schedule_goes_on_after_the_clock_is_set_far_back(jump, model, schedule):
    model.lane("beat", map={}, writes="out", schedule=schedule).start()
    until(model["out"].count)
    jump(-365 * DAY)
    before = model["out"].count()

    until(lambda: model["out"].count() >= before + 2)


def test_a_small_step_back_does_not_repeat_a_cron_tick(jump, model):
    jump(DAY - time.time() % DAY - 600)
    model.lane("nightly", map={}, writes="out", schedule="0 0 * * *").start()
    jump(660)
    until(model["out"].count)
    for step in (-600, 600):
        jump(step)
        time.sleep(1.2)  # long enough for the runner to notice
        model.settle()

    assert model["out"].count() == 1


@pytest.mark.parametrize("seconds", [DAY, -DAY])
def test_a_jump_does_not_end_a_claim(jump, model, seconds):
    calls, finish = [], threading.Event()

    @model.lane(reads="in", writes="out", timeout_ms=60_000)
    def slow(token):
        calls.append(token)
        finish.wait()
        return token

    model["in"].put({"n": 1})
    until(lambda: calls)
    jump(seconds)
    time.sleep(0.6)
    finish.set()
    model.settle()

    assert len(calls) == model["out"].count() == 1


def test_a_retry_is_not_put_off_by_a_jump_back(jump, model):
    calls = []

    @model.lane(reads="in", writes="out", retry={"backoffMs": 1000})
    def flaky(token):
        calls.append(token)
        return {"n": 1 / (len(calls) - 1)}

    model["in"].put({"n": 1})
    until(lambda: not model.events(types="attempt.ended").empty)
    jump(-DAY)

    until(model["out"].count)
