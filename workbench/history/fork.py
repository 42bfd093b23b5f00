"""A copy of a model for what-if work, which can neither repeat nor disturb the original's."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlalchemy import bindparam, delete, select, update

from workbench.core import events
from workbench.core.values import decode
from workbench.engine import claims, lanes, ticks, tokens
from workbench.engine.catalog import Catalog, Plans
from workbench.engine.pump import PAUSED
from workbench.engine.recorder import Recorder
from workbench.engine.transaction import Transaction, key_of
from workbench.history.backup import owners_file
from workbench.history.moment import Moment, locate
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import schema, statements
from workbench.store.base import Store
from workbench.store.blobs import read_token
from workbench.store.copying import copy_model, new_file

KEPT_RUNNING = ("pass", "map", "llm", "python")
"""Any other kind of lane can reach out and do again what the original does."""
_WEBHOOKS = "webhooks"
_LOADED_FILES = ""

_loads = select(*schema.events.c["id", "place", "detail"]).where(
    schema.events.c.type == events.PLACE_LOADED
)
_rename = update(schema.head).values(uid=bindparam("uid"))

Keys = dict[tuple[str, str], set[str | None]]


@operation("history.fork", "admin", "own")
def fork(call: Call, path: str, event: Serial | None = None) -> dict[str, Any]:
    """Write a paused copy to a new SQLite file, as it is now or was after an event.

    It has no credentials or webhooks, and the lanes that act on the outside world are `stopped`.
    """
    file, runner = owners_file(call, path, "fork"), call.runner
    with runner.reader.snapshot() as tx:
        return write_fork(runner.store, tx, file, event, call.actor, call.progress)


def write_fork(
    store: Store,
    present: Transaction,
    file: Path,
    event: int | None,
    actor: str,
    progress: Callable[[int], None] | None = None,
) -> dict[str, Any]:
    with ExitStack() as stack:
        target, source = stack.enter_context(new_file(file)), present
        if event is not None:
            moment = stack.enter_context(closing(Moment(store, present, locate(present, event))))
            source = stack.enter_context(moment.snapshot())
        copy_model(source.session, target, progress)
        session = stack.enter_context(closing(target.connect()))
        with session.transaction(write=True) as (head, now):
            catalog = Catalog(Plans(present.catalog.plans.kinds))
            catalog.refresh(session, head[2])
            tx = Transaction(session, catalog, head, now)
            if event is not None:
                _forget_keys(tx, _later_keys(present, source))
            stopped = _detach(tx, f"{store.name!r} at event {source.last_event}", actor)
            tx.commit()
    return {"path": str(file), "event": source.last_event, "stopped": stopped}


def _detach(tx: Transaction, origin: str, actor: str) -> list[str]:
    """Gives the lanes that it stopped for good."""
    # Secrets are filed under this id, and idempotency keys follow from it.
    tx.session.run(_rename, uid=uuid4().hex)
    tx.session.run(delete(schema.requests))
    _give_back_claims(tx)
    stopped, exempt = list[str](), list[str]()
    for name in [lane.id for lane in tx.lanes.current()]:
        lane = tx.lanes[name]
        lane.hold, lane.throttle = None, 0
        ticks.arm(tx, lane, tx.plan(name, lane.version))
        if lane.running and (lane.wiring.kind not in KEPT_RUNNING or lane.wiring.pause_exempt):
            (exempt if lane.wiring.kind in KEPT_RUNNING else stopped).append(name)
            lanes.set_running(tx, lane, False, actor)
    tx.change_setting(_WEBHOOKS, None, actor)
    reason = f"This model is a fork of {origin}. Call resume() to run it."
    tx.change_setting(PAUSED, {"by": actor, "reason": reason, "stopped": exempt}, actor)
    tx.wrote = True
    return stopped


def _give_back_claims(tx: Transaction) -> None:
    """The fires in flight are the original's. Here their tokens wait again."""
    for row in tx.session.rows(statements.all_claims):
        claim, lane = claims.read_claim(tx, row), tx.lanes[row[1]]
        claims.release(tx, lane, Recorder(tx, lane, claim.plan, leased=True), claim)
        lane.working, lane.waiting, lane.retry_at, lane.awaits = 0, 0, 0, {}
    tx.session.run(delete(schema.claims))


def _later_keys(present: Transaction, then: Transaction) -> Keys:
    """The keys and files that places accepted only after the moment."""
    session, read = present.session, statements.versions_in_place
    later: Keys = defaultdict(set)
    for place in then.places.current():
        after = then.last_version
        while place.keyed and (
            rows := session.rows(read, of_place=place.id, after=after, limit=512)
        ):
            for data in (read_token(session, row).data for row in rows):
                for field in place.keyed:
                    later[place.id, field].add(key_of(data, field))
            after = rows[-1][0]
    for event, name, detail in sorted(session.rows(_loads), reverse=True):
        files = later[name, _LOADED_FILES]
        (files.add if event > then.last_event else files.discard)(decode(detail)["digest"])
    return later


def _forget_keys(tx: Transaction, later: Keys) -> None:
    for (name, field), keys in later.items():
        values = list(keys - {None})
        tx.session.run(statements.forget_keys, of_place=name, of_field=field, values=values)
        if field != _LOADED_FILES:
            # Some of them the place had accepted before, too.
            place = tx.places[name]
            place.keyed = tuple(other for other in place.keyed if other != field)
            tokens.remember_keys(tx, name, field)
    for lane in tx.lanes.current():
        for postset in tx.plan(lane.id, lane.version).inscription.postsets.values():
            if postset.unique:
                tokens.remember_keys(tx, postset.place_id, postset.unique)
