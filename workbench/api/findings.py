"""What `check` gives: a DataFrame of findings, shown in full."""

from html import escape
from typing import Any

import pandas as pd

from workbench.api.reports import paragraph
from workbench.errors import counted

SHOWN = 40
_TEXTS = ("severity", "check", "message", "fix")
_COLUMNS = ["severity", "check", "lanes", "places", "message", "fix"]


class Findings(pd.DataFrame):
    """Slices of it are plain DataFrames."""

    @classmethod
    def of(cls, rows: list[dict[str, Any]]) -> "Findings":
        frame = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_TEXTS, "str"))
        return cls(frame)

    @property
    def problems(self) -> pd.DataFrame:
        """The errors and the warnings."""
        return pd.DataFrame(self[self["severity"] != "note"])

    @property
    def ok(self) -> bool:
        return self.problems.empty

    def _summary(self) -> str:
        counts = self["severity"].value_counts(sort=False)
        found = ", ".join(counted(int(n), str(severity)) for severity, n in counts.items())
        summary = " ".join(filter(None, ["No problems." if self.ok else "", found and f"{found}."]))
        return summary + (f" The first {SHOWN} follow." if len(self) > SHOWN else "")

    def _rows(self) -> list[list[str]]:
        return [list(row) for row in self[list(_TEXTS)].head(SHOWN).itertuples(index=False)]

    def __repr__(self) -> str:
        lines = (f"{sev} ({check}): {said}\n    {fix}" for sev, check, said, fix in self._rows())
        return "\n".join([self._summary(), *lines])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Any) -> str:
            shown = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(shown)}</tr>"

        body = "".join(line("td", row) for row in self._rows())
        table = f"<table><thead>{line('th', _TEXTS)}</thead><tbody>{body}</tbody></table>"
        return paragraph(self._summary()) + (table if body else "")
