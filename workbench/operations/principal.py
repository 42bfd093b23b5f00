"""Who is asking, and the one filter that limits what they see."""

import getpass
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from workbench.engine.state import LaneState
from workbench.errors import Refused

Right = Literal["read", "write", "control", "design", "work", "admin"]
EVERY_RIGHT: frozenset[Right] = frozenset(get_args(Right))


@dataclass(frozen=True)
class Principal:
    name: str
    """Recorded as the actor of every event that it causes."""
    rights: frozenset[Right] = frozenset({"read"})
    reads: frozenset[str] | None = None
    """The places that it may read; None for all."""
    writes: frozenset[str] | None = None

    def sees(self, place: str) -> bool:
        return self.reads is None or place in self.reads

    def sees_lane(self, lane: LaneState) -> bool:
        """A lane's fires show what it read and wrote, so all its places must be visible."""
        return self.reads is None or lane.wiring.places <= self.reads

    def require(self, right: Right, operation: str) -> None:
        if right not in self.rights:
            raise Refused(
                f"{self.name} lacks the {right!r} right that {operation} needs. Ask the model's "
                "owner.",
                right=right,
            )

    def require_places(self, places: Iterable[str], *, writing: bool) -> None:
        allowed = self.writes if writing else self.reads
        for place in places if allowed is not None else ():
            if place not in (allowed or ()):
                verb = "write to" if writing else "read"
                raise Refused(f"{self.name} may not {verb} {place!r}. Ask the model's owner.")


def owner() -> Principal:
    """Whoever can open a model's store directly can do anything to it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return Principal(f"user:{user}", EVERY_RIGHT)
