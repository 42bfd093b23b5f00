"""Who is asking, and the one filter that limits what they see."""

import getpass
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, get_args

from workbench.core.plan import Plan
from workbench.core.tokens import LANE_AUTHOR
from workbench.engine.state import LaneState, Wiring
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused, suggest

Right = Literal["read", "write", "act", "control", "design", "work", "execute", "admin"]
EVERY_RIGHT: frozenset[Right] = frozenset(get_args(Right))
ACCESS = "access"
"""The setting that lists the readers and writers of places."""
APP = "app:"
"""With its name, the setting that holds an application and the places that its users reach."""
_PROGRAMS = (LANE_AUTHOR, "agent:", "mcp:", "webhook:", "executor:")


class _AllBut(Collection[str]):
    """Holds the places that do not exist yet too, so that its owner may create them."""

    def __init__(self, existing: Iterable[str], barred: set[str]) -> None:
        self._existing, self._barred = existing, barred

    def __contains__(self, place: object) -> bool:
        return place not in self._barred

    def __iter__(self) -> Iterator[str]:
        return (place for place in self._existing if place in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True


@dataclass(frozen=True)
class Principal:
    name: str
    """Recorded as the actor of every event that it causes."""
    rights: Collection[Right] = frozenset({"read"})
    reads: Collection[str] | None = None
    """The places that it may read; None for all."""
    writes: Collection[str] | None = None
    """The places that its rights let it change; by default, those that it may read."""
    acts_for: tuple[str, ...] = ()
    """Others whom a place's own lists must name too: the agents that made this one."""
    descent: tuple[str, str] = ("", "")
    """The visits and the correlation id that the tokens it puts inherit from its fire."""
    serves: str = ""
    """For a persona, whoever asked. It collects only the tasks that it delegated for them."""
    bounds: Callable[..., Any] | None = None
    """Runs its operations, given the operation, context and arguments, and may refuse them."""
    apps: Collection[str] | None = None
    """Limits it to these applications and their places. With "act" it can do their actions."""

    def __post_init__(self) -> None:
        if not self.name or not self.name.isprintable() or self.name.startswith(LANE_AUTHOR):
            raise Invalid(f"{self.name!r} cannot name a principal. Use one such as 'user:ID'.")
        writes = self.reads if self.writes is None else self.writes
        limits = {"rights": self.rights, "reads": self.reads, "writes": writes, "apps": self.apps}
        for field, given in limits.items():
            # As a text, "inbox" would also let "box" in.
            names = [given] if isinstance(given, str) else given
            as_given = names is None or isinstance(names, _AllBut)
            object.__setattr__(self, field, names if as_given else frozenset(names or ()))
        for right in self.rights:
            if right not in EVERY_RIGHT:
                raise Invalid(f"There is no right {right!r}. {suggest(right, EVERY_RIGHT)}")

    def within(self, tx: Transaction) -> "Principal":
        """Less the places outside its applications, and those whose own lists leave it out."""
        if self.apps is None:
            return self._where_listed(tx)
        apps = [app for name in self.apps if (app := tx.setting(APP + name))]

        def used(how: str, allowed: Collection[str] | None) -> set[str]:
            return {
                place for app in apps for place in app[how] if allowed is None or place in allowed
            }

        reads, writes = used("reads", self.reads), used("writes", self.writes)
        return replace(self, reads=reads, writes=writes)._where_listed(tx)

    def _where_listed(self, tx: Transaction) -> "Principal":
        if not (access := tx.setting(ACCESS)):
            return self
        spellings = [{name, name.removeprefix("client:")} for name in (self.name, *self.acts_for)]

        def narrowed(allowed: Collection[str] | None, role: str) -> Collection[str] | None:
            barred = {
                place
                for place, lists in access.items()
                if lists[role] is not None
                if any(names.isdisjoint(lists[role]) for names in spellings)
            }
            if allowed is None:
                return _AllBut(tx.catalog.places, barred) if barred else None
            return set(allowed) - barred

        reads, writes = narrowed(self.reads, "readers"), narrowed(self.writes, "writers")
        if reads is not None and writes is None:
            writes = _AllBut(tx.catalog.places, set())
        return replace(self, reads=reads, writes=writes)

    def sees(self, place: str) -> bool:
        return self.reads is None or place in self.reads

    def sees_lane(self, lane: LaneState) -> bool:
        """A lane's fires show what it read and wrote, so all its places must be visible."""
        return self.reads is None or all(map(self.sees, lane.wiring.places))

    def sees_version(self, plan: Plan) -> bool:
        """An earlier version of a visible lane may have used places that are not."""
        return self.reads is None or all(map(self.sees, Wiring.of(plan).places))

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
                raise Refused(
                    f"{self.name} may not {verb} {place!r}. Ask the model's owner.",
                    right="write" if writing else "read",
                )

    def require_wiring(self, wiring: Wiring) -> None:
        """Running a lane reads and changes its places on the caller's behalf."""
        self.require_places(wiring.reads.values(), writing=False)
        self.require_places((*wiring.consumes, *wiring.writes), writing=True)

    def require_lane(self, tx: Transaction, lane: LaneState) -> None:
        """Its wiring, and the places that its action reaches by itself, as a tool net's."""
        if self.reads is None and self.writes is None:
            return
        self.require_wiring(lane.wiring)
        if effect := tx.plan(lane.id, lane.version).effect:
            for writing in (False, True):
                self.require_places(effect.reaches(tx), writing=writing)


def is_person(actor: str) -> bool:
    """Whether an actor's word counts as a person's: in a decision, or in a correction."""
    return actor != "system" and not actor.startswith(_PROGRAMS)


@cache
def owner() -> Principal:
    """Whoever can open a model's store directly can do anything to it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return Principal(f"user:{user}", EVERY_RIGHT)
