"""From a lane's history to a proposal, and trying that proposal on the traffic since."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from pydantic import Field

from workbench.core.inscription import FreePathSpec
from workbench.core.plan import Plan
from workbench.core.values import Data, encode, shorten
from workbench.crystal.chains.proposing import find_chain
from workbench.crystal.chains.replay import replay
from workbench.crystal.chains.runs import runs_of
from workbench.crystal.lessons import History, Lesson
from workbench.crystal.savings import prose_in, spending
from workbench.engine.transaction import Transaction
from workbench.errors import NotFound, Refused
from workbench.kinds.questions import Question, answer_of, obstacle
from workbench.nets import proposals
from workbench.nets.proposals import Proposal
from workbench.operations import LaneId, operation
from workbench.runner import Call
from workbench.runner.free_path import Kept, LoadedPath
from workbench.store import learned, schema

if TYPE_CHECKING:
    from workbench.learning import Learned

LISTED_MISTAKES = 100
LISTED_CHARACTERS = 1000


@operation("lane.crystallize", "control", "own")
def crystallize(
    call: Call,
    lane: LaneId,
    agreement: Annotated[float, Field(ge=0.5, lt=1)] = 0.98,
    audit: Annotated[float, Field(ge=0, le=1)] = 0.02,
    fields: list[str] | None = None,
    embeddings: bool | None = None,
    again: bool = False,
    version: int | None = None,
) -> dict[str, Any]:
    """Learn from a lane's history what it would answer, and propose that as its free path.

    Nothing is spent, and nothing changes until a person approves. `audit` is the share of sure
    cases that still go to the LLM. Asking the same again gives the same proposal, unless `again`
    asks to learn from newer history. If an earlier `version` was crystallized, that one is given.
    For an agent, it proposes the calls that it always makes as ordinary lanes, with no audit.
    """
    if call.tx.lane(lane).wiring.kind == "agent":
        if fields is not None:
            raise Refused("A chain gives an agent's whole answer. Leave out 'fields'.")
        return _crystallize_agent(call, lane, agreement, again, version)
    options = {"agreement": agreement, "audit": audit, "fields": fields, "embeddings": embeddings}
    with call.runner.reader.snapshot() as call.tx:
        tx = call.tx
        plan = tx.plan(lane, tx.lane(lane).version)
        if version and not again and 0 < version < plan.version:
            earlier = tx.plan(lane, version)
            if known := _asked_before(call, earlier, options, ""):
                return _view(tx, known[0])
        if why := obstacle(plan):
            raise Refused(f"Lane {lane!r} cannot be crystallized. {why}", lane=lane)
        history = History(call, plan)
        known = _asked_before(call, plan, options, history.llm)
        if known and not again:
            return _view(tx, known[0])
        lessons = history.lessons()
        extent = _extent(lessons)
        for proposal in known:
            is_live = proposal.status(tx) in ("pending", "approved")
            if is_live and _report(tx, proposal)["extent"] == extent:
                return _view(tx, proposal)
        through = tx.last_event
    try:
        found, notes = _learn(history.question, lessons, agreement, fields, embeddings)
    except Refused as refusal:
        if refusal.facts.get("why") != "too_little_history":
            raise
        more = _before_waiting(call, plan, lessons, fields)
        raise type(refusal)(" ".join([str(refusal), *more]), **refusal.facts) from None
    inputs = sorted({name for lesson in lessons for name in lesson.asked})
    path = learned.row_of(Kept(found.path, inputs, any(lesson.bare for lesson in lessons)))
    spec = FreePathSpec(
        learned=path[0], basis=plan.basis, base=plan.version, agreement=agreement, audit=audit
    )
    inscription = plan.plain_document | {"freePath": spec.model_dump()}
    about: Data = {"options": options, "llm": history.llm, "kind": plan.kind, "extent": extent}
    about |= {"inscription": inscription, "through": through, "notes": notes}
    report = learned.row_of(about | _evidence(found, history.question, lessons))
    reason = f"A free path for {found.coverage:.1%} of inputs, at {agreement * 100:g}% agreement."

    def propose(tx: Transaction) -> dict[str, Any]:
        inner = Call(call.principal, call.runner, tx)
        tx.flush()
        # Another caller may have asked the same while this one learned.
        if not again and (known := _asked_before(inner, plan, options, history.llm)):
            return _view(tx, known[0])
        tx.session.insert(schema.learned, [path, report], "ignore")
        added = proposals.add(inner, inscription, reason, plan.version, {"report": report[0]})
        return show(inner, added["id"])

    return call.runner.writer.call(propose)


def _crystallize_agent(
    call: Call, lane: str, agreement: float, again: bool, version: int | None
) -> Data:
    options = {"agreement": agreement, "audit": 0}

    def asked_before(call: Call, plan: Plan) -> list[Proposal]:
        return [
            proposal
            for proposal in proposals.visible(call, lane)
            if (base := proposal.base_plan(call.tx))
            and plan.basis in (base.basis, proposal.plan.basis)
            if _report(call.tx, proposal).get("options") == options
            if proposal.status(call.tx) != "stale"
        ]

    with call.runner.reader.snapshot() as call.tx:
        tx = call.tx
        plan = tx.plan(lane, tx.lane(lane).version)
        meant = tx.plan(lane, version) if version and 0 < version < plan.version else plan
        if not again and (known := asked_before(call, meant) or asked_before(call, plan)):
            return _view(tx, known[0])
        found: Data = find_chain(call, plan, agreement) | {"options": options, "kind": "agent"}
    report = learned.row_of(found)
    reason = f"A chain for {found['coverage']:.1%} of inputs, at {agreement * 100:g}% agreement."

    def propose(tx: Transaction) -> Data:
        inner = Call(call.principal, call.runner, tx)
        tx.flush()
        for known in asked_before(inner, plan):
            is_same = _report(tx, known)["extent"] == found["extent"]
            if not again or (is_same and known.status(tx) == "pending"):
                return _view(tx, known)
        tx.session.insert(schema.learned, [report], "ignore")
        change = (found["inscription"], reason, plan.version, {"report": report[0]})
        return show(inner, proposals.add_change(inner, *change, found["beside"])["id"])

    return call.runner.writer.call(propose)


def _before_waiting(
    call: Call, plan: Plan, lessons: list[Lesson], fields: list[str] | None
) -> Iterator[str]:
    """What someone should know before they pay for more history."""
    with call.runner.reader.snapshot() as call.tx:
        has_outdated = History(call, plan).has_outdated()
    if has_outdated:
        yield "Answers from before a change of prompt or LLM, or a step back, do not count."
    if fields is None and (prose := prose_in(lessons)):
        yield (
            f"So far {' and '.join(map(repr, prose))} keeps taking new values, as prose does. "
            "Prose cannot be learned from any history: fields=[...] learns only the rest."
        )


def _extent(lessons: list[Lesson]) -> str:
    """Equal for equal histories."""
    return learned.row_of([(one.fire.id, one.corrected and one.answer) for one in lessons])[0]


def _asked_before(call: Call, plan: Plan, options: Data, llm: str) -> list[Proposal]:
    """Oldest first, so that a cell which is run again never approves what came after it.

    With no `llm` known, any will do.
    """
    return [
        proposal
        for proposal in proposals.visible(call, plan.id)
        if proposal.plan.basis == plan.basis and (report := _report(call.tx, proposal))
        if report["options"] == options and llm in ("", report["llm"])
        if proposal.status(call.tx) != "stale"
    ]


def _report(tx: Transaction, proposal: Proposal) -> Data:
    """Empty unless the token proposes exactly what was learned: anyone may write or edit one."""
    evidence = proposal.change.evidence
    digest = evidence.get("report") if isinstance(evidence, dict) else None
    report = (
        learned.read(tx.session, digest) if str(digest).isalnum() and type(digest) is str else None
    )
    proposed = proposal.change.inscription, proposal.change.beside
    is_intact = report and (report.get("inscription"), report.get("beside", [])) == proposed
    return report if report and is_intact else {}


def _view(tx: Transaction, proposal: Proposal) -> Data:
    view, report = proposal.view(tx), _report(tx, proposal)
    if not report:
        return view | {"report": None}
    private = ("inscription", "beside", "extent", "through")
    audits = tx.lanes[proposal.plan.id].audit if view["status"] == "approved" else None
    return view | {
        "report": {name: value for name, value in report.items() if name not in private},
        "audits": audits and {name: audits[name] for name in ("audited", "agreed")},
    }


def _learn(
    question: Question,
    lessons: list[Lesson],
    agreement: float,
    fields: list[str] | None,
    embeddings: bool | None,
) -> tuple["Learned", list[str]]:
    """What was learned, and what its reader should know of how."""
    from workbench.learning import Example, learn

    by_input = {id(lesson.asked): lesson for lesson in lessons}
    bare = any(lesson.bare for lesson in lessons)

    def route_of(example: Example) -> str:
        scope = by_input[id(example.input)].scope
        return question.route(question.result(example.answer, bare=bare), scope)

    examples = [
        Example(one.asked, one.answer, one.route, one.corrected, biased=one.biased)
        for one in lessons
    ]
    try:
        return learn(examples, route_of, agreement, fields=fields, embeddings=embeddings), []
    except NotFound as missing:
        if embeddings is not None or "model" not in missing.facts:
            raise
        note = (
            f"It does without embeddings, as {missing.facts['model']} could not be loaded. "
            "crystallize(embeddings=True) tries again, and says why."
        )
    return learn(examples, route_of, agreement, fields=fields, embeddings=False), [note]


def _evidence(found: "Learned", question: Question, lessons: list[Lesson]) -> Data:
    evidence: Data = msgspec.to_builtins(msgspec.structs.replace(found, path={}, mistakes=[]))
    del evidence["path"]
    fair = [lesson.fire for lesson in lessons if not lesson.biased]
    return evidence | {
        "rules": _over_tokens(found.rules, lessons),
        "lessons": len(lessons),
        "corrections": sum(lesson.corrected for lesson in lessons),
        "biased": sum(lesson.biased for lesson in lessons),
        "spent": spending(fair),
        "wrong": len(found.mistakes),
        "mistakes": [
            _mistake(question, lessons[one.index], one.answer)
            for one in found.mistakes[:LISTED_MISTAKES]
        ],
    }


def _over_tokens(rules: list[str], lessons: list[Lesson]) -> list[str]:
    """Where one token is read, its rules' conditions are written as queries of its place."""
    from workbench.learning import arcql
    from workbench.learning.values import dotted, leaves

    names = {name for lesson in lessons for name in lesson.asked}
    alias = min(names, default="").partition(".")[0]
    tokens = (lesson.scope.get(alias) for lesson in lessons)
    data = [token["data"] for token in tokens if isinstance(token, dict)]
    paths = {f"{alias}.data.{dotted(path)}": path for path in leaves(data, through_null=True)}
    for name in names if names <= paths.keys() else ():
        rules = [rule.replace(arcql.field((name,)), arcql.field(paths[name])) for rule in rules]
    return rules


