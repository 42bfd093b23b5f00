"""Who is asking, and the one filter that limits what they see."""

import getpass
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from workbench.core.plan import Plan
from workbench.core.tokens import LANE_AUTHOR
from workbench.engine.state import LaneState, Wiring
from workbench.errors import Invalid, Refused, suggest

Right = Literal["read", "write", "control", "design", "work", "execute", "admin"]
EVERY_RIGHT: frozenset[Right] = frozenset(get_args(Right))


@dataclass(frozen=True)
class Principal:
    name: str
    """Recorded as the actor of every event that it causes."""
    rights: Collection[Right] = frozenset({"read"})
    reads: Collection[str] | None = None
    """The places that it may read; None for all."""
    writes: Collection[str] | None = None
    """The places that its rights let it change; by default, those that it may read."""

    def __post_init__(self) -> None:
        if not self.name or not self.name.isprintable() or self.name.startswith(LANE_AUTHOR):
            raise Invalid(f"{self.name!r} cannot name a principal. Use one such as 'user:ID'.")
        writes = self.reads if self.writes is None else self.writes
        for field, given in (("rights", self.rights), ("reads", self.reads), ("writes", writes)):
            # As a text, "inbox" would also let "box" in.
            names = [given] if isinstance(given, str) else given
            object.__setattr__(self, field, None if names is None else frozenset(names))
        for right in self.rights:
            if right not in EVERY_RIGHT:
                raise Invalid(f"There is no right {right!r}. {suggest(right, EVERY_RIGHT)}")

    def sees(self, place: str) -> bool:
        return self.reads is None or place in self.reads

    def sees_lane(self, lane: LaneState) -> bool:
        """A lane's fires show what it read and wrote, so all its places must be visible."""
        return self.reads is None or lane.wiring.places.issubset(self.reads)

    def sees_version(self, plan: Plan) -> bool:
        """An earlier version of a visible lane may have used places that are not."""
        return self.reads is None or Wiring.of(plan).places.issubset(self.reads)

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

    def require_wiring(self, wiring: Wiring) -> None:
        """Running a lane reads and changes its places on the caller's behalf."""
        self.require_places(wiring.reads.values(), writing=False)
        self.require_places((*wiring.consumes, *wiring.writes), writing=True)


def owner() -> Principal:
    """Whoever can open a model's store directly can do anything to it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return Principal(f"user:{user}", EVERY_RIGHT)
