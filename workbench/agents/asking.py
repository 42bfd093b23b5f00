"""Asking a persona, and waiting for the answer to that message and no other."""

import time
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from workbench.agents import personas, questions
from workbench.agents.delegation import last_fire_on
from workbench.agents.journal import bookmark_of, read_back
from workbench.agents.steps import Replied
from workbench.core import events
from workbench.core.tokens import ANSWERS, Token
from workbench.core.values import decode
from workbench.engine import claims, lanes, tokens
from workbench.engine.pump import is_halted
from workbench.engine.state import Progress
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, Refused
from workbench.nets.diagnosis import Examiner, pause_notice
from workbench.nets.tool_calls import Wait, withdraw
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements
from workbench.store.session import Row

Json = dict[str, Any]
Name = Annotated[str, Field(description="The persona's name.")]
Seconds = Annotated[Wait, Field(description="The longest wait.")]

MAIN = "main"
MAX_MESSAGE = 1_000_000

_WORKING = {"status": "working"}
_LONGEST_PAUSE = 0.1


@operation("persona.ask", "write", "own")
def ask(
    call: Call,
    persona: Name,
    message: Annotated[str, Field(max_length=MAX_MESSAGE, description="A question or a task.")],
    conversation: Annotated[
        str | None,
        Field(
            min_length=1,
            max_length=200,
            description="It is shown your earlier exchanges under this name. With null, none.",
        ),
    ] = MAIN,
    seconds: Seconds = 20,
) -> Json:
    """Ask a persona, and wait for its answer.

    The status is "answered", "failed", "asking" (a person must answer its `question`), "blocked"
    (`why` says by what), or still "working". With the last three, go on waiting by its `ask`.
    """
    if not message.strip():
        raise Invalid(f"The message for {persona!r} is empty. Say what you want of it.")
    with call.runner.reader.snapshot() as call.tx:
        inbox = _inbox_of(call, persona)
        call.principal.require_places([inbox], writing=True)
        if why := _obstacle(call, call.tx, persona):
            raise _not_asked(persona, why)
    data = {"message": message} | ({"conversation": conversation} if conversation else {})
    [made] = call.runner.writer.call(lambda tx: tokens.put(tx, inbox, [data], call.actor))
    return wait(call, persona, made, seconds)


def _inbox_of(call: Call, persona: str) -> str:
    return personas.find(call, persona).inscription.presets["input"].place_id


def _not_asked(persona: str, why: str) -> Refused:
    return Refused(f"{persona!r} cannot answer, so your message was not kept. {why}", why=why)


@operation("persona.wait", "write", "own")
def wait(
    call: Call,
    persona: Name,
    ask: Annotated[Serial, Field(description="The number that asking gave.")],
    seconds: Seconds = 20,
) -> Json:
    """Go on waiting for a persona's answer to one of your messages, or read it again."""
    runner, began = call.runner, time.monotonic()
    with runner.reader.snapshot() as call.tx:
        inbox = _inbox_of(call, persona)
        message = tokens.read_versions(call.tx.session, [ask]).get(ask)
    if not message or (message.place, message.author) != (inbox, call.actor):
        raise NotFound(f"{call.actor} has sent {persona!r} no message {ask}. See its journal.")
    while True:
        with runner.reader.snapshot() as tx:
            state, tick = _state(call, tx, persona, message), tx.tick
        if state["status"] == "blocked" and state.pop("untouched", False):
            # Left there, it would be answered and paid for beside the one that is sent again.
            if runner.writer.call(partial(_withdraw, persona, message, call.actor)):
                raise _not_asked(persona, state["why"])
            continue
        waited = time.monotonic() - began
        if state != _WORKING or waited >= seconds or runner.performer.stopping:
            return {"persona": persona, "ask": ask} | state
        # In a busy model every commit wakes every asker.
        time.sleep(min(waited / 10, _LONGEST_PAUSE, seconds - waited))
        with runner.changed:
            if runner.writer.catalog.tick <= tick:
                runner.changed.wait(min(seconds - waited, 1))


def _withdraw(lane: str, message: Token, actor: str, tx: Transaction) -> bool:
    tx.flush()
    held = _waiting_fire(tx, lane, message)
    if held and claims.progress_of(held).saved:
        return False
    return bool(_in_inbox(tx, lane, message)) and withdraw(
        message, held[0] if held else 0, actor, tx
    )


