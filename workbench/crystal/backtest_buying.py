"""A candidate prompt's answers for recorded inputs, each bought at most once."""

import asyncio
import time
from statistics import fmean
from typing import Any

import msgspec

from workbench.core import events
from workbench.core.outcome import Fault, Outage, Result, Usage
from workbench.core.plan import Plan
from workbench.core.tokens import Binding
from workbench.core.values import encode
from workbench.crystal.recorded import Recorded
from workbench.engine.claims import Claim
from workbench.engine.recorder import AT_FIRST, add_totals, fault_of
from workbench.engine.state import Totals
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, Refused
from workbench.kinds.llm import LlmAction
from workbench.llm.exchange import Request, estimate_usage
from workbench.llm.headless.provider import HeadlessLLM
from workbench.llm.served import ServedLLM
from workbench.runner import Call
from workbench.runner.attempt import action_of, answer_key, decode_answer
from workbench.store import schema, statements

TYPICAL_REPLY = "x" * 400


def usage_of(past: Recorded) -> Usage:
    return msgspec.convert(past.fire.details().get("usage", {}), Usage)


class Question(msgspec.Struct):
    """One request, and the cases that would all make it."""

    request: Request
    cases: list[tuple[Recorded, Binding]]
    keys: list[str]
    """Its own, and then one for each case."""
    answer: Result | Fault | None = None
    usage: Usage = Usage()


class Order:
    """Built in a snapshot. It then knows what is answered already, and what the rest will cost."""

    def __init__(self, call: Call, plan: Plan, cases: list[tuple[Recorded, Binding]]) -> None:
        action = action_of(plan)
        assert isinstance(action, LlmAction)
        self._call, self._plan = call, plan
        self._action = action
        try:
            self.llm = self._action.llm(call.runner.resources)
        except Outage as outage:
            raise Refused(f"The candidate cannot be tried. {outage.message}") from None
        self._unaskable: dict[int, Fault] = {}
        self._questions: dict[str, Question] = {}
        self.spent = Usage()
        for past, binding in cases:
            self._add(past, binding)
        self.to_buy: list[Question] = [q for q in self._questions.values() if not self._recall(q)]

    def _add(self, past: Recorded, binding: Binding) -> None:
        try:
            request = self._action.request(self._plan.scope(binding, past.fire.at, meta=True))
        except Invalid as error:
            self._unaskable[past.fire.id] = fault_of(error)
            return
        purchase = self._action.purchase(self.llm, request)
        key = answer_key(purchase, {})
        question = self._questions.setdefault(key, Question(request, [], [key]))
        question.cases.append((past, binding))
        question.keys.append(answer_key(purchase, binding))

    def _recall(self, question: Question) -> bool:
        session = self._call.tx.session
        for key in question.keys:
            if row := session.row(statements.read_answer, of_lane=self._plan.id, of_request=key):
                question.answer, question.usage, _ = decode_answer(row[0])
                return True
        for past, _ in question.cases:
            action, usage = past.plan.effect and action_of(past.plan), usage_of(past)
            if isinstance(action, LlmAction) and usage.llm == self.llm.label:
                asked = action.request(past.plan.scope(past.binding, past.fire.at, meta=True))
                if answer_key(action.purchase(self.llm, asked), {}) == question.keys[0]:
                    question.answer, question.usage = past.result, usage
                    return True
        return False

    def likely_cost(self) -> float | None:
        """None where the price is unknown. Replies are taken to be as long as they were."""
        if not self.to_buy:
            return 0.0
        usages = [usage_of(past) for question in self.to_buy for past, _ in question.cases[:1]]
        if isinstance(self.llm, HeadlessLLM):
            return None
        if not isinstance(self.llm, ServedLLM):
            return sum(usage.cost_usd or 0 for usage in usages if usage.llm == self.llm.label)
        from workbench.llm.prices import Tariff

        guesses = [estimate_usage(question.request, TYPICAL_REPLY) for question in self.to_buy]
        replies = [usage.output_tokens for usage in usages if usage.calls]
        typical = Usage(
            input_tokens=round(fmean(guess.input_tokens for guess in guesses)),
            output_tokens=round(fmean(replies or [guesses[0].output_tokens])),
        )
        each = Tariff(self.llm.endpoint).charge(typical).cost_usd
        return None if each is None else each * len(self.to_buy)

    def buy(self) -> None:
        self._call.runner.loop.run(self._buy_all())

    async def _buy_all(self) -> None:
        left, done = list(reversed(self.to_buy)), 0
        outages: list[Outage] = []

        async def buy_in_turn() -> None:
            nonlocal done
            while left and not outages:
                try:
                    await self._buy(left.pop())
                except Outage as outage:
                    outages.append(outage)
                done += 1
                if self._call.progress:
                    self._call.progress(done)

        try:
            await asyncio.gather(
                *(buy_in_turn() for _ in range(self._plan.inscription.concurrency))
            )
        finally:
            accounted = self._call.runner.writer.submit(self._account)
        await asyncio.wrap_future(accounted)
        if outages:
            raise Refused(
                f"The backtest stopped early, and keeps what it has bought. {outages[0].message}"
            )

    async def _buy(self, question: Question) -> None:
        (past, binding), retry, began = question.cases[0], self._plan.retry, time.monotonic()
        for tries in range(1, retry.max_attempts + 1):
            claim = Claim(0, self._plan, binding, past.fire.at, past.fire.inputs, AT_FIRST)
            attempt, outcome = await self._call.runner.performer.rehearse(claim)
            question.usage += attempt.usage or Usage()
            self.spent += attempt.usage or Usage()
            if isinstance(outcome, Outage) and outcome.reason == "rate_limit":
                delay = min(outcome.retry_after or 2**tries, 60)
            elif isinstance(outcome, Fault) and outcome.passing:
                delay = retry.delay(tries)
            else:
                break
            await asyncio.sleep(delay if tries < retry.max_attempts else 0)
        if isinstance(outcome, Outage):
            raise outcome
        question.answer = outcome
        if isinstance(outcome, Result):
            # Under each case's key too, so that a redo after deploying it pays nothing. Only the
            # first was paid for.
            seconds, lane = time.monotonic() - began, self._plan.id
            paid, shared = question.usage, Usage(question.usage.llm)
            rows = [(lane, question.keys[0], encode((outcome, paid, seconds)))]
            rows += [(lane, key, encode((outcome, shared, 0))) for key in question.keys[2:]]
            await asyncio.wrap_future(self._call.runner.writer.submit(lambda tx: _keep(tx, rows)))

    def _account(self, tx: Transaction) -> None:
        """Money that was spent shows in usage(). A free LLM leaves no trace."""
        if self.spent.cost_usd != 0:
            lane = tx.lanes[self._plan.id]
            add_totals(lane, self._plan, Totals(usage=self.spent))
            about: dict[str, Any] = {"lane": lane.id, "version": lane.version}
            detail = {"usage": self.spent, "backtest": True}
            tx.record(events.LANE_PREVIEWED, self._call.actor, **about, detail=detail)

    def answers(self) -> dict[int, Result | Fault | None]:
        """By the id of the recorded fire."""
        asked = {p.fire.id: q.answer for q in self._questions.values() for p, _ in q.cases}
        return asked | self._unaskable

    def running_cost(self) -> float | None:
        """What these fires would have cost with the candidate as the lane."""
        usages = (q.usage for q in self._questions.values() for _ in q.cases)
        return sum(usages, Usage()).cost_usd


def _keep(tx: Transaction, rows: list[tuple[str, str, str]]) -> None:
    tx.session.insert(schema.answers, rows, "replace")
    tx.wrote = True
