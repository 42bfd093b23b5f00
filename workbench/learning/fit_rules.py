"""Fitting a small decision tree, and writing its leaves as ArcQL."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import chi2
from sklearn.tree import DecisionTreeClassifier

from workbench.language import as_text, identity
from workbench.learning import arcql
from workbench.learning.arrays import Array
from workbench.learning.fitting import Fit, Lesson, cross_fitted, verdicts_for
from workbench.learning.forms import UNSURE, Rules
from workbench.learning.values import Path, is_number, read, words

_MOST_RULES = 24
_MOST_VALUES = 60
_MOST_KEYWORDS = 60
_LONGEST_VALUE = 200
_BITS_FOR_A_SPLIT = 10
"""Chance alone gains a few bits from the best of many splits."""

Terms = dict[tuple[int, bool], str]
"""By question and side, so that a tighter limit replaces a looser one."""


@dataclass
class Question:
    path: Path
    answers: Array
    """True or false, or a number, with infinity for null."""
    no: str = ""
    yes: str = ""
    excludes_others: bool = False


def fit_rules(lesson: Lesson) -> Fit | None:
    questions = [question for question in _questions(lesson) if len(set(question.answers)) > 1]
    if not questions:
        return None
    # Ranks, because the tree works in float32, which cannot tell large numbers apart.
    ranks = np.column_stack([np.unique_inverse(q.answers)[1].astype(np.float32) for q in questions])
    used: list[Path] = []

    def fit(cases: Array) -> Rules:
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=_MOST_RULES,
            min_samples_leaf=3,
            min_impurity_decrease=_BITS_FOR_A_SPLIT / len(cases),
            random_state=0,
        ).fit(ranks[cases], _common(lesson.outcomes[cases]))
        used[:] = dict.fromkeys(questions[n].path for n in tree.tree_.feature if n >= 0)
        found = sorted(
            _leaves(tree.tree_, 0, cases, {}, questions, ranks), key=lambda x: -len(x[1])
        )
        verdicts = verdicts_for(lesson, [group for _, group in found])
        rows = zip((text for text, _ in found), verdicts, strict=True)
        return Rules([(text, verdict) for text, verdict in rows if text and verdict != UNSURE])

    return cross_fitted(lesson, used, fit)


def _common(outcomes: Array) -> Array:
    """Outcomes too rare for a rule count as one."""
    return np.where(np.bincount(outcomes)[outcomes] >= 3, outcomes, -1)


def _leaves(
    tree: Any, node: int, cases: Array, terms: Terms, questions: list[Question], ranks: Array
) -> Iterator[tuple[str, Array]]:
    if (asked := tree.feature[node]) < 0:
        yield " AND ".join(terms.values()), cases
        return
    question, above = questions[asked], ranks[cases, asked] > tree.threshold[node]
    low, high = cases[~above], cases[above]
    no, yes = (question.no, question.yes) if question.yes else _limits(question, low, high)
    yield from _leaves(
        tree, tree.children_left[node], low, terms | {(asked, False): no}, questions, ranks
    )
    if question.excludes_others:
        terms = {key: t for key, t in terms.items() if questions[key[0]].path != question.path}
    yield from _leaves(
        tree, tree.children_right[node], high, terms | {(asked, True): yes}, questions, ranks
    )


def _limits(question: Question, low: Array, high: Array) -> tuple[str, str]:
    field = arcql.field(question.path)
    below, above = float(question.answers[low].max()), float(question.answers[high].min())
    if math.isinf(above):
        return f"{field} != null", f"{field} == null"
    limit = _roundest(below, above)
    under, over = ("<", ">=") if limit == above else ("<=", ">")
    higher = f"{field} {over} {limit}"
    if math.isinf(question.answers[high].max()):
        higher = f"({higher} OR {field} == null)"
    return f"{field} {under} {limit}", higher


def _roundest(low: float, high: float) -> float:
    """The number in the range that a person would most likely have chosen."""
    middle = low / 2 + high / 2
    guesses = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18)))
    limit = next((guess for guess in guesses if low <= guess <= high), low)
    return int(limit) if limit.is_integer() else limit


def _questions(lesson: Lesson) -> Iterator[Question]:
    for field in lesson.fields:
        path, name = field.path, arcql.field(field.path)
        values = [read(given, path) for given in lesson.inputs]
        if field.kind == "number" or (field.kind == "category" and all(map(is_number, values))):
            yield Question(path, np.array([v if is_number(v) else math.inf for v in values], float))
        elif field.kind in ("category", "name"):
            keys = list(map(identity, values))
            for key, _ in Counter(keys).most_common(_MOST_VALUES):
                value = values[keys.index(key)]
                if len(text := arcql.literal(value)) <= _LONGEST_VALUE and value == value:
                    answers = np.array([other == key for other in keys])
                    yield Question(path, answers, f"{name} != {text}", f"{name} == {text}", True)
        elif field.kind == "tags":
            lists = [value if isinstance(value, list) else [] for value in values]
            tags = Counter(tag for some in lists for tag in some if isinstance(tag, str))
            for tag, _ in tags.most_common(_MOST_VALUES):
                yield _contains(path, name, tag, lists)
        elif field.kind == "text":
            texts = [as_text(value).lower() for value in values]
            if not all(isinstance(value, str) for value in values):
                name = f"string({name})"
            for word in _keywords(texts, lesson.outcomes):
                yield _contains(path, f"lower({name})", word, texts)


def _contains(path: Path, name: str, part: str, wholes: list[Any]) -> Question:
    answers, text = np.array([part in whole for whole in wholes]), arcql.literal(part)
    return Question(path, answers, f"{name} NOT CONTAINS {text}", f"{name} CONTAINS {text}")


def _keywords(texts: list[str], outcomes: Array) -> list[str]:
    numbers: dict[str, int] = {}
    cells = [
        (case, numbers.setdefault(word, len(numbers)))
        for case, text in enumerate(texts)
        for word in dict.fromkeys(words(text))
    ]
    if not cells:
        return []
    held = sparse.csr_array((np.ones(len(cells)), np.array(cells).T), (len(texts), len(numbers)))
    strength = np.nan_to_num(chi2(held, _common(outcomes))[0]) * (held.sum(axis=0) >= 3)
    vocabulary = list(numbers)
    return [vocabulary[index] for index in np.argsort(-strength, kind="stable")[:_MOST_KEYWORDS]]
