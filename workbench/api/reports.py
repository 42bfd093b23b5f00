"""What calls give back: small objects that read well in a notebook and in a terminal."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.errors import counted

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Loaded:
    place: str
    file: str
    ids: list[int]
    skipped: int
    repeat: bool
    """The place had loaded this exact content before."""
    notes: list[str]

    @property
    def added(self) -> int:
        return len(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        if self.repeat:
            return (
                f"Skipped {counted(self.skipped, 'row')}: {self.place!r} has already loaded "
                f"{self.file}. Pass again=True to add them again."
            )
        skipped = f" Skipped {self.skipped:,} with a key that it has had." if self.skipped else ""
        return f"Loaded {counted(self.added, 'row')} from {self.file} into {self.place!r}.{skipped}"


@dataclass(frozen=True, repr=False)
class Diagnosis:
    lane: str
    reason: str
    message: str
    nearest_miss: dict[str, Any] | None
    failing: bool
    last_error: str | None

    def __repr__(self) -> str:
        failing = ""
        if self.failing:
            told = (self.last_error or "") in self.message
            failing = "\nIts recent fires are failing" + ("." if told else f": {self.last_error}")
        return f"{self.lane} ({self.reason}): {self.message}{failing}"


@dataclass(frozen=True)
class Fired:
    fire: int
    status: str
    error: str | None
    outputs: list[dict[str, Any]]


@dataclass(frozen=True)
class DryRun:
    binds: bool
    inputs: dict[str, Any]
    request: Any
    """What an action with effects would send."""
    outputs: list[dict[str, Any]] | None
    """What a pass or map lane would emit."""
    error: str | None


@dataclass(frozen=True, repr=False)
class Redone:
    queued: int
    withdrawn: int
    current: int
    """Matching answers that this version of the lane had made already."""
    consumed: list[dict[str, Any]]
    """Old answers that had been consumed, claimed or edited, and so still stand."""

    def __repr__(self) -> str:
        text = "Nothing was run again."
        if self.queued:
            text = f"Queued {counted(self.queued, 'input')} again, and withdrew "
            text += f"{counted(self.withdrawn, 'old answer')}."
        if self.consumed:
            text += f" {len(self.consumed):,} had already been consumed or edited: see .consumed."
        if self.current:
            text += f" This version has answered {self.current:,} already; again=True runs those."
        return text


@dataclass(frozen=True, repr=False)
class Settled:
    """What is done, waiting and parked, and why. `done` and `failed` count every fire so far."""

    rows: list[dict[str, Any]] = field(default_factory=list)

    @property
    def lanes(self) -> "DataFrame":
        columns = ["lane", "done", "failed", "waiting", "parked", "reason", "why"]
        return frames.table(self.rows, columns)[columns]

    @property
    def blocked(self) -> dict[str, str]:
        """The lanes with work that cannot go on, and why."""
        return {row["lane"]: _why(row) for row in self.rows if row["blocked"]}

    @property
    def done(self) -> int:
        return sum(row["done"] for row in self.rows)

    @property
    def parked(self) -> int:
        return sum(row["parked"] for row in self.rows)

    def __repr__(self) -> str:
        lines = []
        for row in self.rows:
            counts = [
                f"{row[name]:,} {name}" for name in ("failed", "waiting", "parked") if row[name]
            ]
            why = f" {_why(row)}" if row["waiting"] or row["blocked"] else ""
            done = f"{row['done']:,} done"
            lines.append(f"{row['lane']}: {', '.join([done, *counts])}.{why}")
        return "\n".join(lines) or "Nothing has run, and nothing waits."


def _why(row: dict[str, Any]) -> str:
    if row["parked"] and row["reason"] in ("no_tokens", "no_match", "schedule"):
        return "See parked(); retry() or a new version frees them."
    return str(row["why"])


def describe_preview(facts: dict[str, Any], shown: int) -> str:
    llm, waiting = facts["llm"], facts["waiting"]
    if not shown:
        return "Nothing waits, and there are no past inputs to try."
    notes = [counted(shown, "answer") + (f" from {llm}" if llm else "")]
    notes += [f"{facts['reused']:,} of them bought earlier"] if facts["reused"] else []
    notes += [f"{facts['errors']:,} with an error"] if facts["errors"] else []
    if not waiting:
        return f"{', '.join(notes)}. Nothing waits, so these are past inputs."
    projection = _span(facts["projected_seconds"])
    if llm:
        tokens = counted(facts["projected_tokens"], "LLM token")
        projection += f" and {tokens}, at {price(facts['projected_cost_usd'])}"
    whom = "the one that waits" if waiting == 1 else f"all {waiting:,} that wait"
    return f"{', '.join(notes)}. Projected for {whom}: {projection}."


def _span(seconds: float) -> str:
    if seconds < 1:
        return "under a second"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def price(usd: float | None) -> str:
    if not usd:
        return "an unknown price" if usd is None else "no cost"
    return f"{usd:,.2f} USD" if usd >= 0.01 else "under 0.01 USD"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"
