"""Which of a lane's fires a free path may learn from, and which may vouch for it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from msgspec import Struct
from sqlalchemy import bindparam, func, literal_column, select

from workbench.core import events as kinds
from workbench.core.events import Event
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.routing import Scope
from workbench.core.tokens import Token, tokens_of
from workbench.core.values import Data
from workbench.crystal.recorded import recall
from workbench.engine import lanes
from workbench.engine.answers import FIRES_PER_READ, path_of
from workbench.engine.binder import Binder
from workbench.engine.screening import FREE, is_sampled
from workbench.engine.tokens import read_versions
from workbench.kinds.questions import Question, answer_of
from workbench.language import equal
from workbench.operations.principal import is_person
from workbench.runner import Call
from workbench.runner.attempt import action_of
from workbench.store import statements
from workbench.store.among import Among
from workbench.store.blobs import read_token
from workbench.store.schema import events, versions

MOST_LESSONS = 50_000

_answered = (
    events.c.lane == bindparam("lane"),
    events.c.type.in_([literal_column("'fire.succeeded'"), literal_column("'fire.parked'")]),
    Among(events.c.version, "versions"),
)
_is_free = events.c.detail.like(f'%"path":"{FREE}"%')
_paid_before = (
    select(*statements.EVENT_COLUMNS)
    .where(
        events.c.id < bindparam("before"), events.c.id > bindparam("after"), *_answered, ~_is_free
    )
    .order_by(events.c.id.desc())
    .limit(FIRES_PER_READ)
)
_free_spans = (
    select(func.min(events.c.token), func.max(events.c.token))
    .where(*_answered, _is_free, events.c.detail.like(bindparam("pattern")))
    .group_by(events.c.version)
)
_edits = (
    select(versions)
    .where(versions.c.version > literal_column("1"), Among(versions.c.place, "places"))
    .order_by(versions.c.seq)
)


class Lesson(Struct):
    fire: Event
    scope: Scope
    asked: Data
    answer: Data
    route: str
    bare: bool
    corrected: bool
    biased: bool
    """It is no fair sample of the lane's traffic, so it may teach but not vouch."""


class History:
    """The answers of a lane's current action and LLM, since its free path last stepped back."""

    def __init__(self, call: Call, plan: Plan) -> None:
        tx = self._tx = call.tx
        self._call, self._plan, self.question = call, plan, Question(plan)
        rows = tx.session.rows(statements.lane_inscriptions, of_lane=plan.id)
        asking = plan.question
        same = [
            old.version
            for old in lanes.every_version(tx, plan.id)
            if old.question == asking and call.principal.sees_version(old)
        ]
        # The answers from before a step back are the ones that the action no longer gives.
        fell = [row[1] for row in rows if row[4] == lanes.STEP_BACK and row[1] in same]
        self._versions = [version for version in same if version >= max(fell, default=0)]
        self._every_version = same
        self.llm = self._current_llm()

    def _current_llm(self) -> str:
        """Where this process has no LLM for the lane, the last one that answered."""
        if self._plan.kind != "llm":
            return ""
        used = (_llm_of(fire) for fire in self._paid(0, self._every_version))
        return action_of(self._plan).uses(self._call.runner.resources) or next(
            filter(None, used), ""
        )

    def _paid(self, after: int, among: list[int]) -> Iterator[Event]:
        """Newest first."""
        given = {"lane": self._plan.id, "versions": among, "after": after}
        before = self._tx.last_event + 1
        while rows := self._tx.session.rows(_paid_before, before=before, **given):
            before = rows[-1][0]
            yield from filter(_has_answer, map(Event._make, rows))

    def paid(self, after: int = 0) -> Iterator[Event]:
        """The fires that the action itself answered, newest first."""
        return (fire for fire in self._paid(after, self._versions) if _llm_of(fire) == self.llm)

    def has_outdated(self) -> bool:
        """Whether the lane has answers that no longer count."""
        every = lanes.every_version(self._tx, self._plan.id)
        seen = [plan.version for plan in every if self._call.principal.sees_version(plan)]
        return any(
            fire.version not in self._versions or _llm_of(fire) != self.llm
            for fire in islice(self._paid(0, seen), MOST_LESSONS)
        )

    def lessons(self, after: int = 0, most: int = MOST_LESSONS) -> list[Lesson]:
        """Oldest first."""
        edits, fires = self._edits(), {fire.id: fire for fire in islice(self.paid(after), most)}
        # A person's answer counts, whoever gave the one that it replaced.
        for row in self._tx.session.rows(
            statements.read_events, ids=list(edits.keys() - fires.keys())
        ):
            fire = Event._make(row)
            if (
                fire.id > after
                and fire.lane == self._plan.id
                and fire.version in self._every_version
            ):
                fires[fire.id] = fire
        fair, lessons = _Fairness(self._call, self._plan, self._every_version), []
        # By their inputs, so that what is learned does not depend on which call ended first.
        ordered = sorted(fires.values(), key=lambda fire: (max(fire.read(), default=0), fire.id))
        for start in range(0, len(ordered), FIRES_PER_READ):
            page = ordered[start : start + FIRES_PER_READ]
            held = read_versions(self._tx.session, {s for f in page for s in (*f.read(), f.result)})
            for fire in filter(_has_answer, page):
                recorded = recall(fire, self._tx.plan(fire.lane, fire.version), held)
                scope = self._plan.scope(recorded.binding, fire.at, meta=True)
                lesson = self._lesson(fire, scope, recorded.result, edits.get(fire.id, []))
                counts = path_of(fire) != FREE and _llm_of(fire) == self.llm
                counts &= fire.version in self._versions
                lesson.biased = not (counts and fair.admits(fire))
                if counts or lesson.corrected:
                    lessons.append(lesson)
        return lessons

    def _lesson(
        self, fire: Event, scope: Scope, result: Result, edits: list[list[Token]]
    ) -> Lesson:
        answer, bare = answer_of(result), type(result.value) is not dict
        changes = {name: value for line in edits for name, value in _changes(line, answer).items()}
        if changes:
            answer = answer | changes
            result = self.question.result(answer, bare=bare)
        route = self.question.route(result, scope)
        asked = self.question.asked(scope)
        return Lesson(fire, scope, asked, answer, route, bare, bool(changes), biased=False)

    def _edits(self) -> dict[int, list[list[Token]]]:
        """By fire: every version of each output that somebody has updated."""
        session, later = self._tx.session, defaultdict(list)
        plans = (self._tx.plan(self._plan.id, version) for version in self._every_version)
        places = {to.place_id for plan in plans for to in plan.inscription.postsets.values()}
        for row in session.rows(_edits, places=list(places)):
            later[row[1]].append(read_token(session, row))
        lines = defaultdict(list)
        for first in read_versions(session, later).values():
            lines[first.event].append([first, *later[first.id]])
        return lines


