"""What `explore` gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NoReturn

from workbench.analysis.finding import listed
from workbench.errors import Refused, counted

_STEPS_SHOWN = 20
_STOPS = {"limit": "its limit", "memory": "the end of its memory", "time": "its timeout"}


class Unknown(str):
    """Equal to "unknown". As a truth or a list it would pass for an answer, so it raises."""

    def _refuse(self, *_: object) -> NoReturn:
        raise Refused(
            "The answer is unknown, as the exploration was cut short. Test .complete first, or "
            'compare with "unknown".'
        )

    __bool__ = __iter__ = __contains__ = _refuse

    def __len__(self) -> int:
        self._refuse()


UNKNOWN = Unknown("unknown")


@dataclass(frozen=True, repr=False)
class Deadlock:
    sequence: list[str]
    """The lanes to fire, in order, to get there. No sequence is shorter."""
    routes: list[str]
    """The route that each of those fires takes."""
    marking: dict[str, int]
    stuck: list[str]
    """The places with tokens that some lane consumes from: none, if the work is simply done."""

    def __repr__(self) -> str:
        fires = zip(self.sequence, self.routes, strict=True)
        names = (lane if route == "success" else f"{lane} ({route})" for lane, route in fires)
        runs = [(name, sum(1 for _ in run)) for name, run in groupby(names)]
        steps = [name if times == 1 else f"{name} {times:,} times" for name, times in runs]
        if len(steps) > _STEPS_SHOWN:
            steps[_STEPS_SHOWN:] = [f"… ({len(self.sequence):,} fires in all)"]
        when = f"After {' → '.join(steps)}," if steps else "From the start,"
        if self.stuck:
            return f"{when} tokens are stuck in {listed(self.stuck)}."
        return f"{when} no token waits for a lane: the work is done."


@dataclass(frozen=True, repr=False)
class Exploration:
    complete: bool
    """Whether every reachable marking was visited."""
    states: int | Unknown
    deadlock: bool | Unknown
    """Whether a marking can be reached in which no lane can fire."""
    dead_lanes: list[str] | Unknown
    bound: int | Unknown
    """The most tokens in any one place."""
    bounds: dict[str, int] | Unknown
    deadlocks: list[Deadlock]
    """The nearest few, those with stuck tokens first."""
    stopped_by: str | None
    so_far: dict[str, Any]
    """What was seen: states, deadlocks, bound and unfired_lanes."""
    notes: list[str]

    @classmethod
    def of(cls, reply: dict[str, Any]) -> "Exploration":
        answers: dict[str, Any] = {n: UNKNOWN if v == UNKNOWN else v for n, v in reply.items()}
        answers["deadlocks"] = [Deadlock(**end) for end in reply["deadlocks"]]
        return cls(**answers)

    @property
    def sequence(self) -> list[str] | None:
        """The lanes to fire to reach a deadlock, if one was found."""
        return self.deadlocks[0].sequence if self.deadlocks else None

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), *self.notes])

    def _lines(self) -> Iterator[str]:
        seen, dead = self.so_far, self.dead_lanes
        at_least = "" if self.complete else "unknown, at least "
        yield f"States: {at_least}{seen['states']:,}"
        if self.deadlocks:
            yield f"Deadlock: yes. {self.deadlocks[0]!r}"
        else:
            yield f"Deadlock: {'no' if self.deadlock is False else 'unknown'}"
        if isinstance(dead, Unknown):
            yield f"Dead lanes: unknown. Not seen to fire: {listed(seen['unfired_lanes'])}"
        else:
            yield f"Dead lanes: {listed(dead) or 'none'}"
        yield f"Bound: {at_least}{counted(seen['bound'], 'token')} in a place"
        if self.stopped_by:
            more = "" if self.stopped_by == "memory" else "raise that, or "
            yield (
                f"The search stopped at {_STOPS[self.stopped_by]}. To learn more, {more}start "
                "from fewer tokens: explore(tokens={PLACE: 2})."
            )
