"""What the ways of fitting a form have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.learning.arrays import Array
from workbench.learning.classifier import Classifier
from workbench.learning.forms import UNSURE, Lookup, Rules, Template, Verdict
from workbench.learning.inputs import Field
from workbench.learning.results import Data
from workbench.learning.values import Path

Form = Template | Lookup | Rules | Classifier

FOLDS = 4


@dataclass
class Lesson:
    """The training cases, in random order."""

    inputs: Sequence[Data]
    outcomes: Array
    fair: Array
    parts: Array
    fields: list[Field]
    agreement: float

    def fairly(self, values: Array) -> Array:
        """Of values for the first cases, those for the cases that are like the traffic."""
        fair = self.fair[: len(values)]
        return values[fair] if fair.any() else values

    def verdict(self, outcomes: Array, typical: float) -> Verdict:
        """For cases that a form cannot tell apart. A few cases lean on the typical purity."""
        values, counts = np.unique(outcomes, return_counts=True)
        if counts.max() < max(2, min(0.8, self.agreement) * len(outcomes)):
            return UNSURE
        certainty = (counts.max() + 2 * min(typical, 0.99)) / (len(outcomes) + 2)
        return int(values[counts.argmax()]), round(float(certainty), 6)


@dataclass
class Fit:
    form: Form
    reads: list[Path]
    guesses: Array
    """The outcome for each training case, by a fit that had not seen it."""
    certainties: Array
    """Of those guesses."""
    levels: Array
    """The certainties that the form itself gives, from which thresholds are taken."""


def folds(size: int) -> Iterator[tuple[Array, Array]]:
    cases = np.arange(size)
    for fold in range(FOLDS):
        yield cases[cases % FOLDS != fold], cases[cases % FOLDS == fold]


def cross_fitted(
    lesson: Lesson, reads: list[Path], fit: Callable[[Array], Template | Lookup | Rules]
) -> Fit:
    verdicts = np.zeros((len(lesson.inputs), 2))
    for taught, tested in folds(len(verdicts)):
        verdicts[tested] = fit(taught).prepare()([lesson.inputs[case] for case in tested])
    form = fit(np.arange(len(verdicts)))
    levels = np.array(form.prepare()(lesson.inputs))[:, 1]
    return Fit(form, reads, verdicts[:, 0].astype(int), verdicts[:, 1], levels)


def verdicts_for(lesson: Lesson, groups: Sequence[Array | list[int]]) -> list[Verdict]:
    outcomes = [lesson.outcomes[group] for group in groups]
    purity = sum(np.bincount(some).max() for some in outcomes) / sum(map(len, outcomes))
    return [lesson.verdict(some, purity) for some in outcomes]
