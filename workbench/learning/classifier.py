"""The classifier at work. It needs arithmetic only, so scikit-learn stays unloaded."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from scipy import sparse

from workbench.learning.arrays import Array, Matrix
from workbench.learning.embedding import encoder, unit
from workbench.learning.forms import UNSURE, Decide, Verdict
from workbench.learning.inputs import text_of
from workbench.learning.results import Data
from workbench.learning.terms import Terms

_NEIGHBOURS = 3


class Choices(Struct):
    """The evidence has a column for each value of each field that varies."""

    heads: list[tuple[int, int]]
    """The range of columns of each field."""
    outcomes: list[int]
    columns: list[list[int]]
    """Those of each outcome. Only combinations that the lane has given can be chosen."""
    counts: list[int]

    def choose(self, evidence: Array) -> tuple[Array, Array]:
        """The places of the likeliest outcomes, and signs of how certain they are."""
        logs = np.hstack([log_softmax(evidence[:, start:end]) for start, end in self.heads])
        columns = np.array(self.columns)
        belongs = np.zeros((len(columns), logs.shape[1]), logs.dtype)
        np.put_along_axis(belongs, columns, 1, axis=1)
        joint = logs @ belongs.T
        best = joint.argmax(axis=1)
        chance = np.clip(np.exp(joint.max(axis=1), dtype=float), 1e-6, 1 - 1e-6)
        weakest = np.take_along_axis(evidence, columns[best], axis=1).min(axis=1)
        signs = np.log(chance / (1 - chance)), weakest, np.log(self.counts)[best]
        return best, np.column_stack(signs)


class Judge(Struct):
    """A logistic model of whether a choice is right."""

    weights: list[float]
    offsets: list[float]

    def certainty(self, signs: Array, picks: Array) -> Array:
        chance: Array = (1 + np.tanh((signs @ self.weights + np.take(self.offsets, picks)) / 2)) / 2
        return chance


class Meaning(Struct):
    """Evidence from the training cases whose embeddings are near an input's."""

    model: str
    fingerprint: str
    centre: list[float]
    axes: Matrix
    cases: Matrix
    pulls: Matrix
    """Kernel ridge coefficients: how each case pulls towards each column."""
    members: list[list[int]]
    """The cases of each column."""
    nearness: list[float]
    """The weight, in each column, of how near its nearest cases are."""

    def prepare(self) -> Callable[[list[str]], Array]:
        encode = encoder(self.model, self.fingerprint).encode
        centre, axes = np.array(self.centre, np.float32), self.axes.array()
        cases, pulls = unit(self.cases.array()), self.pulls.array()
        members = [np.array(some, int) for some in self.members]

        def evidence(texts: list[str]) -> Array:
            similar = unit((encode(texts) - centre) @ axes) @ cases.T
            found: Array = kernel(similar) @ pulls + nearest(similar, members) * self.nearness
            return found

        return evidence


class Classifier(Struct, tag="classifier"):
    terms: Terms
    weights: Matrix
    offsets: list[float]
    inner: Matrix
    outer: Matrix
    choices: Choices
    judge: Judge
    meaning: Meaning | None

    def prepare(self) -> Decide:
        weigh, weights = self.terms.prepare(), self.weights.array()
        inner, outer = self.inner.array(), self.outer.array()
        by_meaning = self.meaning.prepare() if self.meaning else None

        def decide(inputs: Sequence[Data]) -> list[Verdict]:
            if not inputs:
                return []
            blocks = weigh(inputs)
            whole = sparse.hstack(blocks, format="csr")
            evidence = whole @ weights + self.offsets + np.maximum(whole @ inner, 0) @ outer
            if by_meaning:
                evidence += by_meaning([text_of(x, self.terms.sources.texts) for x in inputs])
            picks, signs = self.choices.choose(evidence)
            sure = self.judge.certainty(np.hstack([signs, strangeness(blocks)]), picks)
            outcomes = np.take(self.choices.outcomes, picks)
            return [
                (outcome, level) if outcome >= 0 else UNSURE
                for outcome, level in zip(outcomes.tolist(), sure.tolist(), strict=True)
            ]

        return decide


def log_softmax(evidence: Array) -> Array:
    shifted = evidence - evidence.max(axis=1, keepdims=True)
    logs: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs


def kernel(similar: Array) -> Array:
    closeness: Array = np.exp(2 * (similar - 1))
    return closeness


def nearest(similar: Array, members: Sequence[Array]) -> Array:
    return np.column_stack(
        [np.sort(similar[:, some])[:, -_NEIGHBOURS:].sum(axis=1) / _NEIGHBOURS for some in members]
    )


def strangeness(blocks: Sequence[sparse.csr_array]) -> Array:
    """The weight of the unknown terms of each kind."""
    return np.hstack([block[:, -1:].toarray() for block in blocks])