class _Fairness:
    """Once a free path takes the easy tokens, only the audit's sample is like the traffic."""

    def __init__(self, call: Call, plan: Plan, among: list[int]) -> None:
        tx = self._tx = call.tx
        among = [version for version in among if tx.plan(plan.id, version).free_path]

        def spans(pattern: str) -> list[tuple[int, int]]:
            given = {"lane": plan.id, "versions": among, "pattern": pattern}
            return tx.session.rows(_free_spans, **given) if among else []

        self._screened, self._unaudited = spans("%"), spans('%"unaudited":%')
        # Audits go first, so past the oldest waiting token the sample still lacks its hard cases.
        self._complete_below = math.inf
        if among and (first := plan.presets.first):
            binder = Binder(tx, tx.lanes[plan.id], plan, effort=math.inf)
            for binding in islice(binder.bindings(), 1):
                waiting = tokens_of(binding.get(first.alias, []))
                self._complete_below = min((token.id for token in waiting), default=math.inf)

    def admits(self, fire: Event) -> bool:
        spec = self._tx.plan(fire.lane, fire.version).free_path
        if spec is None:
            return not _within(self._screened, fire.token)
        whole = fire.token < self._complete_below and not _within(self._unaudited, fire.token)
        return whole and is_sampled(spec, fire.inputs)


def _within(spans: list[tuple[int, int]], token: int) -> bool:
    return any(first <= token <= last for first, last in spans)


def _has_answer(fire: Event) -> bool:
    """A result that matched no route is an answer too, and a free path must not give another."""
    return fire.type == kinds.FIRE_SUCCEEDED or (fire.type == kinds.FIRE_PARKED and fire.result > 0)


def _llm_of(fire: Event) -> str:
    return str(fire.details().get("usage", {}).get("llm", ""))


def _changes(line: list[Token], answer: Data) -> Data:
    """The fields of the answer that people have changed in an output, with their last values."""
    original, changes = line[0].data, {}
    carried = [name for name in answer if name in original and equal(original[name], answer[name])]
    for before, after in pairwise(line):
        for name in carried if is_person(after.author) else ():
            if name in after.data and not equal(after.data[name], before.data.get(name)):
                changes[name] = after.data[name]
    return changes
