"""The simple models that the classifier blends. `truth` marks each case's columns."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from workbench.learning.arrays import Array
from workbench.learning.classifier import log_softmax

Heads = Sequence[tuple[int, int]]

_HIDDEN = 96
_BATCH = 128
_RATE = 0.1
_TERMS_DROPPED = 0.4
_UNITS_DROPPED = 0.3
_TERMS_READ = 14_000_000
"""Over all passes, so that long texts take no longer than short ones."""


def linear_experts(
    blocks: Sequence[sparse.csr_array], truth: Array, heads: Heads
) -> list[tuple[Array, Array]]:
    """The labels' frequencies, then an SVM and naive Bayes for each kind of term.

    Each is weights for all the terms, and offsets, so that any blend of them is one matrix.
    """
    ends = np.cumsum([block.shape[1] for block in blocks])
    nothing = np.zeros((ends[-1], truth.shape[1]), np.float32)
    experts = [(nothing, np.log((truth.sum(axis=0) + 1) / len(truth)))]
    for block, end in zip(blocks, ends, strict=True):
        if block.shape[1] == 1:
            continue
        for method in (_support_vectors, _naive_bayes):
            weights, offsets = nothing.copy(), np.zeros(truth.shape[1])
            for a, b in heads:
                weights[end - block.shape[1] : end, a:b], offsets[a:b] = method(
                    block, truth[:, a:b]
                )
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


def network(terms: sparse.csr_array, truth: Array, heads: Heads) -> tuple[Array, Array]:
    """The two layers of a small network, which sees what terms mean together.

    Dropping terms at random is what makes its certainty worth having. scikit-learn's MLP cannot,
    and it updates the weights of every term in each step, not only of those in the batch.
    """
    random = np.random.default_rng(0)
    inner = random.standard_normal((terms.shape[1], _HIDDEN), np.float32) * 0.03
    outer = random.standard_normal((_HIDDEN, truth.shape[1]), np.float32) * _HIDDEN**-0.5
    inner_moved, outer_moved = (np.full(len(layer), 1e-8, np.float32) for layer in (inner, outer))
    for _ in range(int(np.clip(_TERMS_READ // max(terms.nnz, 1), 3, 12))):
        order = random.permutation(len(truth))
        thinned = terms[order]
        thinned.data *= _dropout(random, thinned.data.shape, _TERMS_DROPPED)
        thinned.eliminate_zeros()
        for at in range(0, len(order), _BATCH):
            batch = thinned[at : at + _BATCH]
            used, columns = np.unique(batch.indices, return_inverse=True)
            batch = sparse.csr_array(
                (batch.data, columns, batch.indptr), (batch.shape[0], len(used))
            )
            sums = batch @ inner[used]
            active = (sums > 0) * _dropout(random, sums.shape, _UNITS_DROPPED)
            evidence = (sums * active) @ outer
            chances = np.exp(np.hstack([log_softmax(evidence[:, a:b]) for a, b in heads]))
            error = chances - truth[order[at : at + _BATCH]]
            _adagrad(inner, inner_moved, used, batch.T @ (error @ outer.T * active))
            _adagrad(outer, outer_moved, slice(None), (sums * active).T @ error)
    return inner, outer / 5


def _dropout(random: np.random.Generator, shape: tuple[int, ...], share: float) -> Array:
    return (random.random(shape, np.float32) >= share) / np.float32(1 - share)


def _adagrad(layer: Array, moved: Array, rows: Array | slice, slope: Array) -> None:
    moved[rows] += (slope**2).mean(axis=1)
    layer[rows] -= slope * (_RATE / np.sqrt(moved[rows]))[:, None]
