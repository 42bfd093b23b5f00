"""`workbench tail`."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from workbench.cli.arguments import seconds
from workbench.cli.calling import JsonFlag, event_rows
from workbench.cli.models import ModelOption, NameOption, connected
from workbench.cli.output import note, say, say_json
from workbench.cli.run import Repeated
from workbench.cli.tables import cell
from workbench.core import events
from workbench.errors import StorageError, suggest

if TYPE_CHECKING:
    from workbench.connection.protocol import Connection

WAIT_SECONDS = 20
RETRY_SECONDS = 0.5
_DETAILS = ("lane", "place", "token", "outputs", "duration", "actor", "detail")

Count = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**53))]
Events = list[dict[str, Any]]


def tail(
    *,
    lane: str | None = None,
    place: str | None = None,
    type: Repeated = (),
    last: Annotated[Count, Parameter(alias="-n")] = 10,
    after: Count | None = None,
    since: str | None = None,
    follow: bool = True,
    model: ModelOption = None,
    name: NameOption = None,
    json: JsonFlag = False,
) -> None:
    """Show a model's latest events, then each new one. After a lost connection it misses none.

    Parameters
    ----------
    lane
        Only this lane's events.
    place
        Only the events that concern this place.
    type
        Only events of this type, such as fire.failed, or fire for every fire.*. May be repeated.
    last
        How many earlier events to begin with.
    after
        Begin after the event with this id.
    since
        Begin at an age such as 2h, or a time in UTC.
    follow
        Wait for new events.
    """
    # The driver would report each connection that it drops, between the events.
    logging.getLogger("psycopg").addHandler(logging.NullHandler())
    filters = {"lane": lane, "place": place, "types": _types(type) or None}
    with connected(model, name) as connection:
        log = _Log(connection, filters | {"since": since and seconds(since)})
        if after is None and since is None:
            _show(log.latest(last), json)
        else:
            log.after = after or 0
        for page in log.following() if follow else log.new():
            _show(page, json)


def _types(given: Sequence[str]) -> list[str]:
    known = [value for name, value in vars(events).items() if name.isupper()]
    known = [value for value in known if isinstance(value, str)]
    wanted = []
    for word in (part for text in given for part in text.split(",")):
        matching = [kind for kind in known if word in (kind, kind.partition(".")[0])]
        if not matching:
            note(f"No event is known to have the type {word!r}. {suggest(word, known)}")
        wanted += matching or [word]
    return wanted


class _Log:
    def __init__(self, connection: "Connection", filters: dict[str, Any]) -> None:
        self._connection, self._filters = connection, filters
        self.after = 0

    def new(self) -> Iterator[Events]:
        while True:
            page = self._connection.call("history.events", self._filters | {"after": self.after})
            self.after = page["next"] or max(page["latest"], self.after)
            yield event_rows(page)
            if not page["next"]:
                return

    def latest(self, count: int) -> Events:
        """Looks back ever further, so a long history is read only if the filters are narrow."""
        end, span = self._connection.call("history.events", {"limit": 1})["latest"], count
        while True:
            start = self.after = max(end - span, 0)
            found = deque((event for page in self.new() for event in page), count)
            if len(found) == count or not start:
                return list(found)
            span *= 8

    def following(self) -> Iterator[Events]:
        lost = False
        while True:
            try:
                # Taken first, so that an event that comes during the read still ends the wait.
                present = self._connection.follow()["cursor"]
                if lost:
                    note("Connected again.")
                    lost = False
                yield from self.new()
                self._connection.follow(present, timeout=WAIT_SECONDS, limit=1)
            except StorageError as error:
                if not lost:
                    note(f"{error} Trying again until it is back.")
                lost = True
                time.sleep(RETRY_SECONDS)


def _show(page: Events, json: bool) -> None:
    if json:
        say_json(*page)
    elif page:
        say("\n".join(map(_line, page)))


def _line(event: dict[str, Any]) -> str:
    details = " ".join(f"{name}={cell(name, event[name])}" for name in _DETAILS if event[name])
    return f"{cell('at', event['at'])}  {event['id']:>6}  {event['type']:<16}  {details}"
