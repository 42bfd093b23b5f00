"""Fitting the classifier: several simple experts, blended by how they do on unseen cases."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from workbench.learning.arrays import Array, Matrix
from workbench.learning.classifier import (
    Choices,
    Classifier,
    Meaning,
    certainty,
    kernel,
    log_softmax,
    nearest,
    strangeness,
)
from workbench.learning.embedding import encoder, unit
from workbench.learning.fitting import Fit, Lesson, folds
from workbench.learning.inputs import of_kind, text_of
from workbench.learning.terms import Sources, Terms
from workbench.learning.values import digest, folded, is_number, read

_MOST_WEIGHTS = 2_500_000
_MOST_TERMS = 60_000
_MOST_VALUES = 200
_MOST_OUTCOMES = 2000
_MOST_EMBEDDED = 8000
_LEAST_CASES = 4
_DIMENSIONS = 160
_BINS = 16


def fit_classifier(lesson: Lesson, model: str | None) -> Fit | None:
    sources = _sources(lesson)
    reads = [*sources.texts, *sources.categories, *(path for path, _ in sources.numbers)]
    if not (reads and lesson.parts.size):
        return None
    model = model if sources.texts else None
    size = min(len(lesson.inputs), _MOST_EMBEDDED) if model else len(lesson.inputs)
    inputs, outcomes = lesson.inputs[:size], lesson.outcomes[:size]
    choices, truth = _choices(outcomes, lesson.parts)
    if not choices.outcomes:
        return None
    terms = Terms.of(inputs, sources, min(_MOST_TERMS, _MOST_WEIGHTS // truth.shape[1]))
    blocks = terms.prepare()(inputs)
    whole = sparse.hstack(blocks, format="csr")
    space = _Space.of(model, [text_of(x, sources.texts) for x in inputs]) if model else None

    unseen = []
    for taught, tested in folds(size):
        experts = _linear_experts([block[taught] for block in blocks], truth[taught], choices)
        opinions = [whole[tested] @ weights + offsets for weights, offsets in experts]
        if space:
            opinions += space.opinions(truth, taught, tested)
        unseen.append((tested, np.stack(opinions, axis=2, dtype=np.float32)))
    opinion = np.zeros((size, *unseen[0][1].shape[1:]), np.float32)
    for tested, stacked in unseen:
        opinion[tested] = stacked
    blend = np.vstack([_blend(opinion[:, a:b], truth[:, a:b]) for a, b in choices.heads])
    guesses, signs = choices.choose((opinion * blend).sum(axis=2))
    signs = np.hstack([signs, strangeness(blocks)])
    judge = _judge(signs, guesses == outcomes)

    experts = _linear_experts(blocks, truth, choices)
    form = Classifier(
        terms,
        Matrix.of(np.sum([w * blend[:, n] for n, (w, _) in enumerate(experts)], axis=0)),
        np.sum([offsets * blend[:, n] for n, (_, offsets) in enumerate(experts)], axis=0).tolist(),
        choices,
        judge,
        space.meaning(truth, blend[:, -2], blend[:, -1]) if space else None,
    )
    levels = certainty(signs, judge) * (guesses >= 0)
    return Fit(form, reads, guesses, levels, levels)


def _sources(lesson: Lesson) -> Sources:
    texts = of_kind(lesson.fields, "text") or of_kind(lesson.fields, "name")
    sources = Sources(texts, [], [])
    for path in of_kind(lesson.fields, "category", "name", "tags", "number"):
        values = [read(given, path) for given in lesson.inputs]
        if path in of_kind(lesson.fields, "number"):
            numbers = np.array([v if is_number(v) else np.inf for v in values], float)
            quantiles = np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="lower")
            edges = np.unique(quantiles[np.isfinite(quantiles)])
            if not texts or _related(np.searchsorted(edges, numbers), lesson):
                sources.numbers.append((path, edges.tolist()))
        elif not texts or _related(np.array([digest(folded(v)) for v in values]), lesson):
            sources.categories.append(path)
    return sources


def _related(values: Array, lesson: Lesson) -> bool:
    """Beside text, a field that has nothing to do with the answer would only add noise."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    numbers = np.where(counts[numbers] >= 5, numbers, -1)
    return any(
        stats.chi2_contingency(stats.contingency.crosstab(numbers, head).count).pvalue < 0.01
        for head in lesson.parts[lesson.outcomes].T
    )


def _choices(outcomes: Array, parts: Array) -> tuple[Choices, Array]:
    """Also marks each case's columns. A field's rare values share one, which is never sure."""
    heads, columns, named = [], [], np.ones(len(parts), bool)
    width = 0
    for values in parts.T:
        counts = np.bincount(values[outcomes], minlength=values.max() + 1)
        common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
        common = common[counts[common] >= _LEAST_CASES]
        place = np.full(len(counts), len(common))
        place[common] = np.arange(len(common))
        named &= place[values] < len(common)
        columns.append(width + place[values])
        heads.append((width, width := width + int(place[values].max()) + 1))
    table, counts = np.column_stack(columns), np.bincount(outcomes, minlength=len(parts))
    truth = np.zeros((len(outcomes), width), np.float32)
    np.put_along_axis(truth, table[outcomes], 1, axis=1)
    kept = [n for n in np.argsort(-counts, kind="stable")[:_MOST_OUTCOMES] if counts[n]]
    chosen = [int(n) if named[n] else -1 for n in kept] if named.any() else []
    return Choices(heads, chosen, table[kept].tolist(), counts[kept].tolist()), truth


