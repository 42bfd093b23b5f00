"""Choosing the most readable form that does the job, from the training cases alone."""

import math
from collections.abc import Iterator
from dataclasses import replace

from workbench.learning.arrays import Array
from workbench.learning.bound import Claim, Outlook, outlook
from workbench.learning.fit_classifier import fit_classifier
from workbench.learning.fit_rules import fit_rules
from workbench.learning.fit_tables import fit_lookup, fit_template
from workbench.learning.fitting import Fit, Lesson
from workbench.learning.forms import Lookup
from workbench.learning.inputs import of_kind

_READABILITY = 0.03
"""The coverage that a more readable form may give up."""
_ROWS_AT_A_GLANCE = 50


def choose(lesson: Lesson, held_out: int, claim: Claim, model: str | None) -> tuple[Fit, Outlook]:
    fits = (fit for fit in _fits(lesson, model) if fit)
    best = next(fits)
    hope = _outlook(best, lesson, held_out, claim)
    while not _unbeatable(best, hope, lesson) and (fit := next(fits, None)):
        other = _outlook(fit, lesson, held_out, claim)
        # Where neither is likely to pass, the more accurate one gives the better advice.
        faint = max(other.coverage, hope.coverage) < _READABILITY
        closer = _right(fit, lesson).mean() > _right(best, lesson).mean()
        if _clearly_better(other, hope) or (faint and closer):
            best, hope = fit, other
    return best, hope


def _fits(lesson: Lesson, model: str | None) -> Iterator[Fit | None]:
    yield fit_template(lesson)
    lookup = fit_lookup(lesson)
    if lookup and _reads_well(lookup, lesson):
        yield lookup
        yield fit_rules(lesson)
    else:
        yield fit_rules(lesson)
        yield lookup
    yield fit_classifier(lesson, model)


def _reads_well(fit: Fit, lesson: Lesson) -> bool:
    assert isinstance(fit.form, Lookup)
    numbers = set(fit.reads) & set(of_kind(lesson.fields, "number"))
    return len(fit.form.rows) <= _ROWS_AT_A_GLANCE and not numbers


def _outlook(fit: Fit, lesson: Lesson, held_out: int, claim: Claim) -> Outlook:
    right = _right(fit, lesson)
    found = outlook(lesson.fairly(fit.certainties), right, held_out, claim)
    return replace(found, mistakes=found.mistakes * lesson.fair.sum() / len(right))


def _right(fit: Fit, lesson: Lesson) -> Array:
    return lesson.fairly(fit.guesses == lesson.outcomes[: len(fit.guesses)])


def _unbeatable(fit: Fit, hope: Outlook, lesson: Lesson) -> bool:
    return bool(_right(fit, lesson).all()) or (
        hope.coverage >= 1 - _READABILITY and hope.mistakes <= 4
    )


def _clearly_better(other: Outlook, hope: Outlook) -> bool:
    """Fewer mistakes count too: a form that never gives a rare answer may still pass the test."""
    gain = other.coverage - hope.coverage
    fewer = other.mistakes < hope.mistakes - 2 * math.sqrt(hope.mistakes)
    return gain > _READABILITY or (gain > -_READABILITY and fewer)
