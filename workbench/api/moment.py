"""A model as it was."""

import time
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from datetime import datetime
from numbers import Integral
from typing import Any, NoReturn

from workbench.api import frames
from workbench.api.frames import When
from workbench.api.model import Model
from workbench.api.net import Net
from workbench.connection.protocol import Connection, FeedPage
from workbench.errors import Invalid, Refused
from workbench.history.past import read_only
from workbench.operations import Principal


class PastConnection:
    """Puts every call to one moment of the model behind another connection."""

    def __init__(self, present: Connection, event: int) -> None:
        self.present, self.event, self._closed = present, event, False
        self.name = f"{present.name} at event {event}"
        self._overviews: dict[str, Any] = {}

    @property
    def closed(self) -> bool:
        return self._closed or self.present.closed

    def call(
        self,
        operation: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Any:
        if self.closed:
            raise Refused(f"The model {self.name!r} is closed. Open it again.")
        asked = {"event": self.event, "operation": operation, "arguments": dict(arguments or {})}
        if operation != "model.overview":
            return self.present.call("history.ask", asked, progress=progress)
        # Canvases ask every second, and several of them would have each other's moments replayed.
        if (question := repr(arguments)) not in self._overviews:
            self._overviews[question] = self.present.call("history.ask", asked)
        return deepcopy(self._overviews[question])

    def follow(
        self, cursor: str | None = None, *, timeout: float = 0, limit: int = 500
    ) -> FeedPage:
        if cursor is None:
            return {"events": [], "cursor": str(self.event)}
        if cursor == str(self.event):
            time.sleep(timeout)
            return {"events": [], "cursor": cursor}
        page = self.present.follow(cursor, limit=limit)
        events = [event for event in page["events"] if event["id"] <= self.event]
        return {"events": events, "cursor": str(min(int(page["cursor"]), self.event))}

    def hosting(self, inscription: Mapping[str, Any], function: Any) -> NoReturn:
        raise read_only(self.event, "lane.deploy")

    def close(self) -> None:
        self._closed = True


class Moment(Model):
    """A read-only model. `event` is the id of its last event, and `time` is when that was."""

    connection: PastConnection

    def __init__(self, connection: Connection, when: When) -> None:
        if when is None or isinstance(when, bool):
            raise Invalid("Say when: a time, a span such as '2h', or an event's id.")
        asked = (
            {"event": int(when)}
            if isinstance(when, Integral)
            else {"time": frames.seconds_of(when)}
        )
        found = connection.call("history.moment", asked)
        self.event, self.time = int(found["event"]), datetime.fromisoformat(found["at"])
        present = connection.present if isinstance(connection, PastConnection) else connection
        super().__init__(PastConnection(present, self.event))

    def net(self, name: str, members: Iterable[Any] | Any = ()) -> Net:
        """A drawing that the model had."""
        if members:
            raise read_only(self.event, "net.draw")
        self._call("model.overview", net=name)
        return self._nets.setdefault(name, Net(self.connection, name))

    def use_llm(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise read_only(self.event, "model.use_llm")

    def acting_as(self, principal: Principal) -> Model:
        return Model(self.connection.present).acting_as(principal).at(self.event)
