"""The fold of the events, with all else that it takes to run the model on from there."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from workbench.core import events
from workbench.core.events import Event, Replay
from workbench.core.outcome import Usage
from workbench.core.values import shorten
from workbench.engine.state import PARKED, PARKED_UNKNOWN, PARKED_UNROUTED, SEEN
from workbench.engine.transaction import Transaction

Mark = tuple[str, int]
"""Its kind, and the event that parked the token."""


def spent_by(details: dict[str, Any]) -> Usage | None:
    """What an event itself paid. A fire's usage also has what earlier events paid for it."""
    usage = details.get("spent", details.get("usage"))
    return msgspec.convert(usage, Usage) if usage else None


class Record(Struct, omit_defaults=True):
    """What one version of a lane has done."""

    fires: int = 0
    failures: int = 0
    seconds: float = 0
    usage: Usage = Usage()
    recent: int = 0
    last_error: str = ""
    last_tick: float = 0


class Recollection(Replay):
    def __init__(self, tx: Transaction) -> None:
        super().__init__()
        self._tx = tx
        self.records: dict[tuple[str, int], Record] = defaultdict(Record)
        self.marks: dict[int, dict[str, Mark]] = {}
        """For a live token version, what each lane remembers about it."""
        self.deployed: dict[str, int] = {}
        """The last version of every lane, removed or not."""
        self.all_places: set[str] = set()

    def apply(self, event: Event) -> None:
        super().apply(event)
        if event.type == events.TOKEN_ADDED:
            return
        details = event.details()
        if self.marks and event.inputs:
            self._unmark_gone(event, details)
        if event.type in events.FIRES:
            self._fired(event, details)
        elif event.type == events.LANE_DEPLOYED:
            self.deployed[event.lane] = event.version
        elif event.type == events.PLACE_ADDED:
            self.all_places.add(event.place)
        elif event.type in (events.LANE_FREED, events.LANE_REMOVED):
            everything = event.type == events.LANE_REMOVED
            for seq in self.marks if everything else details["freed"]:
                self.marks.get(seq, {}).pop(event.lane, None)
        if details and event.lane and (spent := spent_by(details)):
            self.records[event.lane, event.version].usage += spent

    def _unmark_gone(self, event: Event, details: dict[str, Any]) -> None:
        for seq in event.read(but=details.get("kept", ())):
            marks = self.marks.pop(seq, {})
            if held := details.get("still_parked"):
                self.marks[event.output] = {lane: marks[lane] for lane in held}

    def _fired(self, event: Event, details: dict[str, Any]) -> None:
        record, failed = self.records[event.lane, event.version], False
        record.fires += 1
        record.seconds += event.duration
        if details:
            record.last_tick = details.get("tick", record.last_tick)
            if failed := event.type != events.FIRE_SUCCEEDED:
                record.failures += 1
                record.last_error = shorten(details["error"], 300)
            self._mark(event, details)
        record.recent = (record.recent << 1 | failed) & 0xFF

    def _mark(self, event: Event, details: dict[str, Any]) -> None:
        plan = self._tx.plan(event.lane, event.version)
        if event.type == events.FIRE_PARKED:
            kind = PARKED_UNROUTED if event.result else PARKED
            mark = (PARKED_UNKNOWN if details.get("outcome") == "unknown" else kind, event.id)
            seqs = details["parked"]
        elif plan.presets.progress == "watch" and event.lane in self.lanes:
            context = [alias for alias, step in plan.presets.steps.items() if not step.takes]
            mark, seqs = (SEEN, 0), [seq for seq in event.read(but=context) if seq in self.live]
        else:
            return
        for seq in seqs:
            self.marks.setdefault(seq, {})[event.lane] = mark

    def parking_events(self) -> set[int]:
        return {event for marks in self.marks.values() for _, event in marks.values() if event}

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {
            "records": [[*key, record] for key, record in self.records.items()],
            "marks": [[seq, marks] for seq, marks in self.marks.items() if marks],
            "deployed": self.deployed,
            "all_places": sorted(self.all_places),
        }

    def _restore(self, snapshot: dict[str, Any]) -> None:
        super()._restore(snapshot)
        for lane, version, record in snapshot["records"]:
            self.records[lane, version] = msgspec.convert(record, Record)
        self.marks = dict(msgspec.convert(snapshot["marks"], list[tuple[int, dict[str, Mark]]]))
        self.deployed, self.all_places = snapshot["deployed"], set(snapshot["all_places"])
