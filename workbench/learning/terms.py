"""Inputs as weighted terms: words and pairs, pieces of words, and the other fields' values."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from msgspec import Struct
from scipy import sparse

from workbench.learning.arrays import Array
from workbench.learning.inputs import text_of
from workbench.learning.results import Data
from workbench.learning.values import Path, digest, folded, is_number, read, words

_LONGEST_WORD = 30
_BIN_WIDTHS = (1, 2, 4, 8)


class Sources(Struct):
    texts: list[Path]
    categories: list[Path]
    numbers: list[tuple[Path, list[float]]]
    """Each with the edges of its bins."""

    def facts(self, given: Data) -> list[str]:
        facts = []
        for index, path in enumerate(self.categories):
            value = folded(read(given, path))
            facts += [f"{index}={digest(x)}" for x in (value if type(value) is list else [value])]
        for index, (path, edges) in enumerate(self.numbers):
            if is_number(value := read(given, path)):
                place = bisect_left(edges, value)
                facts += [f"{index}/{width}:{place // width}" for width in _BIN_WIDTHS]
        return facts


class Vocabulary(Struct):
    lines: str
    counts: list[int]
    """In how many of the training cases each term occurs."""


class Terms(Struct):
    sources: Sources
    cases: int
    phrases: Vocabulary
    pieces: Vocabulary
    facts: Vocabulary

    @classmethod
    def of(cls, inputs: Sequence[Data], sources: Sources, most: int) -> "Terms":
        documents = [words(text_of(given, sources.texts)) for given in inputs]
        cut = lru_cache(None)(_pieces)
        return cls(
            sources,
            len(inputs),
            _vocabulary(map(_phrases, documents), most * 2 // 5),
            _vocabulary((chain.from_iterable(map(cut, d)) for d in documents), most // 2),
            _vocabulary(map(sources.facts, inputs), most // 10),
        )

    def prepare(self) -> Callable[[Sequence[Data]], list[sparse.csr_array]]:
        """Gives a matrix for each of the three kinds of term."""
        phrases, pieces, facts = (
            _Weigher(vocabulary, self.cases)
            for vocabulary in (self.phrases, self.pieces, self.facts)
        )

        @lru_cache(50_000)
        def pieces_of(word: str) -> list[int]:
            return pieces.numbers(_pieces(word))

        def weigh(inputs: Sequence[Data]) -> list[sparse.csr_array]:
            documents = [words(text_of(given, self.sources.texts)) for given in inputs]
            return [
                phrases.weigh([phrases.numbers(_phrases(document)) for document in documents]),
                pieces.weigh([list(chain.from_iterable(map(pieces_of, d))) for d in documents]),
                facts.weigh([facts.numbers(self.sources.facts(given)) for given in inputs]),
            ]

        return weigh


class _Weigher:
    """TF-IDF. Unknown terms count in a row's length, so a strange input gets weak evidence."""

    def __init__(self, vocabulary: Vocabulary, cases: int) -> None:
        self._numbers = {term: n for n, term in enumerate(vocabulary.lines.split("\n"))}
        self._unknown = len(vocabulary.counts)
        counts = np.array([*vocabulary.counts, 1], np.float32)
        self._rarity: Array = 1 + np.log((1 + cases) / (1 + counts))

    def numbers(self, terms: Iterable[str]) -> list[int]:
        find, unknown = self._numbers.get, self._unknown
        return [find(term, unknown) for term in terms]

    def weigh(self, rows: list[list[int]]) -> sparse.csr_array:
        ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        shape = len(rows), self._unknown + 1
        matrix = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends), shape)
        matrix.sum_duplicates()
        unknown = matrix.indices == self._unknown
        weights = np.where(unknown, np.sqrt(matrix.data), 1 + np.log(matrix.data))
        weights *= self._rarity[matrix.indices]
        row = np.repeat(np.arange(len(rows)), np.diff(matrix.indptr))
        matrix.data = (weights / np.sqrt(np.bincount(row, weights**2))[row]).astype(np.float32)
        return matrix


def _vocabulary(documents: Iterable[Iterable[str]], most: int) -> Vocabulary:
    counts = Counter(chain.from_iterable(map(set, documents)))
    shared = sorted((-count, term) for term, count in counts.items() if count > 1)[:most]
    return Vocabulary("\n".join(term for _, term in shared), [-count for count, _ in shared])


def _phrases(document: list[str]) -> list[str]:
    return [*document, *map(" ".join, pairwise(document))]


def _pieces(word: str) -> list[str]:
    padded = f" {word[:_LONGEST_WORD]} "
    return [padded[at : at + size] for size in (2, 3, 4, 5) for at in range(len(padded) - size + 1)]
