"""The frames of history, lineage, and replay."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import workbench as wb
from tests.contract.stage import mock, numbers, put, settle

TIME = "datetime64[us, UTC]"


@pytest.fixture
def worked(model):
    mock(model, lambda prompt: {"size": len(prompt)})
    model.lane("invert", reads="in", map={"n": "${12 / input.data.n}"}, writes="mid")
    model.lane("ask", reads="mid", llm="Size up ${input.data.n}", writes="out")
    model.lane("nightly", reads="aside", schedule="0 0 29 2 *")
    put(model, "in", 1, 0, 2)
    model.start()
    settle(model)
    return model


def test_fires_has_a_row_for_each_fire_with_its_usage(worked):
    fires = worked.fires()
    assert fires.groupby(["lane", "status"]).size().to_dict() == {
        ("ask", "succeeded"): 2,
        ("invert", "parked"): 1,
        ("invert", "succeeded"): 2,
    }
    assert list(fires.input_tokens > 0) == list(fires.lane == "ask")
    assert list(fires.error.notna()) == list(fires.status == "parked")
    typed = {"version": "int64", "started": TIME, "duration": "float64", "cost_usd": "float64"}
    assert {name: str(fires[name].dtype) for name in typed} == typed


def frames_of(model):
    frames = ("events", "fires", "usage", "schedules", "in_flight", "places", "lanes", "readiness")
    return {name: getattr(model, name)() for name in frames}


def test_an_empty_frame_has_the_columns_of_a_full_one(worked):
    with wb.open() as blank:
        empty = {name: list(frame) for name, frame in frames_of(blank).items()}
    assert empty == {name: list(frame) for name, frame in frames_of(worked).items()}


def test_no_events_or_fires_still_have_their_dtypes(worked):
    for frame in (worked.events, worked.fires):
        pd.testing.assert_series_equal(frame(lane="nightly", until=1).dtypes, frame().dtypes)


def test_frames_filter_by_lane_place_type_and_time(worked):
    assert set(worked.events(lane="ask").lane) == {"ask"}
    assert list(worked.fires(place="out").lane) == ["ask"] * 2
    assert len(worked.fires(place="mid")) == 4
    assert len(worked.events(types="token.added")) == 3
    assert len(worked.fires(since="1h")) == len(worked.fires(since=timedelta(hours=1))) == 5
    assert worked.fires(until="1h").empty
    assert worked.fires(since=datetime.now(UTC) + timedelta(hours=1)).empty
    with pytest.raises(wb.Invalid, match="not a time"):
        worked.events(since="lately")


def test_a_filter_on_a_misspelt_lane_or_place_names_the_nearest(worked):
    with pytest.raises(wb.NotFound, match="Did you mean 'invert'"):
        worked.fires(lane="invret")
    with pytest.raises(wb.NotFound, match="Did you mean 'aside'"):
        worked.events(place="asdie")


def test_a_removed_lane_keeps_its_history(worked):
    worked["ask"].remove()
    assert len(worked.fires(lane="ask")) == worked.usage().set_index("lane").fires["ask"] == 2


def test_usage_ranks_the_lanes_and_sets_scheduled_work_apart(worked):
    usage = worked.usage()
    assert usage[["lane", "trigger", "fires", "failures"]].values.tolist() == [
        ["ask", "on demand", 2, 0],
        ["invert", "on demand", 3, 1],
        ["nightly", "scheduled", 0, 0],
    ]
    assert usage.output_tokens.sum() == worked.fires().output_tokens.sum() > 0


def test_schedules_gives_the_next_tick_as_a_time(worked):
    schedules = worked.schedules()
    assert (str(schedules.next.dtype), str(schedules["last"].dtype)) == (TIME, TIME)
    assert (schedules.next[0].month, schedules.next[0].day) == (2, 29)


def test_lineage_leads_back_through_joins_and_updates(model):
    model.lane("join", reads={"a": "left", "b": "right"}, writes="out")
    [left], [right, _] = put(model, "left", 1), put(model, "right", 2, 3)
    model["left"].update(left, n=5)
    [output] = model["join"].fire().outputs
    lineage = model.lineage(output["id"])
    assert lineage[["token", "version", "event"]].values.tolist() == [
        [left, 1, "token.added"],
        [right, 1, "token.added"],
        [left, 2, "token.updated"],
        [output["id"], 1, "fire.succeeded"],
    ]
    assert (lineage.parents.iloc[-1], lineage.lane.iloc[-1]) == ([left, right], "join")
    assert list(model.lineage(left).data) == [{"n": 1}, {"n": 5}]


def test_lineage_takes_an_id_straight_from_a_frame(worked):
    assert list(worked.lineage(worked.fires(lane="ask").token[0]).place) == ["in", "mid"]


@pytest.mark.parametrize("token", [0, 999_999, 10**30])
def test_the_lineage_of_an_unknown_token_is_refused(worked, token):
    with pytest.raises((wb.NotFound, wb.Invalid), match="token"):
        worked.lineage(token)


def test_history_is_kept_and_replays_after_the_model_is_reopened(worked, address):
    events = worked.events()
    worked.close()
    with wb.open(**address) as reopened:
        pd.testing.assert_frame_equal(reopened.events(), events)
        assert reopened.verify() == {"events": len(events), "tokens": 3}
        assert numbers(reopened["in"]) == [0]


@pytest.mark.parametrize("damage", ["DELETE FROM tokens", "DELETE FROM events WHERE id = 2"])
def test_verify_raises_when_the_model_and_its_history_differ(tmp_path, damage):
    with wb.open(tmp_path / "model.db") as model:
        put(model, "in", 1, 2)
        with closing(sqlite3.connect(tmp_path / "model.db")) as database, database:
            database.execute(damage)
        with pytest.raises(wb.WorkbenchError, match="does not match its history"):
            model.verify()
