"""What agents said and did."""

from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.handle import Handle
from workbench.connection.protocol import Connection

if TYPE_CHECKING:
    from pandas import DataFrame

_ROWS_PER_PAGE = 2000
_COUNTS = ("transcript", "token", "turn", "input_tokens", "output_tokens", "event")
_TYPES = {
    **dict.fromkeys(("lane", "kind", "text", "tool", "cause", "llm"), "str"),
    **dict.fromkeys(_COUNTS, "Int64"),
    "ok": "boolean",
    "cost_usd": "float64",
    "seconds": "float64",
}


def transcripts(connection: Connection, **filters: Any) -> "DataFrame":
    import pandas as pd

    from workbench.agents.transcripts import COLUMNS

    rows, cursor = [], 0
    while cursor is not None:
        paging = {"cursor": cursor, "limit": _ROWS_PER_PAGE}
        page = connection.call("agent.transcripts", filters | paging)
        rows += page["rows"]
        cursor = page["next"]
        if rows and filters.get("latest"):  # a newer fire may start between two pages
            filters |= {"fire": rows[0]["transcript"]}
    columns = {name: [row.get(name) for row in rows] for name in COLUMNS}
    frame = pd.DataFrame(
        {
            name: pd.Series(values, dtype=_TYPES.get(name, object))
            for name, values in columns.items()
        }
    )
    frame["at"] = pd.to_datetime(frame["at"].astype("float64"), unit="s", utc=True).dt.as_unit("us")
    return frame


class Transcripts(Handle):
    def transcripts(self, lane: str | None = None, since: frames.When = None) -> "DataFrame":
        """A row for each prompt, reply and tool call of agents, and for how each fire ended."""
        return transcripts(self.connection, lane=lane, since=frames.seconds_of(since) or 0)
