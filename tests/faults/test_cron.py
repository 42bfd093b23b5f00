"""Cron, against an oracle that only ever reads the wall clock, one minute after another."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import workbench as wb
from workbench.core.schedule import Schedule

DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MINUTE = timedelta(minutes=1)
CHANGES = [
    ("Europe/Helsinki", "2027-03-28"),
    ("Europe/Helsinki", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Santiago", "2027-04-04"),  # at midnight
    ("America/Santiago", "2027-09-05"),
]
CRONS = [
    *("* * * * *", "*/15 * * * *", "0 * * * *", "45 * * * *", "0 */2 * * *", "*/20 1-3 * * *"),
    *("* 3 * * *", "0 0 * * *", "30 23 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *"),
    *("30 3 * * *", "0,30 2-4 * * *", "0 4 * * *", "30 3 * * 0", "30 3 * * 7", "30 3 * * SUN"),
    *("*/30 9 * * sun", "0 12 * * 6-7", "0 12 3,28 * MON"),
]


def allowed(field, low, high):
    values = set()
    for term in field.upper().split(","):
        span, _, step = term.partition("/")
        ends = [low, high] if span == "*" else span.split("-")
        ends = [DAYS.index(end) if end in DAYS else int(end) for end in ends]
        values.update(range(ends[0], ends[-1] + 1, int(step or 1)))
    return values


def oracle(cron, zone, start, end):
    """A time of day ticks once, when the clock first reaches it. Wildcards follow the clock."""
    second, minute, hour, day, _, weekday = ["0", *cron.split()][-6:]
    minutes, hours, days = allowed(minute, 0, 59), allowed(hour, 0, 23), allowed(day, 1, 31)
    weekdays = {number % 7 for number in allowed(weekday, 0, 7)}
    days_match = all if "*" in (day[0], weekday[0]) else any

    def matches(wall):
        today = days_match([wall.day in days, wall.isoweekday() % 7 in weekdays])
        return today and wall.hour in hours and wall.minute in minutes

    ticks, reached = set(), None
    for moment in range(start, end, 60):
        wall = datetime.fromtimestamp(moment, zone).replace(tzinfo=None)
        reached = reached or wall - MINUTE
        follows_clock = "*" in (minute[0], hour[0])
        if matches(wall) and (follows_clock or wall > reached):
            ticks.update(moment + offset for offset in allowed(second, 0, 59))
        while reached < wall:
            reached += MINUTE
            if reached < wall and not follows_clock and matches(reached):
                ticks.add(moment)
    return sorted(ticks)


def random_cron(rng):
    minute = rng.choice(["*/7", "*/30", str(rng.randrange(60)), f"{rng.randrange(30)}-59/13"])
    hour = rng.choice(["*", "*/3", str(rng.randrange(5)), f"0-{rng.randrange(1, 5)}", "2,23"])
    weekday = rng.choice(["*", "*", "0", "7", "SUN", "SAT,SUN", "MON-FRI"])
    return f"{rng.choice(['', '0 ', '20 ', '*/30 '])}{minute} {hour} * * {weekday}"


@pytest.mark.parametrize(("timezone", "day"), CHANGES)
def test_cron_ticks_when_the_oracle_does_across_a_clock_change(timezone, day, rng, size):
    middle = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())
    start, end = middle - 2 * 86_400, middle + 2 * 86_400
    offsets = {datetime.fromtimestamp(at, ZoneInfo(timezone)).utcoffset() for at in (start, end)}
    assert len(offsets) == 2
    six_fields = [f"0 {cron}" for cron in CRONS[1:]]
    for cron in [*CRONS, *six_fields, *(random_cron(rng) for _ in range(size(10, 200)))]:
        schedule = Schedule(type="cron", cron=cron, timezone=timezone)
        expected = oracle(cron, ZoneInfo(timezone), start, end)
        assert expected, cron
        for before, tick in zip([start - 1, *expected], expected, strict=False):
            # From the last tick, and from a moment in between, as after an edit or a restart.
            for after in (before, rng.uniform(before, tick - 0.001)):
                assert schedule.next_tick(after) == tick, (cron, after)


@pytest.mark.parametrize("weekday", ["0", "7", "SUN", "sun"])
@pytest.mark.parametrize("seconds", ["", "0 "])
def test_a_lane_scheduled_for_sunday_is_next_due_on_a_sunday(model, seconds, weekday):
    cron, zone = f"{seconds}30 9 * * {weekday}", "Australia/Lord_Howe"
    model.lane("weekly", map={}, writes="out", schedule=cron, timezone=zone).start()

    assert f"{model.schedules()['next'][0].tz_convert(zone):%w %H:%M:%S}" == "0 09:30:00"


@pytest.mark.parametrize("weekend", ["SAT-SUN", "6-0", "6-7"])
def test_a_range_of_weekdays_can_end_on_sunday(weekend):
    schedule = Schedule(type="cron", cron=f"0 0 * * {weekend}")
    saturday = schedule.next_tick(0)

    assert (saturday, schedule.next_tick(saturday)) == (2 * 86_400, 3 * 86_400)


@pytest.mark.parametrize("cron", ["* * * *", "0 0 0 * * * *", "61 * * * *", "0 0 30 2 *", ""])
def test_a_cron_that_cannot_tick_is_refused(model, cron):
    with pytest.raises(wb.Invalid, match="five fields"):
        model.lane("never", map={}, writes="out", schedule=cron)