def _in_inbox(tx: Transaction, lane: str, message: Token) -> Row | None:
    where = {"of_lane": lane, "of_place": message.place, "ids": [message.id]}
    return tx.session.row(statements.read_tokens, **where)


def _waiting_fire(tx: Transaction, lane: str, message: Token) -> Row | None:
    if (row := _in_inbox(tx, lane, message)) is None or not row[11]:
        return None
    fires = tx.session.rows(statements.waiting_claims, of_lane=lane)
    return next((fire for fire in fires if row[0] in decode(fire[6]).values()), None)


def _state(call: Call, tx: Transaction, name: str, message: Token) -> Json:
    row = _in_inbox(tx, name, message)
    if row is None or row[12]:
        return _ending(tx, name, message)
    held = _waiting_fire(tx, name, message)
    if row[11] and held is None:
        return _WORKING
    progress = claims.progress_of(held) if held else Progress()
    if progress.awaits and progress.awaits[0] == ANSWERS:
        return {"status": "asking", "question": _question(call, tx, name, progress)}
    if why := _obstacle(call, tx, name):
        return {"status": "blocked", "why": why, "untouched": not progress.saved}
    return _state_of_colleague(call, tx, progress) if progress.awaits else _WORKING


def _ending(tx: Transaction, name: str, message: Token) -> Json:
    fire = last_fire_on(tx, message)
    if fire is None or fire.lane != name:
        error = "The message was deleted, or another lane took it from the inbox."
        return {"status": "failed", "error": error, "cause": "withdrawn"}
    details = fire.details()
    if fire.type != events.FIRE_SUCCEEDED:
        failure = {key: details.get(key) for key in ("error", "cause")}
        return {"status": "failed", "fire": fire.id, **failure}
    result = lanes.read_result(tx.session, fire.result)
    answer = result and result.value
    if type(answer) is dict:
        answer = answer.get("answer", answer)
    return {"status": "answered", "fire": fire.id, "answer": answer}


def _question(call: Call, tx: Transaction, lane: str, progress: Progress) -> Json | None:
    """None for a caller who may not see it."""
    for question in questions.list_questions(Call(call.principal, call.runner, tx)):
        if question["lane"] == lane:
            asked = tokens.read_versions(tx.session, [question["id"]]).get(question["id"])
            if asked and asked.correlation == progress.correlation:
                return {key: question[key] for key in ("id", "lane", "question", "options")}
    return None


def _state_of_colleague(call: Call, tx: Transaction, progress: Progress) -> Json:
    """What holds up the task that a fire is collecting holds up the fire too."""
    bookmark = bookmark_of(progress)
    replies = [step for step in read_back(tx.session, bookmark.last) if isinstance(step, Replied)]
    task = str(replies[-1].reply.tool_calls[bookmark.waiting or 0].arguments.get("taskId"))
    sent = tokens.read_versions(tx.session, [int(task)] if task.isdecimal() else [])
    for token in sent.values():
        for name in tx.arcs.readers.get(token.place, ()):
            if (lane := tx.lane(name)).wiring.kind == "agent" and call.principal.sees_lane(lane):
                state = _state(call, tx, name, token)
                # A colleague that is stopped is reported to the persona, which may do without.
                if state["status"] == "blocked" and lane.running:
                    return {"status": "blocked", "why": f"It waits for {name!r}. {state['why']}"}
                if state["status"] == "asking":
                    return state
    return _WORKING


def _obstacle(call: Call, tx: Transaction, name: str) -> str | None:
    lane, examiner = tx.lane(name), Examiner(tx, call.runner)
    plan = tx.plan(name, lane.version)
    if not lane.running:
        return "It is stopped. Call start()."
    if is_halted(tx, lane):
        return pause_notice(tx)
    if not (call.runner.active or examiner.others):
        return "No process runs this model. Serve it, or open it with run=True."
    if (outage := examiner.outage(lane, plan)) and outage.blocked:
        return outage.message
    charter = plan.inscription.presets.get("charter")
    if charter and not tx.places[charter.place_id].count:
        return "Its charter was deleted. Give it one again."
    return None
