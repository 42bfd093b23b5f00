"""Events, and the one fold that turns them into a model's state."""

from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from workbench.core.values import decode

FORMAT: Final = 1

BASELINE: Final = "model.baseline"
SETTING_CHANGED: Final = "setting.changed"
PLACE_ADDED: Final = "place.added"
PLACE_REMOVED: Final = "place.removed"
PLACE_LOADED: Final = "place.loaded"
TOKEN_ADDED: Final = "token.added"
TOKEN_UPDATED: Final = "token.updated"
TOKEN_DELETED: Final = "token.deleted"
TOKEN_EVICTED: Final = "token.evicted"
TOKEN_WITHDRAWN: Final = "token.withdrawn"
TOKEN_RESTORED: Final = "token.restored"
LANE_DEPLOYED: Final = "lane.deployed"
LANE_STARTED: Final = "lane.started"
LANE_STOPPED: Final = "lane.stopped"
LANE_REMOVED: Final = "lane.removed"
LANE_FREED: Final = "lane.freed"
LANE_CREDENTIALS: Final = "lane.credentials"
LANE_PREVIEWED: Final = "lane.previewed"
WEBHOOK_SECRET: Final = "webhook.secret"
PATH_AUDITED: Final = "free_path.audited"
PATH_STEPPED_BACK: Final = "free_path.stepped_back"
PATH_ACKNOWLEDGED: Final = "free_path.acknowledged"
TICK_SKIPPED: Final = "tick.skipped"
ATTEMPT_ENDED: Final = "attempt.ended"
AGENT_PROMPT: Final = "agent.prompt"
AGENT_TURN: Final = "agent.turn"
AGENT_EFFECT: Final = "agent.effect"
AGENT_TOOL: Final = "agent.tool"
FIRE_SUSPENDED: Final = "fire.suspended"
FIRE_SUCCEEDED: Final = "fire.succeeded"
FIRE_FAILED: Final = "fire.failed"
FIRE_PARKED: Final = "fire.parked"

FIRES: Final = (FIRE_SUCCEEDED, FIRE_FAILED, FIRE_PARKED)


class Event(NamedTuple):
    """A row of the log. It refers to token versions by `seq`; 0 and "" stand for nothing."""

    id: int
    at: float
    type: str
    actor: str
    lane: str
    version: int
    place: str
    token: int
    """The id of the token that it is about; for a fire, of its first input."""
    inputs: str
    """JSON: alias to a seq, or to a list of them. They leave their places, but for `kept`."""
    output: int
    """The first of `outputs` consecutive versions that enter their places."""
    outputs: int
    result: int
    """The version that holds what the action gave, before routing."""
    duration: float
    detail: str

    def details(self) -> dict[str, Any]:
        return decode(self.detail) if self.detail else {}

    def bound(self) -> dict[str, int | list[int]]:
        return decode(self.inputs) if self.inputs else {}

    def read(self, but: Iterable[str] = ()) -> Iterator[int]:
        """Every input version, less those of the aliases in `but`."""
        for alias, seqs in self.bound().items():
            if alias not in but:
                yield from seqs if isinstance(seqs, list) else (seqs,)

    def consumed(self) -> Iterator[int]:
        return self.read(but=self.details().get("kept", ()))

    def produced(self) -> range:
        return range(self.output, self.output + self.outputs)


class Mismatch(Exception):
    """The log contradicts itself."""


class Replay:
    """A model as its events describe it."""

    def __init__(self) -> None:
        self.places: set[str] = set()
        self.lanes: dict[str, dict[str, Any]] = {}
        self.settings: dict[str, Any] = {}
        self.live: set[int] = set()
        """The token versions that wait in places."""
        self.parked: dict[int, set[str]] = {}
        """For a live version, the lanes that have parked it."""

    def apply(self, event: Event) -> None:
        details = event.details()
        if event.inputs:
            for seq in event.read(but=details.get("kept", ())):
                if seq not in self.live:
                    raise Mismatch(f"event {event.id} removes token version {seq}, which is gone")
                self.live.remove(seq)
                self.parked.pop(seq, None)
        self.live.update(event.produced())
        if details:
            self._apply_parking(event, details)
        if event.type not in FIRES and event.type != TOKEN_ADDED:
            self._apply_structure(event, details)

    def _apply_parking(self, event: Event, details: dict[str, Any]) -> None:
        for seq in details.get("freed", ()):
            lanes = self.parked.get(seq, set())
            lanes.discard(event.lane)
            if not lanes:
                self.parked.pop(seq, None)
        for seq in details.get("parked", ()):
            self.parked.setdefault(seq, set()).add(event.lane)
        if held := details.get("still_parked"):
            self.parked[event.output] = set(held)

    def _apply_structure(self, event: Event, details: dict[str, Any]) -> None:
        if event.type == PLACE_ADDED:
            self.places.add(event.place)
        elif event.type == PLACE_REMOVED:
            self.places.discard(event.place)
        elif event.type == LANE_DEPLOYED:
            self.lanes.setdefault(event.lane, {"running": False})["version"] = event.version
        elif event.type in (LANE_STARTED, LANE_STOPPED):
            self.lanes[event.lane]["running"] = event.type == LANE_STARTED
        elif event.type == LANE_REMOVED:
            del self.lanes[event.lane]
        elif event.type == SETTING_CHANGED:
            self.settings[details["name"]] = details["value"]
            if details["value"] is None:
                del self.settings[details["name"]]
        elif event.type == BASELINE:
            self._restore(details["state"])

    def snapshot(self) -> dict[str, Any]:
        """The state as JSON: what a baseline holds in place of the events before it."""
        return {
            "places": sorted(self.places),
            "lanes": self.lanes,
            "settings": self.settings,
            "live": sorted(self.live),
            "parked": [[seq, sorted(lanes)] for seq, lanes in sorted(self.parked.items())],
        }

    def _restore(self, snapshot: dict[str, Any]) -> None:
        self.places, self.live = set(snapshot["places"]), set(snapshot["live"])
        self.lanes, self.settings = snapshot["lanes"], snapshot["settings"]
        self.parked = {seq: set(lanes) for seq, lanes in snapshot["parked"]}
