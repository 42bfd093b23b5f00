"""Where a token came from, and what became of it."""

from collections.abc import Iterable
from typing import Any, Literal

from sqlalchemy import and_, bindparam, literal_column, or_, select

from workbench.core.events import BASELINE, FIRES, TOKEN_RESTORED, Event
from workbench.core.tokens import Token
from workbench.engine.tokens import read_versions
from workbench.errors import NotFound, Refused
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.schema import events, versions
from workbench.store.session import Session

Direction = Literal["backward", "forward", "both"]
MAX_VERSIONS = 200_000
EVENTS_PER_READ = 512

_revisions = select(versions.c.seq).where(
    Among(versions.c.token, "ids"), versions.c.version > literal_column("1")
)
# An event's own columns tell only of its first input, so one with others is always a candidate.
_next_candidate = (
    select(events.c.id)
    .where(
        events.c.id > bindparam("after"),
        or_(
            Among(events.c.token, "ids"),
            events.c.inputs.like("%,%"),
            and_(events.c.token == 0, events.c.inputs != ""),
        ),
    )
    .order_by(events.c.id)
    .limit(1)
)


def revisions(session: Session, ids: list[int]) -> list[int]:
    """The versions of these tokens after their first."""
    return session.column(_revisions, ids=ids)


class _Family:
    """The visible token versions that are related to one token, and the events between them."""

    def __init__(self, call: Call, token: int, direction: Direction) -> None:
        self._call, self._session, self._token = call, call.tx.session, token
        self.versions: dict[int, Token] = {}
        self.makers: dict[int, Event] = {}
        self._parents: dict[int, list[int]] = {}
        own = {seq: t for seq, t in self._with_revisions([token]).items() if t.id == token}
        if not own:
            raise NotFound(
                f"There is no token {token}, or its history has been pruned.", token=token
            )
        self._adopt(own)
        if direction != "forward":
            self._go_back(own)
        if direction != "backward":
            self._go_forward(own)

    def _visible(self, seqs: Iterable[int]) -> dict[int, Token]:
        read = read_versions(self._session, seqs).items()
        return {seq: t for seq, t in read if t.place and self._call.principal.sees(t.place)}

    def _with_revisions(self, ids: list[int]) -> dict[int, Token]:
        return self._visible([*ids, *revisions(self._session, ids)])

    def _adopt(self, found: dict[int, Token]) -> None:
        self.versions |= found
        if len(self.versions) > MAX_VERSIONS:
            raise Refused(
                f"Token {self._token} is related to more than {MAX_VERSIONS:,} token versions. "
                "Follow one direction, or read a lane's history()."
            )
        ids = list({version.event for version in found.values()} - self.makers.keys())
        for maker in map(Event._make, self._session.rows(statements.read_events, ids=ids)):
            if maker.type == BASELINE:  # it takes the id of the last event that was pruned
                continue
            self.makers[maker.id], parents = maker, list(maker.read())
            if maker.type == TOKEN_RESTORED:
                revised = revisions(self._session, [maker.token])
                parents = [seq for seq in (maker.token, *revised) if seq < maker.output]
            self._parents[maker.id] = parents

    def _go_back(self, level: dict[int, Token]) -> None:
        while level:
            makers = {version.event for version in level.values()}
            parents = {seq for maker in makers for seq in self._parents.get(maker, ())}
            level = self._visible(parents - self.versions.keys())
            self._adopt(level)

    def _go_forward(self, own: dict[int, Token]) -> None:
        """Read the log only while a descendant waits, and let the database skip what it can."""
        self._watched = self._watched_places()
        waiting = self._may_have_children(own)
        after = min((version.event for version in waiting.values()), default=0)
        while waiting:
            if len(waiting) <= EVENTS_PER_READ:
                ids = [version.id for version in waiting.values()]
                if not (candidate := self._session.row(_next_candidate, after=after, ids=ids)):
                    return
                after = candidate[0] - 1
            rows = self._session.rows(statements.events_after, after=after, limit=EVENTS_PER_READ)
            if not rows:
                return
            after, born = rows[-1][0], dict[int, Token]()
            for event in map(Event._make, rows):
                if waiting.keys().isdisjoint(event.read()):
                    continue
                if event.type in FIRES and event.outputs:
                    children = self._with_revisions(list(event.produced()))
                    born |= children
                    waiting |= children
                for seq in event.consumed():
                    waiting.pop(seq, None)
            self._adopt(born)
            for seq in born.keys() - self._may_have_children(born).keys():
                waiting.pop(seq, None)

    def _watched_places(self) -> set[str]:
        """Those whose tokens a lane has ever been able to read and leave there."""
        tx = self._call.tx
        return {
            step.place
            for lane in tx.lanes.everything()
            for version in range(1, lane.version + 1)
            for step in tx.plan(lane.id, version).presets.steps.values()
            if not step.consumes
        }

    def _may_have_children(self, found: dict[int, Token]) -> dict[int, Token]:
        """One that still waits has none, unless its place is watched."""
        childless: set[int] = set()
        for place in {version.place for version in found.values()} - self._watched:
            ids = [version.id for version in found.values() if version.place == place]
            childless.update(
                self._session.column(statements.live_versions, of_place=place, ids=ids)
            )
        return {seq: version for seq, version in found.items() if seq not in childless}

    def parents(self, event: int) -> list[int]:
        return [seq for seq in self._parents.get(event, ()) if seq in self.versions]

    def about(self, version: Token) -> dict[str, Any]:
        event = self.makers.get(version.event)
        return {
            "token": version.id,
            "version": version.version,
            "place": version.place,
            "at": version.at,
            "event": event.type if event else "pruned",
            "actor": version.author,
            "lane": (event and event.lane) or None,
            "lane_version": (event and event.version) or None,
        }


@operation("history.lineage", "read")
def lineage(call: Call, token: Serial, direction: Direction = "backward") -> list[dict[str, Any]]:
    """Every token version that led to this token, oldest first, with the event that made it.

    With the `direction` "forward", those that came of it.
    """
    family = _Family(call, token, direction)
    parents = {
        event: [family.versions[seq].id for seq in family.parents(event)] for event in family.makers
    }
    return [
        family.about(version) | {"parents": parents.get(version.event, []), "data": version.data}
        for _, version in sorted(family.versions.items())
    ]


@operation("history.lineage_graph", "read")
def lineage_graph(call: Call, token: Serial, direction: Direction = "both") -> dict[str, Any]:
    """A token's lineage as `tokens`, each a version `made_by` an event, and those `events`.

    An event's `inputs` are the `node` numbers of the versions that it read.
    """
    family = _Family(call, token, direction)
    return {
        "tokens": [
            family.about(version) | {"node": seq, "made_by": version.event, "data": version.data}
            for seq, version in sorted(family.versions.items())
        ],
        "events": [
            {"id": event.id, "event": event.type, "at": event.at, "actor": event.actor}
            | {"lane": event.lane or None, "version": event.version or None, "inputs": inputs}
            for _, event in sorted(family.makers.items())
            if (inputs := family.parents(event.id))
        ],
    }
