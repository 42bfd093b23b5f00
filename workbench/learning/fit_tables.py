"""Fitting a template, or a lookup by the fewest fields that decide."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from workbench.language import identity
from workbench.learning.arrays import Array
from workbench.learning.fitting import Fit, Lesson, cross_fitted, verdicts_for
from workbench.learning.forms import UNSURE, Lookup, Template
from workbench.learning.inputs import MOST_KEYS, of_kind
from workbench.learning.values import Path, folded, lone_share, read

_MOST_FIELDS = 10


def fit_template(lesson: Lesson) -> Fit:
    return cross_fitted(lesson, [], lambda cases: Template(verdicts_for(lesson, [cases])[0]))


def fit_lookup(lesson: Lesson) -> Fit | None:
    columns = {}
    for path in of_kind(lesson.fields, "category", "number", "tags", "name"):
        keys = [identity(folded(read(given, path))) for given in lesson.inputs]
        if len(set(keys)) > 1 and lone_share(keys) < 0.5:
            columns[path] = np.unique(np.array(keys, object), return_inverse=True)[1]
    if not columns:
        return None

    def rows(by: tuple[Path, ...]) -> Array:
        numbers = np.zeros(len(lesson.inputs), int)
        for path in by:
            numbers = np.unique(numbers * len(numbers) + columns[path], return_inverse=True)[1]
        return numbers

    def merit(by: tuple[Path, ...]) -> float:
        return _agreeing_neighbours(rows(by), lesson.outcomes) - 0.002 * len(by)

    best = sorted(columns, key=lambda path: -merit((path,)))[:_MOST_FIELDS]
    choices = [by for size in (1, 2, 3) for by in combinations(best, size)]
    by = max([*choices, tuple(best)], key=merit)
    numbers = rows(by)

    def fit(cases: Array) -> Lookup:
        alike = defaultdict(list)
        for case in cases:
            alike[numbers[case]].append(case)
        groups = sorted(alike.values(), key=len, reverse=True)[:MOST_KEYS]
        table = [
            ([read(lesson.inputs[group[0]], path) for path in by], verdict)
            for group, verdict in zip(groups, verdicts_for(lesson, groups), strict=True)
            if verdict != UNSURE
        ]
        return Lookup(list(by), table)

    return cross_fitted(lesson, list(by), fit)


def _agreeing_neighbours(rows: Array, outcomes: Array) -> float:
    """The chance that another case in the same row has the same outcome."""
    _, cells, same = np.unique(rows * len(rows) + outcomes, return_inverse=True, return_counts=True)
    return float(np.mean((same[cells] - 1) / np.maximum(np.bincount(rows)[rows] - 1, 1)))
