"""When a scheduled lane ticks."""

from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import NonNegativeInt, PositiveInt, model_validator

from workbench.core.spec import Spec
from workbench.errors import suggest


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
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f"cron {self.cron!r} is not valid ({str(error) or 'it never comes due'}). Give "
                "five fields (minute hour day month weekday), or six with seconds first."
            ) from None
        return self

    def next_tick(self, after: float, previous: float | None = None) -> float:
        """The first tick later than `after`. An interval keeps the beat of its `previous` tick."""
        if self.interval_ms is not None:
            step = self.interval_ms / 1000
            beat = after if previous is None else previous
            return beat + ((after - beat) // step + 1) * step
        start = datetime.fromtimestamp(after, UTC).astimezone(ZoneInfo(self.timezone))
        ticks = CronSim((self.cron or "").replace("?", "*"), start)
        # In the repeated hour of a clock change, the next wall time can lie in the past.
        while (tick := next(ticks).timestamp()) <= after:
            pass
        return tick

    def __str__(self) -> str:
        if self.interval_ms is not None:
            return f"every {self.interval_ms / 1000:g} s"
        return f"{self.cron} ({self.timezone})"
