"""What a lane answered in the past, to be put to a candidate again."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

from msgspec import Struct, to_builtins
from pydantic import PositiveInt
from sqlalchemy import bindparam, select

from workbench.core.events import FIRE_SUCCEEDED, Event
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.tokens import Binding, Token
from workbench.core.values import Data, canonical
from workbench.engine.answers import FIRES_PER_READ
from workbench.engine.lanes import result_of
from workbench.engine.tokens import read_versions
from workbench.nets.hand import shown
from workbench.operations import LaneId, operation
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


class Replay(Struct):
    """A recorded answer, as a mock run uses it."""

    input: str
    result: Result
    copied: list[str]
    """The fields that it has in common with its input."""
    current: bool
    """The lane still has the action that gave it."""


def input_key(plan: Plan, binding: Binding) -> str:
    """Equal for fires on the same data, whatever context they looked at."""
    own = {step.alias for step in plan.presets.taking} or binding.keys()
    data = shown({alias: bound for alias, bound in binding.items() if alias in own})
    return sha256(canonical(data)).hexdigest()[:32]


def first_data(plan: Plan, binding: Binding) -> Data:
    first = binding.get(plan.presets.first.alias) if plan.presets.first else None
    return first.data if isinstance(first, Token) else {}


@operation("lane.recorded", "read")
def replays(call: Call, lane: LaneId, n: PositiveInt = 1000) -> list[dict[str, Any]]:
    """The results of a lane's last successful fires, oldest first, for a mock run to replay."""
    now, found = call.tx.plan(lane, call.tx.lane(lane).version), []
    for past in recorded(call, lane, n, None):
        if past.plan.kind == now.kind:
            data, value = first_data(past.plan, past.binding), past.result.value
            fields = value if isinstance(value, dict) else {}
            copied = [name for name in fields if name in data and data[name] == fields[name]]
            current = past.plan.inscription.action == now.inscription.action
            found.append(Replay(input_key(past.plan, past.binding), past.result, copied, current))
    return list(to_builtins(found))
