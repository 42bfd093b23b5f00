"""A lane's answers as a table, and running some of its inputs again."""

from typing import Any

from workbench.core import events
from workbench.core.events import Event
from workbench.core.tokens import LANE_AUTHOR, Token
from workbench.engine import tokens
from workbench.engine.answers import Answer, latest_answers, leading_inputs, path_of
from workbench.engine.lanes import same_versions
from workbench.engine.recorder import forget_seen, still_waiting
from workbench.engine.state import SEEN, LaneState, Wiring
from workbench.engine.transaction import Transaction, key_of
from workbench.language import NOW, compile_query
from workbench.operations import LaneId, operation
from workbench.runner import Call
from workbench.runner.attempt import action_of
from workbench.store import statements

_STATUS = {
    events.FIRE_SUCCEEDED: "done",
    events.FIRE_FAILED: "failed",
    events.FIRE_PARKED: "parked",
}


@operation("lane.results", "read")
def results(call: Call, lane: LaneId) -> list[dict[str, Any]]:
    """A row for each input, oldest first: its data, the latest answer, and its status."""
    tx = call.tx
    presets = tx.plan(lane, tx.lane(lane).version).presets
    answers = latest_answers(tx, lane, call.principal.sees_version)
    rows = {token_id: _row(answer) for token_id, answer in answers.items()}
    marked = {mark[0]: mark[3] for mark in tx.session.rows(statements.all_marks) if mark[1] == lane}
    for token_id, row in rows.items():
        if row["status"] == "parked" and token_id not in marked:
            row["status"] = "failed"
    accepts = presets.first and presets.first.query.accepts
    for token, claimed in tokens.scan(tx.session, presets.first.place) if presets.first else ():
        answer = answers.get(token.id)
        answered = answer is not None and answer.input.seq == token.seq
        # A lane that only reads on ticks leaves no marks: its latest answer stands.
        if answered and (token.id in marked or presets.progress == "sweep"):
            continue
        own_write = presets.progress == "watch" and token.author == LANE_AUTHOR + lane
        if not own_write and (not accepts or accepts(token.data)):
            status = "running" if claimed else "waiting"
            if token.id in marked:
                status = "running" if marked[token.id] == SEEN else "parked"
            rows[token.id] = {
                "token": token.id,
                "input": token.data,
                "answer": {},
                "status": status,
            }
    return [rows[token_id] for token_id in sorted(rows)]


def _row(answer: Answer) -> dict[str, Any]:
    fire = answer.fire
    return {
        "token": answer.input.id,
        "input": answer.input.data,
        "answer": answer.fields,
        "status": _STATUS[fire.type],
        "routed_to": ", ".join({token.place: None for token in answer.outputs}) or None,
        "lane_version": fire.version,
        "path": path_of(fire),
        "error": None if fire.type == events.FIRE_SUCCEEDED else fire.details().get("error"),
    }


@operation("lane.redo", "control")
def redo(call: Call, lane: LaneId, where: str = "", again: bool = False) -> dict[str, Any]:
    """Run the inputs whose result matches `where` through the lane's current version.

    Old answers that still wait are withdrawn, and those already consumed are reported. An answer
    from this version and LLM is left alone, unless `again` is set.
    """
    tx, state = call.tx, call.tx.lane(lane)
    tx.flush()
    plan = tx.plan(lane, state.version)
    llm = action_of(plan).uses(call.runner.resources) if plan.effect else ""
    report: dict[str, Any] = {"queued": 0, "withdrawn": 0, "current": 0, "consumed": []}
    current = same_versions(tx, lane)
    asked = _asked_of(tx, lane, current, llm)
    for fire in _chosen_fires(call, lane, where):
        inputs = len(leading_inputs(tx, fire))
        if not again and fire.version in current and fire.token in asked:
            report["current"] += inputs
        elif _queue_again(tx, state, fire, call.actor):
            call.principal.require_wiring(Wiring.of(tx.plan(lane, fire.version)))
            report["queued"] += inputs
            _withdraw(tx, fire, call.actor, report)
    if again:
        tx.session.run(statements.forget_answers, of_lane=lane)
    tx.flush()
    tx.woken.add(lane)
    return report


