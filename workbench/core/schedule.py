"""When a scheduled lane ticks."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import NonNegativeInt, PositiveInt, model_validator

from workbench.core.spec import Spec
from workbench.errors import suggest

_UP_TO_SUNDAY = re.compile(r"\b([1-6]|MON|TUE|WED|THU|FRI|SAT)-(?:SUN|0)\b(?=\S*$)")


class Schedule(Spec):
    type: Literal["cron", "interval"]
    cron: str | None = None
    timezone: str = "UTC"
    interval_ms: PositiveInt | None = None
    grace_ms: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _can_tick(self) -> "Schedule":
        if self.type == "interval":
            if self.interval_ms is None or self.cron is not None:
                raise ValueError("an interval schedule needs 'intervalMs', and no 'cron'.")
            return self
        if self.cron is None or self.interval_ms is not None:
            raise ValueError("a cron schedule needs 'cron', and no 'intervalMs'.")
        try:
            self.next_tick(0)
        except (ZoneInfoNotFoundError, ValueError, IsADirectoryError):
            hint = suggest(self.timezone, available_timezones())
            raise ValueError(f"unknown time zone {self.timezone!r}. {hint}") from None
        except CronSimError as error:
            raise ValueError(
                f"cron {self.cron!r} is not valid ({error}). Give "
                "five fields (minute hour day month weekday), or six with seconds first."
            ) from None
        return self

    def next_tick(self, after: float, previous: float | None = None) -> float:
        """The first tick later than `after`. An interval keeps the beat of its `previous` tick."""
        if self.interval_ms is not None:
            step = self.interval_ms / 1000
            beat = after if previous is None else previous
            return beat + ((after - beat) // step + 1) * step
        return _next_cron_tick(self.cron or "", ZoneInfo(self.timezone), after)

    def __str__(self) -> str:
        if self.interval_ms is not None:
            return f"every {self.interval_ms / 1000:g} s"
        return f"{self.cron} ({self.timezone})"


def _next_cron_tick(cron: str, zone: ZoneInfo, after: float) -> float:
    """CronSim lists wall times only: with a zone, it misses ticks around some clock changes."""
    cron = _UP_TO_SUNDAY.sub(r"\1-7", cron.strip().upper().replace("?", "*"))
    follows_clock = any(field.startswith("*") for field in cron.split()[-5:-3])
    moments_of = _each_showing if follows_clock else _first_reaching

    def first_after(start: datetime) -> float:
        for wall in CronSim(cron, start):
            for moment in moments_of(wall.replace(tzinfo=zone)):
                if moment > after:
                    return moment
        raise CronSimError("it never comes due")

    now = datetime.fromtimestamp(after // 1, zone)
    wall = now.replace(tzinfo=None, fold=0)
    # When the clock is about to go back, wall times that have passed will come again.
    setback = timedelta(seconds=now.replace(fold=1).timestamp() - now.timestamp())
    return min(map(first_after, {wall, wall - setback}))


def _each_showing(wall: datetime) -> Iterator[float]:
    """The moments at which the clock shows this time: none if skipped, two if repeated."""
    first, second = wall.timestamp(), wall.replace(fold=1).timestamp()
    if first <= second:
        yield from (first, second)


def _first_reaching(wall: datetime) -> Iterator[float]:
    """The one moment at which the clock first shows this time, or jumps past it."""
    while (moment := next(_each_showing(wall), None)) is None:
        wall = wall.replace(second=0) + timedelta(minutes=1)
    yield moment
