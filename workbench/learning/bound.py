"""The bound on agreement: exact binomial tests, in an order fixed before any held-out answer.

Testing stops at the first failure. A false claim can then only be made by passing the first
threshold whose agreement is too low, so the tests share one chance of error without dividing it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from workbench.learning.arrays import Array

RISK = 0.05
LEAST_CERTAINTY = 0.5
_STEPS = 200


@dataclass(frozen=True)
class Claim:
    agreement: float
    risk: float = RISK

    @property
    def fewest_cases(self) -> int:
        """That can prove it, when none of them is a mistake."""
        return math.ceil(math.log(self.risk) / math.log(self.agreement))

    def lower_bound(self, cases: int, mistakes: int) -> float:
        """Clopper and Pearson's."""
        right = cases - mistakes
        return float(stats.beta.ppf(self.risk, right, mistakes + 1)) if right else 0.0

    def mistakes_allowed(self, cases: Array) -> Array:
        allowed: Array = stats.binom.ppf(self.risk, cases, 1 - self.agreement) - 1
        return allowed


@dataclass(frozen=True)
class Outlook:
    """What the training cases foretell of the test."""

    start: float
    """The coverage at which it is likeliest to pass."""
    chance: float
    coverage: float
    mistakes: float
    """Among the training cases, at that coverage."""


def outlook(certainties: Array, right: Array, held_out: int, claim: Claim) -> Outlook:
    cases, mistakes = tally(certainties, right, thresholds(certainties))
    if not cases.any():
        return Outlook(1, 0, 0, 0)
    coverage = cases / len(right)
    tested = np.floor(coverage * held_out)
    allowed = claim.mistakes_allowed(tested)
    chance = np.nan_to_num(stats.binom.cdf(allowed, tested, (mistakes + 0.5) / (cases + 1)))
    start = np.flatnonzero(chance >= chance.max() * 0.995)[-1]
    reached = np.minimum.accumulate(chance[start:])
    return Outlook(
        coverage[start],
        chance[start],
        float(reached @ np.diff(coverage[start:], prepend=0)),
        float(reached @ np.diff(mistakes[start:], prepend=0)),
    )


def thresholds(levels: Array, start: float = 0) -> Array:
    """From the one that covers the share `start` of the cases, down to the least certainty."""
    ranked = np.sort(levels)[::-1]
    places = np.ceil(np.linspace(max(start, 1 / _STEPS), 1, _STEPS) * len(ranked) - 1e-9)
    steps = np.unique(ranked[places.astype(int) - 1])[::-1]
    steps = steps[steps > LEAST_CERTAINTY]
    # The last one covers no training case more than the least certainty does.
    if len(steps) and steps[-1] == ranked[ranked > LEAST_CERTAINTY][-1]:
        steps = steps[:-1]
    return np.append(steps, LEAST_CERTAINTY)


def tally(certainties: Array, right: Array, steps: Array) -> tuple[Array, Array]:
    """The number of sure cases at each threshold, and of mistakes among them."""
    sure = certainties >= steps[:, None]
    return sure.sum(axis=1), (sure & ~right).sum(axis=1)


def certify(
    certainties: Array, right: Array, steps: Array, claim: Claim
) -> tuple[float, float] | None:
    """The lowest threshold that is proven, and the bound that holds for it.

    The bound at a threshold that the data chose would be too high, so only the claim is made.
    When every test passes, the least of their bounds is valid (Hsu and Berger's stepwise bound).
    """
    proven, least = None, 1.0
    for step, cases, mistakes in zip(steps, *tally(certainties, right, steps), strict=True):
        least = min(least, claim.lower_bound(cases, mistakes))
        if least < claim.agreement:
            return None if proven is None else (proven, claim.agreement)
        proven = float(step)
    return float(steps[-1]), least
