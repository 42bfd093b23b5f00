"""A sequential test of whether a free path's agreement has fallen."""

import math

from msgspec import Struct

from workbench.learning.results import check_agreement

FALSE_ALARMS = 0.01
"""The chance of ever raising the alarm, however long it watches, while the agreement holds."""


class Monitor(Struct, frozen=True):
    """Bets on a fall of each of several sizes, beginning at every audit.

    The stakes sum to one, and no bet gains on average while the agreement holds, so Ville's
    inequality bounds the chance that the winnings ever reach `1 / FALSE_ALARMS`. A fresh stake
    at each audit keeps a long good run from hiding a fall.
    """

    agreement: float
    winnings: tuple[float, ...]
    audited: int = 0
    agreed: int = 0
    fallen: bool = False

    def observe(self, agreed: bool) -> "Monitor":
        winnings = self.winnings
        if not self.fallen:
            stake = (_unstaked(self.audited) - _unstaked(self.audited + 1)) / len(winnings)
            winnings = tuple(
                (won + stake) * (fall / self.agreement if agreed else self._odds_of_miss(fall))
                for won, fall in zip(winnings, _falls(self.agreement), strict=True)
            )
        fallen = sum(winnings) >= 1 / FALSE_ALARMS
        return Monitor(self.agreement, winnings, self.audited + 1, self.agreed + agreed, fallen)

    def _odds_of_miss(self, fall: float) -> float:
        return (1 - fall) / (1 - self.agreement)


def monitor(agreement: float) -> Monitor:
    check_agreement(agreement)
    return Monitor(agreement, (0.0,) * len(_falls(agreement)))


def _falls(agreement: float) -> tuple[float, ...]:
    """Lower agreements, from about twice as many misses to nearly all."""
    return agreement**2, agreement**5, agreement * 0.7, agreement * 0.2


def _unstaked(audits: int) -> float:
    return 1 / math.log(math.e + audits / 20)