def _mistake(question: Question, lesson: Lesson, free: Data) -> Data:
    route = question.route(question.result(free, bare=lesson.bare), lesson.scope)
    parts = {"input": lesson.asked, "recorded": lesson.answer, "free": free}
    listed = {side: {name: _cut(v) for name, v in data.items()} for side, data in parts.items()}
    return {
        "token": lesson.fire.token,
        **listed,
        "recorded_route": lesson.route,
        "free_route": route,
    }


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else encode(value)
    return value if len(text) <= LISTED_CHARACTERS else shorten(text, LISTED_CHARACTERS)


@operation("crystal.show", "read")
def show(call: Call, proposal: int) -> dict[str, Any]:
    """A proposal and, if it is for a free path, its `report`: coverage, rules, mistakes, bound."""
    return _view(call.tx, proposals.find(call, proposal))


@operation("crystal.shadow", "read", "own")
def shadow(call: Call, proposal: int) -> dict[str, Any]:
    """Compare a proposed free path with what the lane has answered since it was learned.

    Nothing changes, and nothing is spent. After an approval, only the audit's sample counts.
    """
    with call.runner.reader.snapshot() as call.tx:
        tx, found = call.tx, proposals.find(call, proposal)
        report, spec, plan = _report(tx, found), found.plan.free_path, found.plan
        if report and found.beside and (agent := found.base_plan(tx)):
            runs = runs_of(tx, agent.id, [agent.version], after=report["through"])
            return replay(agent, found.beside, runs)
        if not report or spec is None:
            raise NotFound(f"Proposal {proposal} has no free path to try. Call crystallize().")
        current = tx.plan(plan.id, tx.lane(plan.id).version)
        if current.basis != plan.basis:
            raise Refused(
                f"Lane {plan.id!r} has another action or routes now. Crystallize it again."
            )
        history = History(call, current)
        lessons = history.lessons(after=report["through"])
        stored = learned.read(tx.session, spec.learned)
    path, fair = LoadedPath(plan, stored), [one for one in lessons if not one.biased]
    answers = path.answers([lesson.scope for lesson in fair])
    sure = [(one, free) for one, free in zip(fair, answers, strict=True) if free is not None]
    wrong = [
        _mistake(history.question, one, answer_of(free))
        for one, free in sure
        if not path.agrees(free, one.answer, one.route, one.scope)
    ]
    counts = {"fires": len(fair), "sure": len(sure), "agreed": len(sure) - len(wrong)}
    return counts | {"mistakes": wrong[:LISTED_MISTAKES]}
