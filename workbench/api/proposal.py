"""A proposed change to a lane, and how a proposed free path does on newer traffic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.api import frames, proposal_page
from workbench.api.feedback import warn
from workbench.api.superseded import superseded_version
from workbench.connection.protocol import Connection
from workbench.errors import Refused

if TYPE_CHECKING:
    from pandas import DataFrame


class Proposal:
    """It holds what its reader saw: if somebody edits the proposal, a decision is refused."""

    def __init__(self, connection: Connection, view: dict[str, Any]) -> None:
        self._connection, self._seen = connection, view
        self.id: int = view["id"]
        self.lane: str = view["lane"]

    def _now(self) -> dict[str, Any]:
        """What was seen, with the status that it has since come to."""
        if self._connection.closed:
            return self._seen
        current = self._connection.call("crystal.show", {"proposal": self.id})
        standing = ("status", "decided_by", "lane_version", "note", "audits")
        return self._seen | {name: current.get(name) for name in standing}

    @property
    def status(self) -> str:
        """One of pending, stale, rejected, approved, rolled back, stepped back and replaced."""
        return str(self._now()["status"])

    @property
    def changes(self) -> dict[str, Any]:
        """The fields of the inscription that it changes, each `from` and `to`."""
        return dict(self._seen["changes"])

    @property
    def lanes(self) -> list[dict[str, Any]]:
        """The inscriptions of the lanes that it adds beside an agent."""
        return list(self._seen["beside"])

    @property
    def report(self) -> dict[str, Any]:
        """All the evidence for a free path, as JSON."""
        if self._seen["report"] is None:
            raise Refused(f"Proposal {self.id} is not a learned free path. See its .changes.")
        return dict(self._seen["report"])

    @property
    def coverage(self) -> float:
        """The share of held-out inputs that the free path is sure of."""
        return float(self.report["coverage"])

    @property
    def agreement(self) -> float:
        """The 95% lower bound on how often a sure answer, and its route, are the lane's own."""
        return float(self.report["agreement"])

    @property
    def rules(self) -> list[str]:
        return list(self.report["rules"])

    @property
    def mistakes(self) -> "DataFrame":
        """The held-out inputs that it was sure of and got wrong: the first hundred."""
        return _mistakes(self.report["mistakes"])

    def shadow(self) -> "Shadow":
        """Compare it with what the lane has answered since it was learned. Nothing changes."""
        return Shadow(self._connection.call("crystal.shadow", {"proposal": self.id}))

    def approve(self, note: str = "") -> "Proposal":
        """Record your approval, and deploy the change with no stop. It happens once."""
        return self._settle("approve", "approved", seen=self._seen["version"], note=note)

    def reject(self, note: str = "") -> "Proposal":
        """Record your rejection."""
        return self._settle("reject", "rejected", seen=self._seen["version"], note=note)

    def rollback(self) -> "Proposal":
        """Undo the approved change, with no stop. After a step back, it clears the warning."""
        return self._settle("rollback", "rolled back", "stepped back")

    def _settle(self, verb: str, *wanted: str, **arguments: Any) -> "Proposal":
        view = self._connection.call(f"proposal.{verb}", {"proposal": self.id, **arguments})
        if view["status"] not in wanted:
            standing = proposal_page.standing(view | {"report": self._seen["report"]})
            warn(f"{verb}() changed nothing in lane {self.lane!r}. {standing}")
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Proposal):
            return NotImplemented
        return all(self._seen[name] == other._seen[name] for name in ("id", "version", "at"))

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return proposal_page.of_proposal(self._now()).text()

    def _repr_html_(self) -> str:
        return proposal_page.of_proposal(self._now()).html()


@dataclass(frozen=True, repr=False)
class Shadow:
    report: dict[str, Any]

    @property
    def fires(self) -> int:
        """How many of the lane's answers it was compared with."""
        return int(self.report["fires"])

    @property
    def coverage(self) -> float:
        return self.report["sure"] / self.fires if self.fires else float("nan")

    @property
    def agreement(self) -> float:
        """As measured on the sure cases: not a bound."""
        sure: int = self.report["sure"]
        return self.report["agreed"] / sure if sure else float("nan")

    @property
    def mistakes(self) -> "DataFrame":
        return _mistakes(self.report["mistakes"])

    def __repr__(self) -> str:
        return proposal_page.of_shadow(self.report).text()

    def _repr_html_(self) -> str:
        return proposal_page.of_shadow(self.report).html()


def _mistakes(rows: list[dict[str, Any]]) -> "DataFrame":
    flat = [
        {"token": row["token"], **row["input"]}
        | {f"{side}.{k}": value for side in ("recorded", "free") for k, value in row[side].items()}
        | {name: row[name] for name in ("recorded_route", "free_route")}
        for row in rows
    ]
    return frames.table(flat, ["token"])


def crystallize(
    connection: Connection, lane: str, fields: Sequence[str] | None, **options: Any
) -> Proposal:
    named = [fields] if isinstance(fields, str) else fields and list(fields)
    arguments = {"lane": lane, "fields": named, "version": superseded_version(connection, lane)}
    return Proposal(connection, connection.call("lane.crystallize", arguments | options))
