"""One mock run: set the stage, answer every fire, and note what came of it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from workbench.core.outcome import Fault, Result
from workbench.core.plan import Plan
from workbench.core.values import Data
from workbench.engine.recorder import fault_of
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, suggest
from workbench.mocking.answers import NOT_GIVEN, Answerer, Variety
from workbench.mocking.demand import Demand
from workbench.mocking.script import Script, needs_a_tick, writes_of
from workbench.mocking.stage import Stage
from workbench.runner.attempt import Attempt, action_of
from workbench.store import statements
from workbench.store.blobs import read_token

SHAPED_INPUTS = 6
SPARE_FIRES = 2000
SOURCES = ("given", "recorded", "borrowed", "shaped")
_NEVER = {"type": "interval", "intervalMs": 10**12}
_BY_THE_CLOCK = ("timeoutMs", "graceMs", "retry")


@dataclass
class Outcome:
    net: str
    places: list[Data] = field(default_factory=list)
    lanes: list[Data] = field(default_factory=list)
    parked: list[Data] = field(default_factory=list)
    reached: dict[str, list[Data]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def check_names(what: str, given: Mapping[str, Any], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise NotFound(f"The net has no {what} {name!r}. {suggest(str(name), known)}")


class Run:
    def __init__(self, script: Script, answers: Mapping[str, Any], seed: int) -> None:
        mocked = [plan for plan in script.plans if plan.effect]
        check_names("lane", answers, [plan.id for plan in script.plans])
        if pure := answers.keys() - {plan.id for plan in mocked}:
            raise Invalid(f"Lane {min(pure)!r} has no effects, and runs as it is. Give no answer.")
        self._script, self._demand, self._reach = script, Demand(script.plans), script.downstream()
        self._variety = {place: Variety(f"{seed} place {place}") for place in script.places}
        self._unrouted = {plan.id: script.unrouted(plan) for plan in mocked}
        self._answerers = {
            plan.id: Answerer(
                plan,
                answers.get(plan.id, NOT_GIVEN),
                [] if plan.id in answers else script.recorded(plan.id),
                self._demand,
                seed,
                loops=plan.id in self._reach[plan.id],
            )
            for plan in mocked
        }

    def play(self, inputs: Mapping[str, list[Any]] | None, max_fires: int | None) -> Outcome:
        script = self._script
        check_names("place", inputs or {}, script.places)
        start = self._first_tokens(inputs)
        if max_fires is None:
            max_fires = SPARE_FIRES + len(script.plans) * sum(len(it) for _, it in start.values())
        with closing(Stage()) as stage:
            call = stage.connection.call
            for place in script.places:
                call("place.add", {"place": place})
            for plan in script.plans:
                call("lane.deploy", {"inscription": _without_clocks(plan)})
            for place, (_, items) in start.items():
                stage.put(place, items)
            call("model.start")
            ended = self._play_out(stage, max_fires)
            if not ended:
                call("model.stop")
            outcome = self._outcome(stage, {place: how for place, (how, _) in start.items()})
        if not ended:
            busiest = max(outcome.lanes, key=lambda row: row["done"] + row["failed"])["lane"]
            outcome.problems.append(
                f"It was cut short after {max_fires:,} fires, with {busiest!r} the busiest lane. "
                "Give its loop a way out, or raise max_fires."
            )
        return outcome

    def _first_tokens(
        self, inputs: Mapping[str, list[Any]] | None
    ) -> dict[str, tuple[str, list[Any]]]:
        script, queues = self._script, self._script.queues()
        start = {place: ("given", items) for place, items in (inputs or {}).items()}
        by_tool = {place for lane in self._answerers.values() for place in lane.form.must_write}
        written = set(by_tool)
        for plan in script.plans:
            written |= writes_of(plan) - {step.place for step in plan.presets.steps.values()}
        steps = [step for plan in script.plans for step in plan.presets.steps.values()]
        needed = {step.place for step in steps if not (step.absent or step.optional)}
        work = queues | {step.place for step in steps if step.consumes or step.query.references}
        for place in script.read:
            if place in start or (inputs is not None and place in queues):
                continue
            if items := script.waiting(place, backlog=place in queues):
                start[place] = "copied", items
            elif inputs is None and place in needed and place not in written:
                count = SHAPED_INPUTS if place in work else 1
                start[place] = "shaped", [self._token_for(place) for _ in range(count)]
        if inputs is None:
            ticked = (place for p in script.plans if needs_a_tick(p) for place in writes_of(p))
            fed = script.fed_by([*start, *ticked, *by_tool])
            # The entry of a loop is written to, so only here does it show that nothing feeds it.
            unfed = [place for place in script.read if place in queues - fed]
            for place in sorted(unfed, key=lambda place: -len(script.fed_by([place]))):
                if place not in fed:
                    start[place] = "shaped", [self._token_for(place) for _ in range(SHAPED_INPUTS)]
                    fed |= script.fed_by([place])
        return start

    def _token_for(self, place: str) -> Data:
        return self._variety[place].token(self._demand.of_place[place])

    def _play_out(self, stage: Stage, max_fires: int) -> bool:
        due = [plan.id for plan in self._script.plans if needs_a_tick(plan)]
        while (ended := stage.play(lambda fire: self._answer(stage, fire), max_fires)) and due:
            # A lane's one tick comes after those of the lanes that feed it.
            lane = min(due, key=lambda it: sum(it in self._reach[o] for o in due if o != it))
            due.remove(lane)
            stage.tick(lane)
        return ended

    def _answer(self, stage: Stage, fire: Attempt) -> Result | Fault:
        plan = fire.claim.plan
        answerer, loop = self._answerers[plan.id], stage.runner.loop
        try:
            # A prompt, URL or command that cannot be filled in fails here as it would for real.
            action_of(plan).describe(fire.scope)
            source, result = answerer.answer(
                fire.binding, fire.scope, lambda work: loop.spawn(work).result()
            )
        except Invalid as error:
            return fault_of(error)
        except Fault as fault:
            return fault
        postsets = plan.inscription.postsets
        emits = [(alias, data) for alias, data in result.emits or () if alias in postsets]
        if source == "shaped" or plan.kind == "agent":
            is_token = (
                source == "given" and not plan.router.rules and isinstance(result.value, dict)
            )
            emits += [
                (alias, result.value if is_token else self._token_for(postsets[alias].place_id))
                for alias in self._unrouted[plan.id]
            ]
        reached = {postsets[alias].place_id for alias, _ in emits}
        for place in answerer.form.must_write:
            if place in self._variety and place not in reached:
                stage.put(place, [self._token_for(place)])
        return replace(result, emits=emits or None)

    def _outcome(self, stage: Stage, origins: dict[str, str]) -> Outcome:
        call, outcome = stage.connection.call, Outcome(self._script.name)
        rows = {row["lane"]: row for row in call("model.settle", {"seconds": 0})["lanes"]}
        with stage.runner.reader.snapshot() as tx:
            for place in self._script.places:
                reached = outcome.reached[place] = list(_arrivals(tx, place))
                counts = {"reached": len(reached), "left": tx.place(place).count}
                outcome.places.append({"place": place, **counts, "inputs": origins.get(place, "")})
            errors = {plan.id: tx.lane(plan.id).last_error for plan in self._script.plans}
        for plan in self._script.plans:
            row, answerer = rows.get(plan.id, {}), self._answerers.get(plan.id)
            outcome.lanes.append(
                {"lane": plan.id, "kind": plan.kind}
                | {name: row.get(name, 0) for name in ("done", "failed", "parked")}
                | {name: answerer.sources[name] if answerer else 0 for name in SOURCES}
                | {"error": errors[plan.id]}
            )
            if row.get("parked"):
                outcome.parked += [
                    {"lane": plan.id} | {k: it[k] for k in ("place", "data", "cause", "error")}
                    for it in call("lane.parked", {"lane": plan.id})
                ]
            elif row.get("blocked"):
                outcome.problems.append(f"Lane {plan.id!r} is blocked. {row['why']}")
        return outcome


def _arrivals(tx: Transaction, place: str) -> Iterator[Data]:
    read, after = statements.versions_in_place, 0
    while rows := tx.session.rows(read, of_place=place, after=after, limit=512):
        yield from (read_token(tx.session, row).data for row in rows)
        after = rows[-1][0]


def _without_clocks(plan: Plan) -> Data:
    """Nothing ticks, times out or backs off by itself. A free path's learned data stays behind."""

    def timeless(fields: Data) -> Data:
        return {name: value for name, value in fields.items() if name not in _BY_THE_CLOCK}

    document = timeless(plan.plain_document) | {"retry": {"maxAttempts": 1}}
    document["action"] = timeless(document.get("action", {}))
    return document | ({"schedule": _NEVER} if needs_a_tick(plan) else {})
