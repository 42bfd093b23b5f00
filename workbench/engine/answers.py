"""What a lane has answered for each of its inputs, read from its fires."""

from collections.abc import Callable, Iterator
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
    leading = [_leading_inputs(tx, fire) for fire in fires]
    seqs = {seq for inputs in leading for seq in inputs}
    for fire in fires:
        seqs.update(fire.produced(), [fire.result])
    versions = read_versions(tx.session, seqs)
    for fire, inputs in zip(fires, leading, strict=True):
        outputs = [versions[seq] for seq in fire.produced()]
        value: Any = [token.data for token in outputs] if len(inputs) > 1 else None
        if fire.result:
            value = result_of(versions[fire.result]).value
        elif len(inputs) == 1 and outputs and fire.type == events.FIRE_SUCCEEDED:
            value = outputs[0].data
        # A batch that gave one row for each input answers them in order.
        paired = isinstance(value, list) and len(value) == len(inputs)
        for position, seq in enumerate(inputs):
            own = value[position] if paired else value
            fields = own if isinstance(own, dict) else {} if own is None else {"value": own}
            its = [outputs[position]] if paired and len(outputs) == len(inputs) else outputs
            yield Answer(fire, versions[seq], fields, its)


def _leading_inputs(tx: Transaction, fire: Event) -> list[int]:
    first = tx.plan(fire.lane, fire.version).presets.first
    bound = fire.bound().get(first.alias, []) if first else []
    return bound if isinstance(bound, list) else [bound]
