"""What a mock run takes from a model or a net file. The model is only read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from workbench.assembly import KINDS
from workbench.connection.protocol import Connection
from workbench.core.plan import Plan
from workbench.core.values import Data
from workbench.crystal.recorded import Replay
from workbench.formats import read_net

MAX_BACKLOG = 100


@dataclass
class Script:
    name: str
    plans: list[Plan]
    places: list[str]
    source: Connection | None = None
    read: dict[str, list[Plan]] = field(init=False, default_factory=dict)
    """The places that are read, each with its readers."""

    def __post_init__(self) -> None:
        self.plans = [plan for plan in self.plans if plan.kind != "link"]
        for plan in self.plans:
            for step in plan.presets.steps.values():
                self.read.setdefault(step.place, []).append(plan)

    @classmethod
    def of_file(cls, path: Path) -> "Script":
        net = read_net(path)
        plans = [Plan(inscription, 0, KINDS) for inscription in net.inscriptions]
        return cls(net.name or path.stem, plans, list(net.places))

    @classmethod
    def of_model(cls, source: Connection, net: str | None) -> "Script":
        overview = source.call("model.overview", {"net": net})
        versions = (source.call("lane.versions", {"lane": it["id"]}) for it in overview["lanes"])
        plans = [Plan(each[-1]["inscription"], 0, KINDS) for each in versions]
        return cls(overview["name"], plans, [place["id"] for place in overview["places"]], source)

    def recorded(self, lane: str) -> list[Replay]:
        rows = self.source.call("lane.recorded", {"lane": lane}) if self.source else []
        return msgspec.convert(rows, list[Replay])

    def queues(self) -> set[str]:
        """The places whose tokens are work to do. Others hold context, partners or state."""
        return {
            first.place
            for plan in self.plans
            if (first := plan.presets.first) and plan.presets.progress in ("consume", "watch")
            if not (plan.inscription.schedule and first.place in writes_of(plan))
        }

    def waiting(self, place: str, *, backlog: bool) -> list[Data]:
        found: list[Data] = []
        page: dict[str, Any] = {"next": (0, 0)}
        while self.source and page["next"] and not (backlog and found):
            query = {"place": place, "limit": MAX_BACKLOG if backlog else 10_000, "meta": False}
            page = self.source.call("place.query", query | {"cursor": page["next"]})
            found += [token["data"] for token in page["tokens"]]
        return found

    def fed_by(self, places: Iterable[str]) -> set[str]:
        """These places, and all that their tokens can lead to."""
        fed, pending = set[str](), list(places)
        while pending:
            if (place := pending.pop()) not in fed:
                fed.add(place)
                pending += (to for plan in self.read.get(place, ()) for to in writes_of(plan))
        return fed

    def unrouted(self, plan: Plan) -> list[str]:
        """The postsets that no rule leads to, so that the action would write there itself.

        One that leads back to the lane is left out: writing there every time would never end.
        """
        routed, first = {rule.to for rule in plan.router.written}, plan.presets.first
        return [
            alias
            for alias, postset in plan.inscription.postsets.items()
            if alias not in routed
            and not (first and first.place in self.fed_by([postset.place_id]))
        ]

    def downstream(self) -> dict[str, set[str]]:
        """For each lane that is mocked or ticked, the lanes that its tokens can reach."""
        return {
            plan.id: {it.id for p in self.fed_by(writes_of(plan)) for it in self.read.get(p, ())}
            for plan in self.plans
            if plan.effect or needs_a_tick(plan)
        }


def writes_of(plan: Plan) -> set[str]:
    return {postset.place_id for postset in plan.inscription.postsets.values()}


def needs_a_tick(plan: Plan) -> bool:
    return plan.inscription.schedule is not None or plan.presets.progress == "none"
