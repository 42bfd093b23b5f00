"""The report of a mock run."""

from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.reports import paragraph
from workbench.errors import NotFound, counted, suggest
from workbench.mocking.run import SOURCES, Outcome

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = {
    "places": ("place", "reached", "left", "inputs"),
    "lanes": ("lane", "kind", "done", "failed", "parked", *SOURCES, "error"),
    "parked": ("lane", "place", "data", "cause", "error"),
}
Table = list[list[Any]]


@dataclass(frozen=True, repr=False)
class MockReport:
    """What became of each net. It is true if all passed, so `assert report` shows why not."""

    outcomes: list[Outcome]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    @property
    def problems(self) -> list[str]:
        return [f"{it.net}: {problem}" for it in self.outcomes for problem in it.problems]

    @property
    def nets(self) -> "DataFrame":
        """A row for each net."""
        return frames.table(
            [
                {"net": it.net, "ok": not it.problems}
                | {n: sum(row[n] for row in it.lanes) for n in ("done", "failed", "parked")}
                | {"problems": " ".join(it.problems)}
                for it in self.outcomes
            ]
        )

    @property
    def places(self) -> "DataFrame":
        """A row for each place: how many tokens reached it, and how many were left there."""
        return self._frame("places")

    @property
    def lanes(self) -> "DataFrame":
        """A row for each lane: its fires, and where its answers came from."""
        return self._frame("lanes")

    @property
    def parked(self) -> "DataFrame":
        """A row for each parked token, with the cause."""
        return self._frame("parked")

    def _frame(self, part: str) -> "DataFrame":
        rows = [{"net": it.net} | row for it in self.outcomes for row in getattr(it, part)]
        return frames.table(rows, ("net", *_COLUMNS[part]))

    def tokens(self, place: Any) -> list[dict[str, Any]]:
        """The data of every token that reached a place, in order."""
        name = getattr(place, "id", place)
        if name not in (known := {known for it in self.outcomes for known in it.reached}):
            raise NotFound(f"This run has no place {name!r}. {suggest(name, known)}")
        return [data for it in self.outcomes for data in it.reached.get(name, ())]

    def __getitem__(self, net: str) -> "MockReport":
        """The report of one net."""
        known = {outcome.net: outcome for outcome in self.outcomes}
        if net not in known:
            raise NotFound(f"This run has no net {net!r}. {suggest(str(net), known)}")
        return MockReport([known[net]])

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "nets": [asdict(it) | {"ok": not it.problems} for it in self.outcomes],
        }

    def _headline(self) -> str:
        passed, nets = sum(not it.problems for it in self.outcomes), len(self.outcomes)
        return (
            f"Mock run {'passed' if self.ok else 'FAILED'}: {passed} of {counted(nets, 'net')} ok."
        )

    def __repr__(self) -> str:
        blocks = ["\n".join([self._headline(), *self.problems])]
        for outcome in self.outcomes:
            blocks += [_title(outcome), *map(_as_text, _tables(outcome))]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{self._headline()}</b></p>", *map(paragraph, self.problems)]
        for outcome in self.outcomes:
            parts += [f"<h4>{escape(_title(outcome))}</h4>", *map(_as_html, _tables(outcome))]
        return "".join(parts)


def _title(outcome: Outcome) -> str:
    return f"{outcome.net}: {'FAILED' if outcome.problems else 'ok'}"


def _tables(outcome: Outcome) -> list[Table]:
    lanes: Table = [[*_COLUMNS["lanes"][:5], "answers"]]
    for row in outcome.lanes:
        answers = ", ".join(f"{row[source]:,} {source}" for source in SOURCES if row[source])
        idle = "" if row["done"] or row["failed"] else "never fired"
        lanes.append([*(row[name] for name in lanes[0][:-1]), answers or idle])
    places: Table = [[*_COLUMNS["places"]], *([*row.values()] for row in outcome.places)]
    return [table for table in (lanes, places) if len(table) > 1]


def _as_text(table: Table) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*table, strict=True)]
    cells = (zip(map(str, row), widths, strict=True) for row in table)
    return "\n".join("".join(f"  {cell:{width}}" for cell, width in row).rstrip() for row in cells)


def _as_html(table: Table) -> str:
    def row(tag: str, cells: list[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in table[1:])
    return f"<table><thead>{row('th', table[0])}</thead><tbody>{body}</tbody></table>"