def _asked_of(tx: Transaction, lane: str, versions: set[int], llm: str) -> set[int]:
    """Not only the latest fires: a notebook that switches LLMs would pay for both on each run."""
    fires = map(Event._make, tx.session.rows(statements.fires_of_lane, of_lane=lane))
    return {
        fire.token
        for fire in fires
        if fire.version in versions
        if not llm or fire.details().get("usage", {}).get("llm", llm) == llm
    }


def _chosen_fires(call: Call, lane: str, where: str) -> list[Event]:
    query, scope = compile_query(where), {NOW: call.tx.now}
    rows = []
    for _, answer in sorted(latest_answers(call.tx, lane, call.principal.sees_version).items()):
        row = _columns(answer)
        if (query.accepts is None or query.accepts(row)) and (
            query.joins is None or query.joins(row, scope)
        ):
            rows.append((query.rank(row) if query.rank else b"", answer.fire))
    rows.sort(key=lambda ranked: ranked[0])
    # Parked inputs still wait in their place: retry() is for them.
    fires = [fire for _, fire in rows[: query.limit] if fire.type != events.FIRE_PARKED]
    return list(dict.fromkeys(fires))


def _columns(answer: Answer) -> dict[str, Any]:
    """A row of `results`, under every name that its frame may give a column."""
    about = {k: v for k, v in _row(answer).items() if k not in ("input", "answer", "token")}
    spare = {f"_{name}": value for name, value in about.items()}
    spare |= {f"input_{name}": value for name, value in answer.input.data.items()}
    return spare | about | answer.input.data | answer.fields


def _live_rows(tx: Transaction, token: Token) -> list[Any]:
    return tx.session.rows(statements.read_tokens, of_lane="", of_place=token.place, ids=[token.id])


def _queue_again(tx: Transaction, lane: LaneState, fire: Event, actor: str) -> bool:
    """False if its inputs wait for the lane already, or have nowhere to return to."""
    consumed = list(tokens.read_versions(tx.session, fire.consumed()).values())
    if not consumed:
        read = tokens.read_versions(tx.session, fire.read()).values()
        watched = still_waiting(tx, [token for token in read if token.id == fire.token])
        seen = tx.session.rows(statements.marks_on, ids=[token.id for token in watched])
        if not any(mark[1] == lane.id for mark in seen):
            return False
        forget_seen(tx, lane, watched)
        return True
    if any(token.place not in lane.wiring.consumes or _live_rows(tx, token) for token in consumed):
        return False
    for old in consumed:
        new = tokens.next_version(tx, old, old.data, actor, only=lane.id)
        tx.revise(new)
        place = tx.places[old.place]
        place.count, place.newest = place.count + 1, max(place.newest, old.id)
        tx.record(
            events.TOKEN_RESTORED,
            actor,
            lane=lane.id,
            place=old.place,
            token=old.id,
            output=new.seq,
        )
    return True


def _withdraw(tx: Transaction, fire: Event, actor: str, report: dict[str, Any]) -> None:
    postsets = tx.plan(fire.lane, fire.version).inscription.postsets.values()
    for token in tokens.read_versions(tx.session, fire.produced()).values():
        rows = _live_rows(tx, token)
        # One that a person has edited since is their work, and is not ours to take back.
        if not rows or rows[0][0] != token.seq or rows[0][11]:
            report["consumed"].append(
                {"token": token.id, "place": token.place, "input": fire.token}
            )
            continue
        tokens.delete(tx, token.place, token.id, token.seq, actor, events.TOKEN_WITHDRAWN)
        report["withdrawn"] += 1
        for field in {p.unique for p in postsets if p.unique and p.place_id == token.place}:
            keys = [key_of(token.data, field)]
            tx.session.run(
                statements.forget_keys, of_place=token.place, of_field=field, values=keys
            )
