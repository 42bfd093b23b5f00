"""One session's copy of the places, lanes and settings, kept current by commit count."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from workbench.core.plan import Kinds, Plan
from workbench.core.values import decode
from workbench.engine.state import LaneState, PlaceState
from workbench.store import statements
from workbench.store.session import Session

_decode_place = msgspec.json.Decoder(PlaceState).decode
_decode_lane = msgspec.json.Decoder(LaneState).decode


REMEMBERED_COMMITS = 32


class Changes(NamedTuple):
    """The states that differ at commit number `tick`. Nobody changes them afterwards."""

    tick: int
    places: list[PlaceState]
    lanes: list[LaneState]
    settings: dict[str, Any]


class Plans:
    """Compiled inscriptions, shared by a process's sessions. A committed version never changes."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds = kinds
        self.compiled: dict[tuple[str, int], Plan] = {}
        self.recent: dict[int, Changes] = {}
        """What followed each of the writer's last commits, so that readers need not ask."""

    def get(self, session: Session, lane: str, version: int) -> Plan:
        plan = self.compiled.get((lane, version))
        if plan is None:
            [document] = session.column(
                statements.read_inscription, of_lane=lane, of_version=version
            )
            plan = self.compiled[lane, version] = Plan(decode(document), version, self.kinds)
        return plan


class Arcs:
    """Which lanes touch each place."""

    def __init__(self, lanes: Iterable[LaneState]) -> None:
        self.readers: dict[str, list[str]] = defaultdict(list)
        self.consumers: dict[str, list[str]] = defaultdict(list)
        self.writers: dict[str, list[str]] = defaultdict(list)
        self.limited: dict[str, list[str]] = defaultdict(list)
        self.on_removal: set[str] = set()
        for lane in lanes:
            wiring = lane.wiring
            for place in wiring.writes:
                self.writers[place].append(lane.id)
            if lane.removed or wiring.kind == "link":
                continue
            for place in {*wiring.reads.values(), *lane.awaits}:
                self.readers[place].append(lane.id)
            for place in wiring.consumes:
                self.consumers[place].append(lane.id)
            for place in wiring.limits:
                self.limited[place].append(lane.id)
            self.on_removal.update(wiring.reads[alias] for alias in wiring.on_removal)


class Catalog:
    def __init__(self, plans: Plans, *, writes: bool = False) -> None:
        self.plans, self._writes = plans, writes
        self.tick = 0
        self.places: dict[str, PlaceState] = {}
        self.lanes: dict[str, LaneState] = {}
        self.settings: dict[str, Any] = {}
        self.alarms: dict[str, float] = {}
        self.busy: set[str] = set()
        """The lanes with fires in flight."""
        self.stirring: set[str] = set()
        """The lanes that have ever fired, or need no token to."""
        self.stocked: set[str] = set()
        """The places that hold a token."""
        self._arcs: Arcs | None = None

    @property
    def arcs(self) -> Arcs:
        if self._arcs is None:
            self._arcs = Arcs(self.lanes.values())
        return self._arcs

    def refresh(self, session: Session, tick: int) -> set[str]:
        """Take in what others have committed. Gives the lanes that it may concern."""
        while not self._writes and (told := self.plans.recent.get(self.tick)) and told.tick <= tick:
            self.update(told)
        if tick == self.tick:
            return set()
        known = self.tick if tick > self.tick else 0
        places = [_decode_place(s) for _, s in session.rows(statements.changed_places, tick=known)]
        lanes = [_decode_lane(s) for _, s in session.rows(statements.changed_lanes, tick=known)]
        settings = session.rows(statements.changed_settings, tick=known)
        self.update(Changes(tick, places, lanes, {name: decode(text) for name, text in settings}))
        if not self._writes:
            return set()
        if settings:
            return set(self.lanes)
        arcs, woken = self.arcs, {lane.id for lane in lanes}
        for place in {place.id for place in places}:
            woken.update(arcs.readers.get(place, ()), arcs.limited.get(place, ()))
        for lane in lanes:
            for place in lane.wiring.writes:
                woken.update(arcs.limited.get(place, ()))
        return woken

    def update(self, changes: Changes) -> None:
        tick, places, lanes, settings = changes
        if self._writes:
            recent = self.plans.recent
            if tick < self.tick:  # the database has gone back to an earlier state
                recent.clear()
            else:
                recent[self.tick] = changes
            if len(recent) > REMEMBERED_COMMITS:
                del recent[next(iter(recent))]
        if settings:
            self.settings = self.settings | settings  # other threads read it
        for place in places:
            self.places[place.id] = place
            if place.count:
                self.stocked.add(place.id)
            else:
                self.stocked.discard(place.id)
        for lane in lanes:
            old = self.lanes.get(lane.id)
            if not (
                old
                and old.version == lane.version
                and old.removed == lane.removed
                and old.awaits.keys() == lane.awaits.keys()
            ):
                self._arcs = None
            self.lanes[lane.id] = lane
            if alarm := lane.alarm:
                self.alarms[lane.id] = alarm
            else:
                self.alarms.pop(lane.id, None)
            if lane.working or lane.waiting:
                self.busy.add(lane.id)
            else:
                self.busy.discard(lane.id)
            if lane.turn or lane.working or not lane.wiring.needs:
                self.stirring.add(lane.id)
        self.tick = tick
