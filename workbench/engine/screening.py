"""How a lane with a free path shares its fires between that path and its action.

A runner's screen judges the waiting inputs in batches, away from the writer. Judging has no
effect, so it takes no claim, and a sure answer is recorded as a pure lane's would be.
"""

from collections.abc import Collection
from hashlib import blake2b
from typing import Final, NamedTuple, Protocol

from workbench.core.inscription import FreePathSpec
from workbench.core.outcome import Result
from workbench.core.plan import Plan
from workbench.core.tokens import Binding
from workbench.engine.transaction import Transaction

FREE: Final = "free"
AUDIT: Final = "audit"

# What tokens that were set aside wait for. No alias is in them, so no partner makes this news.
FOR_AUDIT: Final = "audit"
FOR_ACTION: Final = "action"


class Verdict(NamedTuple):
    result: Result | None = None
    """None when the free path is not sure."""
    sampled: bool = False


class Audit(NamedTuple):
    """A sure input that the action answered too."""

    plan: Plan
    binding: Binding
    free: Result
    paid: Result


class Screen(Protocol):
    def verdict(self, plan: Plan, inputs: str, binding: Binding) -> Verdict | None:
        """None if it has yet to look. It will, and then wakes the lane."""

    def forget(self, plan: Plan, inputs: str) -> None: ...

    def is_reading(self, places: Collection[str], but: str) -> bool:
        """Whether another lane waits for its verdicts on tokens in any of these places."""

    def judge(self, tx: Transaction) -> None:
        """Count the transaction's audits, and withdraw a free path whose agreement has fallen."""


def is_sampled(spec: FreePathSpec, inputs: str) -> bool:
    """Whether a fire is in the audit's sample. Every runner agrees, and content plays no part."""
    draw = blake2b(f"{spec.learned} {inputs}".encode(), digest_size=6).digest()
    return int.from_bytes(draw) < spec.audit * 2**48


def may_overtake(plan: Plan) -> bool:
    """Whether sure tokens may pass those that wait for the action."""
    driver = plan.presets.driver
    return not (plan.single or plan.inscription.schedule) and driver is not None and driver.plain
