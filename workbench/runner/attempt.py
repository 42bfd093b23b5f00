"""One attempt at an action that runs on the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from workbench.core.outcome import Fault, Outage, Result, Usage
from workbench.core.plan import Plan, Setup
from workbench.core.tokens import Binding, tokens_of
from workbench.core.values import canonical, encode
from workbench.engine import budgets, claims
from workbench.engine.claims import Claim, Suspended
from workbench.engine.reader import Reader
from workbench.engine.transaction import Transaction
from workbench.engine.writer import Writer
from workbench.errors import Invalid, StorageError, WorkbenchError
from workbench.kinds.protocol import Action, ExecutorAction, Resources
from workbench.store import schema, statements
from workbench.vault import scrub

if TYPE_CHECKING:
    from workbench.runner.runner import Runner

T = TypeVar("T")
Ended = Result | Fault | Outage | Suspended
decode_answer = msgspec.json.Decoder(tuple[Result, Usage, float]).decode


class Purse:
    """The reservations that this process has open."""

    def __init__(self) -> None:
        self.open = 0
        self.settled = asyncio.Event()
        self.queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """For each lane, the fires that wait for room under a cap."""


class Services(msgspec.Struct):
    uid: str
    writer: Writer
    reader: Reader
    resources: Resources
    purse: Purse
    runner: "Runner"


def action_of(plan: Plan) -> Action:
    assert isinstance(plan.effect, Action)
    return plan.effect


def executor_action(plan: Plan, setup: Setup) -> ExecutorAction | None:
    """The lane's action, if executors run it."""
    action = plan.effect
    return action if isinstance(action, ExecutorAction) and action.on_executor(setup) else None


def lack_of(action: Action, resources: Resources) -> Outage | None:
    try:
        return action.lacks(resources)
    except WorkbenchError as error:
        return Outage("no_provider", str(error))


def lacks_here(plan: Plan, resources: Resources) -> Outage | None:
    """What keeps a runner from performing the lane's action."""
    action = action_of(plan)
    if (outage := lack_of(action, resources)) or not action.on_executor(resources):
        return outage
    return Outage("no_executor", "A command runs only on an executor.")


def scrubbed(outcome: Ended, secrets: Collection[str]) -> Ended:
    if not secrets:
        return outcome
    if isinstance(outcome, Result):
        parts = [outcome.value, outcome.text, outcome.meta]
        value, text, meta = scrub(parts, secrets)
        emits = outcome.emits and [(to, scrub(data, secrets)) for to, data in outcome.emits]
        return Result(value, text, meta, outcome.each, emits)
    if isinstance(outcome, Suspended):
        request = outcome.request and (outcome.request[0], scrub(outcome.request[1], secrets))
        return replace(outcome, saved=scrub(outcome.saved, secrets), request=request)
    message = scrub(outcome.message, secrets)
    if isinstance(outcome, Outage):
        return Outage(outcome.reason, message, outcome.retry_after)
    return Fault(outcome.code, message, passing=outcome.passing, **scrub(outcome.facts, secrets))


def idempotency_key(uid: str, claim: Claim) -> str:
    """It follows from the inputs, so even a fire that was parked and retried keeps its key."""
    by_hand = claim.progress.by and claim.plan.presets.progress != "consume"
    occasion = claim.started if by_hand else claim.progress.tick
    return sha256(canonical([uid, claim.plan.id, claim.inputs, occasion])).hexdigest()[:32]


def answer_key(purchase: Any, binding: Binding) -> str:
    """What an answer that was bought ahead of its fire is kept under."""
    ids = [token.id for bound in binding.values() for token in tokens_of(bound)]
    return sha256(canonical([purchase, ids])).hexdigest()


def cancelled_within() -> Fault:
    return Fault("cancelled", "The action was cancelled from within.", passing=True)


def timed_out(plan: Plan) -> Fault:
    return overran(plan.timeout or 0.0, action_of(plan))


def overran(seconds: float, action: Action) -> Fault:
    message = f"The action took longer than its {seconds:g} s. Raise 'timeoutMs' if it may."
    if action.repeatable:
        return Fault("timeout", message, passing=action.retries_timeout)
    return Fault("timeout", message, outcome="unknown")


def unforeseen(plan: Plan, message: str) -> Fault:
    if action_of(plan).repeatable:
        return Fault("internal", message)
    return Fault("internal", message, outcome="unknown")