def _linear_experts(
    blocks: Sequence[sparse.csr_array], truth: Array, choices: Choices
) -> list[tuple[Array, Array]]:
    """An SVM and naive Bayes for each kind of term, and the labels' frequencies.

    Each is weights for all the terms, and offsets, so that any blend of them is one matrix.
    """
    ends = np.cumsum([block.shape[1] for block in blocks])
    nothing = np.zeros((ends[-1], truth.shape[1]), np.float32)
    prior = np.log((truth.sum(axis=0) + 1) / len(truth))
    experts = [(nothing, prior)]
    for block, end in zip(blocks, ends, strict=True):
        if block.shape[1] == 1:
            continue
        for method in (_support_vectors, _naive_bayes):
            weights, offsets = nothing.copy(), np.zeros(truth.shape[1])
            for a, b in choices.heads:
                found = method(block, truth[:, a:b])
                weights[end - block.shape[1] : end, a:b], offsets[a:b] = found
            experts.append((weights, offsets))
    return experts


def _support_vectors(block: sparse.csr_array, truth: Array) -> tuple[Array, Array]:
    weights, offsets = np.zeros((block.shape[1], truth.shape[1])), np.full(truth.shape[1], -1.0)
    present = np.flatnonzero(truth.any(axis=0))
    if len(present) > 1:
        with warnings.catch_warnings():
            # A rough fit serves: the held-out cases judge it all the same.
            warnings.simplefilter("ignore", ConvergenceWarning)
            machine = LinearSVC(dual=True, tol=0.3, max_iter=30, random_state=0)
            machine.fit(block, truth.argmax(axis=1))
        sides = np.array([-1, 1]) if len(present) == 2 else 1
        weights[:, present], offsets[present] = machine.coef_.T * sides, machine.intercept_ * sides
    return weights, offsets


def _naive_bayes(block: sparse.csr_array, truth: Array) -> tuple[Array, Array]:
    counts = block.T @ truth + 0.02
    logs = np.log(counts / counts.sum(axis=0))
    return (logs - logs.mean(axis=1, keepdims=True)) / 10, np.zeros(truth.shape[1])


def _blend(opinion: Array, truth: Array) -> Array:
    """The experts' weights that make the true values likeliest, repeated for each column."""
    flat, marks = opinion.reshape(-1, opinion.shape[2]), truth.ravel()

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_softmax((flat @ weights.astype(np.float32)).reshape(truth.shape)).ravel()
        slope = (np.exp(logs) - marks) @ flat + 0.1 * weights
        return 0.05 * weights @ weights - float(logs @ marks), slope

    start = np.ones(opinion.shape[2])
    bounds = [(None, None)] + [(0, None)] * (len(start) - 1)
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 40})
    return np.tile(best.x, (truth.shape[1], 1))


def _judge(signs: Array, right: Array) -> list[float]:
    if min(right.sum(), (~right).sum()) < 30:
        # Too few mistakes to learn from, so the blend's own odds stand.
        return [1.0] + [0.0] * signs.shape[1]
    model = LogisticRegression(solver="newton-cholesky").fit(signs, right)
    return [*model.coef_[0].tolist(), float(model.intercept_[0])]


@dataclass
class _Space:
    """The training cases' embeddings, on their main axes."""

    model: str
    centre: Array
    axes: Matrix
    cases: Array

    @classmethod
    def of(cls, model: str, texts: list[str]) -> "_Space":
        vectors = encoder(model).encode(texts)
        centre = vectors.mean(axis=0)
        vectors -= centre
        axes = Matrix.of(np.linalg.eigh(vectors.T @ vectors)[1][:, -_DIMENSIONS:])
        return cls(model, centre, axes, unit(vectors @ axes.array()))

    def opinions(self, truth: Array, taught: Array, tested: Array) -> list[Array]:
        similar = self.cases[tested] @ self.cases[taught].T
        pulled = kernel(similar) @ self._pulls(truth, taught)
        return [pulled, nearest(similar, _members(truth[taught]))]

    def meaning(self, truth: Array, pull: Array, nearness: Array) -> Meaning:
        return Meaning(
            self.model,
            encoder(self.model).fingerprint,
            self.centre.tolist(),
            self.axes,
            Matrix.of(self.cases),
            Matrix.of(self._pulls(truth, np.arange(len(truth))) * pull),
            [some.tolist() for some in _members(truth)],
            nearness.tolist(),
        )

    def _pulls(self, truth: Array, taught: Array) -> Array:
        cases = self.cases[taught]
        gram = np.empty((len(cases), len(cases)), np.float32)
        for at in range(0, len(cases), 500):
            gram[at : at + 500] = kernel(cases[at : at + 500] @ cases.T)
        gram.flat[:: len(cases) + 1] += 0.1
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        pulls: Array = linalg.cho_solve(factor, truth[taught], check_finite=False)
        return pulls


def _members(truth: Array) -> list[Array]:
    return [np.flatnonzero(column) for column in truth.T]
