"""What a lane has answered for each of its inputs, read from its fires."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from workbench.core import events
from workbench.core.events import Event
from workbench.core.plan import Plan
from workbench.core.tokens import Token
from workbench.core.values import Data
from workbench.engine.lanes import result_of
from workbench.engine.tokens import read_versions
from workbench.engine.transaction import Transaction
from workbench.language import identity
from workbench.store import statements

FIRES_PER_READ = 512


class Answer(Struct, gc=False):
    fire: Event
    input: Token
    fields: Data
    outputs: list[Token]


def latest_answers(
    tx: Transaction, lane: str, visible: Callable[[Plan], bool]
) -> dict[int, Answer]:
    """By the id of the input: a token of the lane's leading preset."""
    fires = [Event._make(row) for row in tx.session.rows(statements.fires_of_lane, of_lane=lane)]
    shown = {v for v in {fire.version for fire in fires} if visible(tx.plan(lane, v))}
    fires, answers = [fire for fire in fires if fire.version in shown], {}
    for start in range(0, len(fires), FIRES_PER_READ):
        for answer in _answers(tx, fires[start : start + FIRES_PER_READ]):
            answers[answer.input.id] = answer
    return answers


def _answers(tx: Transaction, fires: list[Event]) -> Iterator[Answer]:
    leading = [leading_inputs(tx, fire) for fire in fires]
    seqs = {seq for inputs in leading for seq in inputs}
    for fire in fires:
        seqs.update(fire.produced(), [fire.result])
    versions = read_versions(tx.session, seqs)
    for fire, inputs in zip(fires, leading, strict=True):
        outputs = [versions[seq] for seq in fire.produced()]
        value: Any = [token.data for token in outputs] if len(inputs) > 1 else None
        has_rows = len(inputs) > 1
        if fire.result:
            result = result_of(versions[fire.result])
            first = tx.plan(fire.lane, fire.version).presets.first
            value, has_rows = result.value, result.each or bool(first and first.many)
        elif len(inputs) == 1 and outputs and fire.type == events.FIRE_SUCCEEDED:
            value = outputs[0].data
        tokens = [versions[seq] for seq in inputs]
        positions = _pair(tokens, value) if has_rows and isinstance(value, list) else None
        if positions is None:
            yield from (Answer(fire, token, fields_of(value), outputs) for token in tokens)
            continue
        for token, position in zip(tokens, positions, strict=True):
            if position is None:
                yield Answer(fire, token, {}, [])
            else:
                its = [outputs[position]] if len(outputs) == len(value) else outputs
                yield Answer(fire, token, fields_of(value[position]), its)


def fields_of(value: Any) -> Data:
    return value if isinstance(value, dict) else {} if value is None else {"value": value}


def _pair(inputs: list[Token], rows: list[Any]) -> Sequence[int | None] | None:
    """Where each input's row is in a batch's result; None if the rows are not theirs.

    A function may sort or filter its batch, so the fields that it left alone decide. Failing
    those, a row for each input answers them in order.
    """
    in_order = range(len(rows)) if len(rows) == len(inputs) else None
    if len(inputs) == 1 or len(rows) > len(inputs) or not all(type(row) is dict for row in rows):
        return in_order
    given = [token.data for token in inputs]
    names = {name for data in given for name in data}
    kept = [name for name in names if _column(rows, name) <= _column(given, name)]
    # Fewer rows with only some of the fields are a summary, such as one row for each group.
    if not kept or (in_order is None and len(kept) < len(names)):
        return in_order
    waiting: dict[bytes, deque[int]] = defaultdict(deque)
    for position, row in enumerate(rows):
        waiting[identity([row.get(name) for name in kept])].append(position)
    queues = (waiting[identity([data.get(name) for name in kept])] for data in given)
    positions = [queue.popleft() if queue else None for queue in queues]
    return in_order if any(waiting.values()) else positions


def _column(rows: list[Data], name: str) -> Counter[bytes]:
    return Counter(identity(row.get(name)) for row in rows)


def path_of(fire: Event) -> str | None:
    """What answered: "free", "audit" or the lane's kind. None where there was never a choice."""
    details = fire.details()
    return details.get("path", "llm" if "usage" in details else None)


def leading_inputs(tx: Transaction, fire: Event) -> list[int]:
    first = tx.plan(fire.lane, fire.version).presets.first
    bound = fire.bound().get(first.alias, []) if first else []
    return bound if isinstance(bound, list) else [bound]
