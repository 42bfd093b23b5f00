"""A backtest: a candidate's answers beside those that a lane gave."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.feedback import Bar
from workbench.api.reports import paragraph, price
from workbench.connection.protocol import Connection
from workbench.core.outcome import Fault
from workbench.core.values import decode, encode
from workbench.errors import Invalid, counted
from workbench.kinds.python import NotebookFunction
from workbench.nets.short_form import inscription_of
from workbench.tools.calling import bound_call, fault_of, result_of

if TYPE_CHECKING:
    from pandas import DataFrame

Candidate = str | Mapping[str, Any] | Callable[..., Any]
SHOWN_ROWS = 10


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")


@dataclass(frozen=True, repr=False)
class Backtest:
    report: dict[str, Any]

    @property
    def coverage(self) -> float:
        """The share of the recorded fires that the candidate answered."""
        return _share(self.report["answered"], self.report["fires"])

    @property
    def agreement(self) -> float:
        """Of those, the share with the same route and the same value in each field that counts."""
        return _share(self.report["agreed"], self.report["answered"])

    @property
    def route_agreement(self) -> float:
        return _share(int(self.routes["agreed"].sum()), self.report["answered"])

    @property
    def cost_usd(self) -> float | None:
        """What this backtest spent. None where the price is unknown."""
        return self.report["cost_usd"]  # type: ignore[no-any-return]

    @property
    def fields(self) -> "DataFrame":
        """Agreement for each field of the recorded answers."""
        frame = frames.table(self.report["fields"], ("field", "answered", "agreed", "counts"))
        return frame.assign(agreement=frame["agreed"] / frame["answered"]).set_index("field")

    @property
    def routes(self) -> "DataFrame":
        """Agreement for each route that the lane took."""
        pairs = frames.table(self.report["routes"])
        answered = pairs["fires"].where(pairs["new_route"].notna(), 0)
        agreed = pairs["fires"].where((pairs["new_route"] == pairs["route"]).fillna(False), 0)
        frame = pairs.assign(answered=answered, agreed=agreed).drop(columns="new_route")
        frame = frame.groupby("route").sum()
        return frame.assign(agreement=frame["agreed"] / frame["answered"])

    @property
    def disagreements(self) -> "DataFrame":
        """A row for each fire that differs or failed: its input, and both answers."""
        rows = self.report["disagreements"]
        names = [field["field"] for field in self.report["fields"]]
        sides = (("recorded", "recorded", "route"), ("candidate", "answer", "new_route"))
        about = [
            {
                **{f"{side}_{n}": (row[of] or {}).get(n) for n in names for side, of, _ in sides},
                **{f"{side}_route": row[route] for side, _, route in sides},
                "differs": ", ".join(row["differs"]) or None,
                "error": row["error"],
                "fire": row["fire"],
            }
            for row in rows
        ]
        columns = list(about[0]) if about else ["differs", "error", "fire"]
        return frames.beside([row["input"] for row in rows], about, columns)

    def _summary(self) -> str:
        it = self.report
        fires = f"the last {it['fires']:,} fires" if it["cut"] else counted(it["fires"], "fire")
        text = f"Backtest on {fires} of {it['lane']!r}: the candidate answers {self.coverage:.1%}"
        if it["answered"]:
            text += f", and agrees on {self.agreement:.1%} of those"
            text += f" ({self.route_agreement:.1%} on the route alone)"
        if it["errors"]:
            first = next(row["error"] for row in it["disagreements"] if row["error"])
            text += f". It fails on {it['errors']:,}, first with: {first.rstrip('.')}"
        if it["llm"] or it["recorded_cost_usd"] != 0:
            text += f". These fires ran at {price(it['recorded_cost_usd'])}, and would at "
            text += price(it["candidate_cost_usd"])
        if it["llm"]:
            text += (
                f". It asked {it['llm']} {counted(it['calls'], 'time')}, at {price(it['cost_usd'])}"
            )
        return f"{text}."

    def _tables(self) -> list[tuple[str, "DataFrame"]]:
        tables = [("By field", self.fields), ("By route", self.routes)]
        if count := len(self.report["disagreements"]):
            cut = f"The first {SHOWN_ROWS} of " if count > SHOWN_ROWS else ""
            first = Backtest(
                self.report | {"disagreements": self.report["disagreements"][:SHOWN_ROWS]}
            )
            tables.append((f"{cut}{count:,} in .disagreements", first.disagreements))
        return tables

    def __repr__(self) -> str:
        return "\n\n".join([self._summary(), *(f"{t}:\n{frame!r}" for t, frame in self._tables())])

    def _repr_html_(self) -> str:
        tables = (paragraph(title) + (frame._repr_html_() or "") for title, frame in self._tables())  # type: ignore[operator]
        return paragraph(self._summary()) + "".join(tables)


def backtest(
    connection: Connection,
    lane: str,
    candidate: Candidate,
    n: int,
    fields: Sequence[str] | None,
    max_usd: float,
) -> Backtest:
    chosen = [fields] if isinstance(fields, str) else fields
    arguments: dict[str, Any] = {"lane": lane, "n": n, "fields": chosen, "max_usd": max_usd}
    if callable(candidate):
        return Backtest(
            connection.call("lane.backtest", arguments | _tried(connection, lane, n, candidate))
        )
    if not isinstance(candidate, str | Mapping):
        found = type(candidate).__name__
        raise Invalid(f"A candidate is a prompt, an inscription or a function, not a {found}.")
    arguments["candidate"] = candidate
    quote = connection.call("lane.backtest", arguments | {"estimate": True})
    if quote["calls"] and (quote["likely_cost_usd"] or 0) <= max_usd:
        calls = counted(quote["calls"], "call")
        print(
            f"This takes {calls} to {quote['llm']}, likely at {price(quote['likely_cost_usd'])}.",
            flush=True,
        )
    with Bar(f"Backtesting {lane}", quote["calls"], "answers") as bar:
        return Backtest(connection.call("lane.backtest", arguments, progress=bar))


def _tried(
    connection: Connection, lane: str, n: int, function: Callable[..., Any]
) -> dict[str, Any]:
    """A function stays with its caller, so only its answers travel."""
    recorded = connection.call("lane.recorded_inputs", {"lane": lane, "n": n})
    aliases, held = (
        recorded["aliases"],
        NotebookFunction(getattr(function, "__wrapped__", function)),
    )
    inscription_of(lane, {"reads": {alias: {"placeId": alias} for alias in aliases}}, held)
    given = []
    # A notebook's own loop is running, so a coroutine needs another thread.
    with (
        Bar(f"Backtesting {lane}", len(recorded["fires"]), "answers") as bar,
        ThreadPoolExecutor(1) as apart,
    ):
        for done, fire in enumerate(recorded["fires"]):
            values = [decode(encode(fire["inputs"].get(alias))) for alias in aliases]
            call = bound_call(
                function, aliases, values, by_name=held.by_name, frame=recorded["frame"]
            )
            try:
                if inspect.iscoroutine(returned := call()):
                    returned = apart.submit(asyncio.run, returned).result()
                result = result_of(returned)
                answer = {"value": result.value, "each": result.each}
            except Exception as error:
                fault = error if isinstance(error, Fault) else fault_of(error, globals())
                answer = {"error": fault.message}
            given.append({"fire": fire["fire"], **answer})
            bar(done)
    return {"given": given, "until": recorded["until"]}
