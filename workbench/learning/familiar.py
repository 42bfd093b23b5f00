"""Telling inputs like those that were learned from, from all others."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from workbench.language.values import describe
from workbench.learning.inputs import Field, of_kind, text_of
from workbench.learning.results import Data
from workbench.learning.values import Path, digest, folded, is_number, read, words

_MOST_WORDS = 30_000
_KNOWN_ENOUGH = 0.6


class Seen(Struct):
    """What one field has held."""

    path: Path
    types: frozenset[str]
    values: frozenset[str] | None = None
    tags: frozenset[str] | None = None
    span: tuple[float, float] | None = None

    def admits(self, value: Any) -> bool:
        if describe(value) not in self.types:
            return False
        if self.values is not None:
            return digest(folded(value)) in self.values
        if self.tags is not None and isinstance(value, list):
            return self.tags.issuperset(map(digest, folded(value)))
        if self.span and value is not None:
            return is_number(value) and self.span[0] <= value <= self.span[1]
        return True


class Familiar(Struct):
    fields: list[Seen]
    shape: Data
    """The names of the fields, nested as in an input."""
    texts: list[Path]
    vocabulary: frozenset[str]
    least_known: float
    may_be_empty: bool

    def admits(self, given: Data) -> bool:
        if not _fits(given, self.shape):
            return False
        if not all(seen.admits(read(given, seen.path)) for seen in self.fields):
            return False
        text = text_of(given, self.texts)
        if not text.strip():
            return self.may_be_empty
        return _known_share(words(text), self.vocabulary) >= self.least_known


def familiar_with(
    inputs: Sequence[Data], fields: Sequence[Field], deciding: Collection[Path]
) -> Familiar:
    """Only a number that decides the answer has to stay in its range: others may count up."""
    texts = of_kind(fields, "text")
    documents = [words(text_of(given, texts)) for given in inputs]
    counts = Counter(word for document in documents for word in dict.fromkeys(document))
    common = dict(counts.most_common(_MOST_WORDS))
    # A word that two inputs share would be known even if either had been left out.
    shared = {word for word, count in common.items() if count > 1}
    shares = sorted(_known_share(document, shared) for document in documents if document)
    shape: Data = {}
    for field in fields:
        level = shape
        for name in field.path:
            level = level.setdefault(name, {})
    return Familiar(
        [_seen(field, inputs, field.path in deciding) for field in fields],
        shape,
        texts,
        frozenset(common),
        least_known=min(_KNOWN_ENOUGH, shares[len(shares) // 200]) if shares else 1.0,
        may_be_empty=len(documents) - len(shares) > len(documents) / 100,
    )


def _seen(field: Field, inputs: Sequence[Data], deciding: bool) -> Seen:
    values = [read(given, field.path) for given in inputs]
    seen = Seen(field.path, frozenset(map(describe, values)))
    if field.kind == "category":
        seen.values = frozenset(digest(folded(value)) for value in values)
    elif field.kind == "tags":
        lists = [folded(value) for value in values if isinstance(value, list)]
        seen.tags = frozenset(digest(tag) for tags in lists for tag in tags)
    elif field.kind == "number" and deciding and (numbers := list(filter(is_number, values))):
        seen.span = float(min(numbers)), float(max(numbers))
    return seen


def _known_share(document: list[str], vocabulary: Collection[str]) -> float:
    """Numbers are new all the time, and say nothing of the language."""
    spelled = [word for word in document if not any(map(str.isdigit, word))]
    return sum(word in vocabulary for word in spelled) / max(len(spelled), 1)


def _fits(value: Any, shape: Data) -> bool:
    if not isinstance(value, dict):
        return value is None
    return all(
        name in shape and (not shape[name] or _fits(member, shape[name]))
        for name, member in value.items()
    )
