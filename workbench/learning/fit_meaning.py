"""Fitting the part of the classifier that reads sentence embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from workbench.learning.arrays import Array, Matrix
from workbench.learning.classifier import Meaning, kernel, nearest
from workbench.learning.embedding import encoder, unit

MOST_EMBEDDED = 8000
"""Time grows with the cube of this, and memory with its square."""
_DIMENSIONS = 160


@dataclass
class Space:
    """The training cases' embeddings, on their main axes."""

    model: str
    centre: Array
    axes: Matrix
    cases: Array

    @classmethod
    def of(cls, model: str, texts: list[str]) -> "Space":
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
