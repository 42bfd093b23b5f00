"""Fitting the classifier: several simple experts, blended by how they do on unseen cases."""

import numpy as np
from scipy import optimize, sparse, stats
from sklearn.linear_model import LogisticRegression

from workbench.learning.arrays import Array, Matrix
from workbench.learning.classifier import Choices, Classifier, Judge, log_softmax, strangeness
from workbench.learning.experts import linear_experts, network
from workbench.learning.fit_meaning import MOST_EMBEDDED, Space
from workbench.learning.fitting import Fit, Lesson, folds
from workbench.learning.inputs import of_kind, text_of
from workbench.learning.terms import Sources, Terms
from workbench.learning.values import digest, folded, is_number, read

_MOST_WEIGHTS = 2_500_000
_MOST_TERMS = 32_000
_MOST_VALUES = 200
_MOST_OUTCOMES = 2000
_MOST_CHARACTERS = 4_000_000
_LEAST_CASES = 4
_BINS = 16


def fit_classifier(lesson: Lesson, model: str | None) -> Fit | None:
    sources = _sources(lesson)
    reads = [*sources.texts, *sources.categories, *(path for path, _ in sources.numbers)]
    if not (reads and lesson.parts.size):
        return None
    model = model if sources.texts else None
    lengths = np.cumsum([len(text_of(given, sources.texts)) for given in lesson.inputs])
    size = min(int((lengths <= _MOST_CHARACTERS).sum()), MOST_EMBEDDED if model else len(lengths))
    inputs, outcomes = lesson.inputs[:size], lesson.outcomes[:size]
    choices, truth = _choices(outcomes, lesson.parts)
    if not choices.outcomes:
        return None
    terms = Terms.of(inputs, sources, min(_MOST_TERMS, _MOST_WEIGHTS // truth.shape[1]))
    blocks = terms.prepare()(inputs)
    whole = sparse.hstack(blocks, format="csr")
    space = Space.of(model, [text_of(x, sources.texts) for x in inputs]) if model else None

    unseen = []
    for taught, tested in folds(size):
        experts = linear_experts([block[taught] for block in blocks], truth[taught], choices.heads)
        inner, outer = network(whole[taught], truth[taught], choices.heads)
        opinions = [whole[tested] @ weights + offsets for weights, offsets in experts]
        opinions.append(np.maximum(whole[tested] @ inner, 0) @ outer)
        if space:
            opinions += space.opinions(truth, taught, tested)
        unseen.append(np.stack(opinions, axis=2, dtype=np.float32))
    opinion = np.concatenate(unseen)[np.argsort(np.hstack([tested for _, tested in folds(size)]))]
    blend = np.vstack([_blend(opinion[:, a:b], truth[:, a:b]) for a, b in choices.heads])
    picks, signs = choices.choose((opinion * blend).sum(axis=2))
    guesses, signs = np.array(choices.outcomes)[picks], np.hstack([signs, strangeness(blocks)])
    judge = _judge(signs, picks, guesses == outcomes, choices)

    experts = linear_experts(blocks, truth, choices.heads)
    inner, outer = network(whole, truth, choices.heads)
    form = Classifier(
        terms,
        Matrix.of(np.sum([w * blend[:, n] for n, (w, _) in enumerate(experts)], axis=0)),
        np.sum([offsets * blend[:, n] for n, (_, offsets) in enumerate(experts)], axis=0).tolist(),
        Matrix.of(inner, steps=31),
        Matrix.of(outer * blend[:, len(experts)]),
        choices,
        judge,
        space.meaning(truth, blend[:, -2], blend[:, -1]) if space else None,
    )
    levels = judge.certainty(signs, picks) * (guesses >= 0)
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


def _blend(opinion: Array, truth: Array) -> Array:
    """The experts' weights that make the true values likeliest, repeated for each column."""
    flat, marks = opinion.reshape(-1, opinion.shape[2]), truth.ravel()

    def loss(weights: Array) -> tuple[float, Array]:
        logs = log_softmax((flat @ weights.astype(np.float32)).reshape(truth.shape)).ravel()
        slope = (np.exp(logs) - marks) @ flat + 0.1 * weights
        return float(0.05 * weights @ weights - logs @ marks), slope

    start = np.ones(opinion.shape[2])
    bounds = [(None, None)] + [(0, None)] * (len(start) - 1)
    best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 40})
    return np.tile(best.x, (truth.shape[1], 1))


def _judge(signs: Array, guesses: Array, right: Array, choices: Choices) -> Judge:
    if min(right.sum(), (~right).sum()) < 30:
        # Too few mistakes to learn from, so the blend's own odds stand.
        return Judge([1.0] + [0.0] * (signs.shape[1] - 1), [0.0] * len(choices.outcomes))
    # The small value holds back each choice's own offset, which few mistakes have to decide.
    chosen = sparse.eye_array(len(choices.outcomes), format="csr")[guesses] * 0.4
    model = LogisticRegression(solver="newton-cg").fit(sparse.hstack([signs, chosen]), right)
    weights, offsets = np.split(model.coef_[0], [signs.shape[1]])
    return Judge(weights.tolist(), (offsets * 0.4 + model.intercept_[0]).tolist())