class Attempt:
    def __init__(self, services: Services, claim: Claim, *, preview: bool = False) -> None:
        self.services, self.claim, self.preview = services, claim, preview
        self._concealed: set[str] = set()
        self.resources, self.binding = services.resources, claim.binding
        self.scope = claim.plan.scope(claim.binding, claim.started, meta=True)
        self.idempotency_key = idempotency_key(services.uid, claim)
        self.saved, self.woken_by = claim.progress.saved, claim.progress.woken_by
        self.usage: Usage | None = None
        """What this attempt has spent."""
        self.reused: tuple[Usage, float] | None = None
        """The usage and seconds of an answer that it did not have to buy."""

    async def run(self) -> Ended:
        plan = self.claim.plan
        try:
            async with asyncio.timeout(plan.timeout):
                outcome: Ended = await action_of(plan).perform(self)
        except (Fault, Outage) as setback:
            outcome = setback
        except TimeoutError:
            outcome = timed_out(plan)
        except Invalid as error:
            outcome = Fault(error.facts.get("code", "bad_input"), str(error))
        except StorageError as error:
            outcome = Outage("no_provider", str(error))
        except Exception as error:
            outcome = unforeseen(plan, f"{type(error).__name__}: {error}")
        return scrubbed(outcome, self._concealed)

    def secrets(self) -> Mapping[str, str]:
        secrets = self.resources.secrets(self.claim.plan.id)
        self._concealed.update(secrets.values())
        return secrets

    def conceal(self, secret: str) -> None:
        self._concealed.add(secret)

    def scrub(self, value: Any) -> Any:
        return scrub(value, self._concealed)

    async def _write(self, job: Callable[[Transaction], T]) -> T:
        return await asyncio.wrap_future(self.services.writer.submit(job))

    async def checkpoint(self, state: Any) -> None:
        claim, saved = self.claim, scrub(state, self._concealed)
        if not self.preview:
            claim.progress = await self._write(lambda tx: claims.checkpoint(tx, claim, saved))

    async def spend(
        self, worst_case: Usage, call: Callable[[], Awaitable[tuple[T, Usage]]], *, free: bool
    ) -> T:
        lane, purse = self.claim.plan.id, self.services.purse
        limits = self.resources.setting(budgets.BUDGETS)
        so_far = self.claim.progress.usage + (self.usage or Usage())
        budgets.check_fire(limits, lane, so_far, worst_case)
        reservation = None
        if not free or budgets.is_capped(limits, lane):
            reservation = await self._reserve(worst_case, free)
        # A call that is cut short may be billed in full; one that is turned down is not billed.
        charged = worst_case
        try:
            answer, charged = await call()
            self.usage = (self.usage or Usage()) + charged
            return answer
        except Exception:
            charged = Usage()
            raise
        finally:
            if reservation:
                self.services.writer.submit(lambda tx: budgets.settle(tx, reservation, charged))
                purse.open -= 1
                purse.settled.set()
                purse.settled = asyncio.Event()

    async def _reserve(self, worst_case: Usage, free: bool) -> budgets.Reservation:
        lane, purse = self.claim.plan.id, self.services.purse

        async def ask() -> budgets.Reservation | Outage:
            granted = await self._write(lambda tx: budgets.reserve(tx, lane, worst_case, free=free))
            purse.open += not isinstance(granted, Outage)
            return granted

        if not purse.queues[lane].locked() and not isinstance(granted := await ask(), Outage):
            return granted
        # One at a time, or each call that ends would set every waiter writing.
        async with purse.queues[lane]:
            while True:
                settled = purse.settled
                if not isinstance(granted := await ask(), Outage):
                    return granted
                if not (purse.open or settled.is_set()):
                    raise granted
                await settled.wait()  # calls in flight will give back most of what they reserved

    async def once(self, request: Any, buy: Callable[[], Awaitable[Result]]) -> Result:
        services, claim, lane = self.services, self.claim, self.claim.plan.id
        if not (self.preview or services.writer.catalog.lanes[lane].previewed):
            return await buy()
        key = answer_key(request, claim.binding)
        with services.reader.snapshot() as tx:
            row = tx.session.row(statements.read_answer, of_lane=lane, of_request=key)
        if row:
            result, usage, seconds = decode_answer(row[0])
            self.reused = usage, seconds
            claim.progress = replace(claim.progress, usage=claim.progress.usage + usage)
            return result
        began = asyncio.get_running_loop().time()
        result = await buy()
        if self.preview:
            seconds = asyncio.get_running_loop().time() - began
            answer = encode((scrubbed(result, self._concealed), self.usage or Usage(), seconds))

            def keep(tx: Transaction) -> None:
                tx.session.insert(schema.answers, [(lane, key, answer)], "replace")
                tx.lanes[lane].previewed = tx.wrote = True

            await self._write(keep)
        return result
