"""A model's past: moments, forks, lineage and flow."""

import os
from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.frames import When
from workbench.api.handle import Handle
from workbench.api.lane import Lane
from workbench.api.place import Place, Token
from workbench.history.lineage import Direction

if TYPE_CHECKING:
    from pandas import DataFrame

    from workbench.api.comparison import Comparison
    from workbench.api.lineage import Lineage
    from workbench.api.model import Model
    from workbench.api.moment import Moment

Every = str | float | timedelta | None


def _id(handle: Any) -> Any:
    return getattr(handle, "id", handle)


class Past(Handle):
    def events(
        self,
        lane: str | Lane | None = None,
        place: str | Place | None = None,
        since: When = None,
        until: When = None,
        types: Iterable[str] | None = None,
    ) -> "DataFrame":
        """A row for each event, oldest first. `since` and `until` take a time, or a span: "7d"."""
        kinds = None if types is None else [types] if isinstance(types, str) else list(types)
        about = {"lane": _id(lane), "place": _id(place), "since": since, "until": until}
        return frames.events(self.connection, types=kinds, **about)

    def fires(
        self,
        lane: str | Lane | None = None,
        place: str | Place | None = None,
        since: When = None,
        until: When = None,
    ) -> "DataFrame":
        """A row for each fire that has ended. `cost_usd` is NaN where the price is unknown."""
        about = {"lane": _id(lane), "place": _id(place), "since": since, "until": until}
        return frames.fires(self.connection, **about)

    def lineage(self, token_id: int | Token, direction: Direction = "backward") -> "DataFrame":
        """Every token version that led to this token, oldest first; or, "forward", came of it."""
        rows = self._call("history.lineage", token=_id(token_id), direction=direction)
        frame = frames.table(rows, times=["at"])
        return frame.astype({"lane": "str", "lane_version": "Int64"})

    def lineage_graph(self, token_id: int | Token, direction: Direction = "both") -> "Lineage":
        """A token's ancestors and descendants as a networkx graph, which displays as a picture."""
        from workbench.api.lineage import lineage_of

        token = _id(token_id)
        return lineage_of(
            token, self._call("history.lineage_graph", token=token, direction=direction)
        )

    def waiting_times(
        self, lane: str | Lane | None = None, since: When = None, until: When = None
    ) -> "DataFrame":
        """A row for each token that a fire took, with the seconds that it waited. Try `.plot()`."""
        from workbench.api import flow

        return flow.waiting_times(self.connection, lane=_id(lane), **frames.period(since, until))

    def bottlenecks(self, since: When = None, until: When = None) -> "DataFrame":
        """A row for each lane, by the time that tokens have lost to it. Try `.plot()`."""
        from workbench.api import flow

        return flow.bottlenecks(self.connection, **frames.period(since, until))

    def throughput(
        self,
        every: Every = None,
        lane: str | Lane | None = None,
        since: When = None,
        until: When = None,
        *,
        measure: str = "fires",
    ) -> "DataFrame":
        """The "fires" or "failures" of each lane, a row for each period: "1h". Try `.plot()`."""
        from workbench.api import flow

        about = {"lane": _id(lane), **frames.period(since, until)}
        return flow.over_time(self.connection, flow.THROUGHPUT, measure, every, about)

    def spend(
        self,
        every: Every = None,
        lane: str | Lane | None = None,
        since: When = None,
        until: When = None,
        *,
        measure: str = "cost_usd",
    ) -> "DataFrame":
        """What each lane has spent on LLMs, a row for each period: "1d". Try `.plot()`.

        The `measure` is "cost_usd", "cost_per_fire", "tokens" or "calls".
        """
        from workbench.api import flow

        about = {"lane": _id(lane), **frames.period(since, until)}
        return flow.over_time(self.connection, flow.SPEND, measure, every, about)

    def at(self, when: When) -> "Moment":
        """The model as it was, read-only: at a time, a span ago ("2h"), or after an event's id."""
        from workbench.api.moment import Moment

        return Moment(self.connection, when)

    def fork(self, target: str | os.PathLike[str] | None = None, *, at: When = None) -> "Model":
        """A paused copy for what-if work, of the present or of a moment `at`.

        `target` is a new name or a path that ends in ".db"; with none, the fork is gone once
        closed. Functions and mocks come along. Credentials and webhooks do not, and lanes that
        act on the outside world are stopped.
        """
        from workbench.api.forking import fork

        return fork(self.connection, target, None if at is None else self.at(at).event)

    def compare(self, other: "Past | When") -> "Comparison":
        """What differs from this model to another, or from a past moment to this model."""
        from workbench.api.comparison import of_models

        if isinstance(other, Past):
            return of_models(self.connection, other.connection)
        return of_models(self.at(other).connection, self.connection)

    def export_ocel(
        self, path: str | os.PathLike[str], since: When = None, until: When = None
    ) -> dict[str, int]:
        """Write the history as OCEL 2.0 JSON, for process mining. Gives how much it wrote."""
        from workbench.api.ocel import export

        return export(self.connection, path, frames.period(since, until))
