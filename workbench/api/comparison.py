"""What differs between two things, to read or to work with."""

from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.connection.protocol import Connection
from workbench.core.values import encode, shorten
from workbench.errors import counted
from workbench.history.comparing import differences

if TYPE_CHECKING:
    from pandas import DataFrame

SHOWN_PER_ELEMENT = 8
SHOWN_CHARACTERS = 120
WORDS_COMPARED = 2000
_COLUMNS = ("kind", "id", "token", "field", "change", "before", "after")
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_TINTS = {"+": "#22c55e33", "-": "#ef444433", "~": "#f59e0b26"}


@dataclass(frozen=True, repr=False)
class Comparison:
    """False when nothing differs."""

    before: str
    after: str
    rows: list[dict[str, Any]]

    @property
    def changes(self) -> "DataFrame":
        """A row for each change. A token's `id` is its place."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=list(_COLUMNS), dtype=object)
        texts = dict.fromkeys(("kind", "id", "field", "change"), "str")
        return frame.astype(texts | {"token": "Int64"})

    def __len__(self) -> int:
        return len(self.rows)

    def _lines(self) -> list[str]:
        count = counted(len(self), "difference") if self else "no differences"
        lines, seen = [f"From {self.before} to {self.after}: {count}."], Counter[str]()
        totals = Counter(row["id"] for row in self.rows if row["kind"] == "token")
        for row in self.rows:
            if row["kind"] == "token":
                seen[row["id"]] += 1
                if seen[row["id"]] == SHOWN_PER_ELEMENT + 1:
                    more = totals[row["id"]] - SHOWN_PER_ELEMENT
                    lines.append(f"  and {more:,} more in {row['id']!r}: see .changes")
                if seen[row["id"]] > SHOWN_PER_ELEMENT:
                    continue
            lines.append(_line(row))
        return lines

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        lines = (
            f'<div style="background:{_TINTS.get(line[0], "none")}">{escape(line)}</div>'
            for line in self._lines()
        )
        return f'<pre class="tex2jax_ignore" style="white-space:pre-wrap">{"".join(lines)}</pre>'


def _line(row: dict[str, Any]) -> str:
    kind, old, new = row["kind"], row["before"], row["after"]
    subject = {"token": f"token {row['token']} in", "fires": "fires of"}.get(kind, kind)
    subject += f" {row['id']!r}" + (f", {row['field']}" if row["field"] else "")
    if row["change"] != "changed":
        told = _brief(new if row["change"] == "added" else old)
    elif type(old) is str and type(new) is str and len(old + new) > SHOWN_CHARACTERS // 2:
        told = _edits(old, new)
    else:
        told = f"{_brief(old)} → {_brief(new)}"
    return f"{_SIGNS[row['change']]} {subject}: {told}"


def _brief(value: Any) -> str:
    return f"{value:.6g}" if type(value) is float else shorten(encode(value), SHOWN_CHARACTERS)


def _edits(old: str, new: str) -> str:
    """A long text, such as a prompt, as [-what went-] and {+what came+} with a little context."""
    was, now = (encode(text).split(" ") for text in (old, new))
    if max(len(was), len(now)) > WORDS_COMPARED:
        return f"{_brief(old)} → {_brief(new)}"
    parts = []
    for tag, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        if tag == "equal":
            parts += was[a:b] if b - a <= 9 else [*was[a : a + 4], "…", *was[b - 4 : b]]
        else:
            parts += [f"[-{' '.join(was[a:b])}-]"] * (b > a) + [f"{{+{' '.join(now[c:d])}+}}"] * (
                d > c
            )
    return shorten(" ".join(parts))


def of_models(before: Connection, after: Connection) -> Comparison:
    rows = list(differences(before.call, after.call))
    return Comparison(repr(before.name), repr(after.name), rows)


def of_versions(lane: str, found: dict[str, Any]) -> Comparison:
    before = f"version {found['before']} of {lane!r}"
    return Comparison(before, f"version {found['after']}", found["changes"])
