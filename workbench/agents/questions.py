"""Agents' questions to people, and the answers that let them go on."""

from typing import Any

from workbench.core import events
from workbench.core.tokens import ANSWERS, LANE_AUTHOR, QUESTIONS, Token
from workbench.engine import claims, tokens
from workbench.engine.claims import Suspended
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.kinds.tool_net import CORRELATION
from workbench.operations import Serial, operation
from workbench.operations.principal import is_person
from workbench.runner import Call
from workbench.store import statements
from workbench.store.blobs import read_token


def add_places(tx: Transaction, actor: str) -> None:
    for place in (QUESTIONS, ANSWERS):
        tokens.add_place(tx, place, actor)


def ask(question: str, options: list[str], correlation: str) -> Suspended:
    """The question commits with the wait, so a crash can neither lose it nor ask it twice."""
    asked = {"question": question, "options": options, CORRELATION: correlation}
    return Suspended(ANSWERS, "", correlation=correlation, request=(QUESTIONS, asked))


def _asker(question: Token) -> str:
    return question.author.removeprefix(LANE_AUTHOR)


def _awaited(call: Call, lane: str) -> set[str]:
    """The correlation ids of the lane's questions that a fire still waits on."""
    state = call.tx.lanes.peek(lane)
    if not (state and call.principal.sees_lane(state)):
        return set()
    waiting = map(claims.progress_of, call.tx.session.rows(statements.waiting_claims, of_lane=lane))
    return {fire.correlation for fire in waiting if fire.awaits and fire.awaits[0] == ANSWERS}


@operation("question.list", "read")
def list_questions(call: Call) -> list[dict[str, Any]]:
    """The questions that agents wait on, oldest first."""
    if not call.principal.sees(QUESTIONS):
        return []
    asked = [token for token, _ in tokens.scan(call.tx.session, QUESTIONS)]
    awaited = {lane: _awaited(call, lane) for lane in set(map(_asker, asked))}
    return [
        {"id": token.id, "lane": _asker(token)}
        | {name: token.data.get(name) for name in ("question", "options")}
        | {"at": token.at}
        for token in asked
        if token.correlation in awaited[_asker(token)]
    ]


@operation("question.answer", "write")
def answer_question(call: Call, question: Serial, answer: Any) -> None:
    """Answer an agent's question, with one of its options if it has any. The agent goes on."""
    tx = call.tx
    if not is_person(call.actor):
        raise Refused(f"Only a person can answer a question, and {call.actor} is none.")
    call.principal.require_places([QUESTIONS], writing=False)
    call.principal.require_places([ANSWERS], writing=True)
    tx.flush()
    row = tx.session.row(statements.read_tokens, of_lane="", of_place=QUESTIONS, ids=[question])
    asked = row and read_token(tx.session, row)
    if not (row and asked and asked.correlation in _awaited(call, _asker(asked))):
        raise NotFound(
            f"No agent waits on a question {question}. It may be answered already: see questions()."
        )
    tokens.refuse_claimed([(asked, bool(row[11]))], "answered")
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        raise Invalid(f"The answer to question {question} is empty. Give one.")
    if (options := asked.data.get("options")) and answer not in options:
        hint = suggest(str(answer)[:80], options)
        raise Invalid(f"{str(answer)[:80]!r} is not an option of question {question}. {hint}")
    given = {"question": asked.data.get("question"), "answer": answer}
    tokens.delete(tx, QUESTIONS, asked.id, asked.seq, call.actor, events.TOKEN_DELETED)
    tokens.add_place(tx, ANSWERS, call.actor)
    tokens.put(tx, ANSWERS, [given | {CORRELATION: asked.correlation}], call.actor)
