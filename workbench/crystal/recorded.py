"""What a lane answered in the past, to be put to a candidate again."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from sqlalchemy import bindparam, select

from workbench.core.events import FIRE_SUCCEEDED, Event
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.tokens import Binding, Token
from workbench.engine.answers import FIRES_PER_READ
from workbench.engine.lanes import result_of
from workbench.engine.tokens import read_versions
from workbench.runner import Call
from workbench.store.schema import events
from workbench.store.statements import EVENT_COLUMNS

_successes_before = (
    select(*EVENT_COLUMNS)
    .where(
        events.c.id < bindparam("before"),
        events.c.lane == bindparam("lane"),
        events.c.type == FIRE_SUCCEEDED,
    )
    .order_by(events.c.id.desc())
    .limit(FIRES_PER_READ)
)


class Recorded(Struct):
    fire: Event
    plan: Plan
    binding: Binding
    result: Result


def recorded(call: Call, lane: str, n: int, until: int | None) -> list[Recorded]:
    """The last `n` successful fires up to an event, oldest first; of a redone input, its last."""
    return list(islice(_newest_first(call, lane, until or call.tx.last_event), n))[::-1]


def _newest_first(call: Call, lane: str, until: int) -> Iterator[Recorded]:
    tx, before, seen = call.tx, until + 1, set()
    while rows := tx.session.rows(_successes_before, lane=lane, before=before):
        fires, before = list(map(Event._make, rows)), rows[-1][0]
        versions = read_versions(tx.session, {s for f in fires for s in (*f.read(), f.result)})
        for fire in fires:
            plan = tx.plan(lane, fire.version)
            redone = fire.token in seen and plan.presets.progress == "consume"
            seen.add(fire.token)
            if not redone and call.principal.sees_version(plan):
                yield recall(fire, plan, versions)


def recall(fire: Event, plan: Plan, versions: dict[int, Token]) -> Recorded:
    binding: Binding = {
        alias: [versions[seq] for seq in bound] if isinstance(bound, list) else versions[bound]
        for alias, bound in fire.bound().items()
    }
    if plan.evaluate:
        result = plan.evaluate(plan.scope(binding, fire.at))
    else:
        result = result_of(versions[fire.result]) if fire.result else Result(None)
    return Recorded(fire, plan, binding, result)
