"""Schedules. Most tests set this machine's clock, which only SQLite goes by."""

import subprocess
import sys
import time
from datetime import datetime

import pandas as pd
import pytest

import workbench as wb
from tests.contract.stage import numbers, put, settle, until


class Clocked:
    def __init__(self, model, monkeypatch):
        self.model, self._monkeypatch = model, monkeypatch

    def at(self, moment):
        """Set the clock, and let the model act on it."""
        seconds = datetime.fromisoformat(moment).timestamp()
        self._monkeypatch.setattr(time, "time", lambda: seconds)
        self.model.add_place("in")  # any write makes the runner look at the clock
        self.model.add_place("in")
        settle(self.model)

    def lane(self, schedule="0 * * * *", **options):
        options = {"reads": "in", "writes": "out"} | options
        return self.model.lane("job", schedule=schedule, **options).start()

    @property
    def next(self):
        return self.model.schedules().next[0].isoformat()


@pytest.fixture
def clock(tmp_path, monkeypatch):
    with wb.open(tmp_path / "clocked.db") as model:
        clock = Clocked(model, monkeypatch)
        clock.at("2030-01-01 00:30Z")
        yield clock
        model.verify()


def test_each_tick_allows_one_fire_which_consumes_as_usual(clock):
    lane, model = clock.lane(), clock.model
    put(model, "in", 1, 2, 3)
    clock.at("2030-01-01 00:59:59Z")
    assert (lane.diagnose().reason, numbers(model["out"])) == ("schedule", [])
    clock.at("2030-01-01 01:00Z")
    assert (numbers(model["in"]), numbers(model["out"])) == ([2, 3], [1])
    clock.at("2030-01-01 02:00Z")
    assert numbers(model["out"]) == [1, 2]


def test_in_foreach_a_tick_allows_a_fire_for_each_token_that_matches_then(clock):
    clock.lane(mode="FOREACH", where="$.n < 10", writes="in", map={"n": "${input.data.n + 1}"})
    put(clock.model, "in", 1, 50, 3)
    clock.at("2030-01-01 01:00Z")
    assert sorted(numbers(clock.model["in"])) == [2, 4, 50]


def test_a_scheduled_watcher_reads_its_tokens_again_at_each_tick(clock):
    clock.lane(reads=None, watches="in", mode="FOREACH")
    put(clock.model, "in", 1, 2)
    clock.at("2030-01-01 01:00Z")
    clock.at("2030-01-01 02:00Z")
    assert (numbers(clock.model["in"]), numbers(clock.model["out"])) == ([1, 2], [1, 2, 1, 2])


def test_a_tick_that_binds_nothing_is_not_saved_up(clock):
    clock.lane()
    clock.at("2030-01-01 01:00Z")
    put(clock.model, "in", 1)
    clock.at("2030-01-01 01:30Z")
    assert numbers(clock.model["out"]) == []


def test_ticks_that_pass_while_the_llm_is_missing_are_missed_ticks(clock):
    clock.lane(llm="?", mode="SINGLE")
    put(clock.model, "in", 1, 2)
    clock.at("2030-01-01 01:00Z")
    clock.at("2030-01-01 02:00Z")
    clock.model.use_llm(wb.MockLLM(lambda request: "fine"))
    clock.at("2030-01-01 02:30Z")
    assert numbers(clock.model["out"]) == [1]


def test_missed_ticks_collapse_into_one_late_fire(clock):
    clock.lane()
    put(clock.model, "in", 1, 2, 3)
    clock.at("2030-01-01 09:30Z")
    assert (numbers(clock.model["out"]), clock.next) == ([1], "2030-01-01T10:00:00+00:00")


def test_a_tick_missed_by_more_than_its_grace_is_recorded_as_skipped(clock):
    clock.lane(grace_ms=60_000)
    put(clock.model, "in", 1, 2)
    clock.at("2030-01-01 01:30Z")
    assert numbers(clock.model["out"]) == []
    assert [d["late_ms"] for d in clock.model.events(types="tick.skipped").detail] == [1_800_000]
    clock.at("2030-01-01 05:00:30Z")
    assert numbers(clock.model["out"]) == [1]


def test_an_edit_rearms_the_schedule_at_once(clock):
    clock.lane("0 2 * * *")
    clock.lane("45 * * * *")
    assert clock.next == "2030-01-01T00:45:00+00:00"


def test_a_stopped_lane_misses_no_tick_as_it_has_none(clock):
    lane = clock.lane().stop()
    put(clock.model, "in", 1)
    assert pd.isna(clock.model.schedules().next[0])
    clock.at("2030-01-01 05:30Z")
    lane.start()
    settle(clock.model)
    assert numbers(clock.model["out"]) == []


def test_a_fire_by_hand_does_not_use_up_a_tick(clock):
    put(clock.model, "in", 1, 2)
    clock.lane().fire()
    clock.at("2030-01-01 01:00Z")
    assert list(clock.model.fires().scheduled) == [False, True]


def test_six_cron_fields_put_the_seconds_first(clock):
    clock.lane("15 40 * * * *")
    assert clock.next == "2030-01-01T00:40:15+00:00"


def test_an_interval_keeps_its_beat_after_a_late_fire(clock):
    clock.lane("10m")
    clock.at("2030-01-01 00:43Z")
    assert clock.next == "2030-01-01T00:50:00+00:00"


@pytest.mark.parametrize(
    ("start", "ticks"),
    [
        ("2030-03-30 00:00Z", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]),
        ("2030-10-26 00:00Z", ["10-26T00:30", "10-27T00:30", "10-28T01:30"]),
    ],
    ids=["the hour that is skipped", "the hour that repeats"],
)
def test_a_daily_cron_fires_once_a_day_across_a_clock_change(clock, start, ticks):
    clock.at(start)
    clock.lane("30 2 * * *", timezone="Europe/Berlin", reads=None)
    for tick in ticks:
        assert clock.next == f"2030-{tick}:00+00:00"
        clock.at(clock.next)
    assert clock.model["out"].count() == 3


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"schedule": "* * *"}, "five fields"),
        ({"schedule": "0 0 31 2 *"}, "not valid"),
        ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
    ],
)
def test_a_bad_schedule_is_refused_at_deploy(clock, options, said):
    with pytest.raises(wb.Invalid, match=said):
        clock.lane(**options)


def test_a_tick_fires_once_across_all_runners(model, address):
    code = f"import workbench as wb; m = wb.open(**{address!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        lane = model.lane("beat", schedule="20ms", map={}, writes="out").start()
        until(lambda: model["out"].count() >= 15)
        lane.stop()
        other.communicate(b"\n")
    ticks = [detail["tick"] for detail in model.events(types="fire.succeeded").detail]
    assert len({round((tick - ticks[0]) / 0.02) for tick in ticks}) == model["out"].count()
