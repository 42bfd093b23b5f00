"""Finding out how each field of the lane's answers is made, and what there is to decide."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import Invalid, suggest
from workbench.language import as_text, equal, identity
from workbench.learning.arrays import Array
from workbench.learning.layout import Copy, Layout, Outcome, without
from workbench.learning.results import Data, Example, RouteOf
from workbench.learning.scores import Scoring, is_score
from workbench.learning.values import Path, dotted, leaves, lone_share, read

_ABSENT: Any = object()
_SAMPLE = 200
_MOSTLY_NEW = 0.3


@dataclass
class Decisions:
    layout: Layout
    made: dict[str, str]
    unlearnable: list[str]
    outcomes: Array
    """For each example, an index into the layout's outcomes."""
    parts: Array
    """For each outcome, the number of its value in each of the `heads`."""
    heads: list[str]
    """The fields to be decided. The scores count as one, whose values are their bands."""


def left_out_by(fields: Collection[str] | None, examples: Sequence[Example]) -> list[Path]:
    if fields is None:
        return []
    paths = list(leaves([example.answer for example in examples], through_null=False))
    names = {path: {dotted(path[: end + 1]) for end in range(len(path))} for path in paths}
    known = set().union(*names.values())
    if isinstance(fields, str) or not fields:
        raise Invalid(f"fields must be a list of the answer's fields. {suggest('', known)}")
    for name in fields:
        if name not in known:
            raise Invalid(f"The lane's answers have no field {name!r}. {suggest(name, known)}")
    return [path for path in paths if names[path].isdisjoint(fields)]


def decisions_in(
    examples: Sequence[Example], sources: Sequence[Path], left_out: list[Path], route_of: RouteOf
) -> Decisions:
    order = list(leaves([without(e.answer, left_out) for e in examples], through_null=False))
    sample = examples[:_SAMPLE]
    copies, scores, labels, unlearnable, made = [], [], [], [], {}
    for path in order:
        values = [read(example.answer, path, _ABSENT) for example in examples]
        keys = list(map(_key, values))
        if copy := _copy(path, sample, sources):
            copies.append(copy)
            made[dotted(path)] = "copied"
        elif is_score(path, values, sample, route_of):
            scores.append(path)
            made[dotted(path)] = "score"
        elif lone_share(keys) > _MOSTLY_NEW:
            unlearnable.append(dotted(path))
        else:
            labels.append(path)
            made[dotted(path)] = "label" if len(set(keys)) > 1 else "constant"

    layout = Layout(order, copies, [], scores, left_out)
    outcomes = np.zeros(len(examples), int)
    parts: list[tuple[Hashable, ...]] = []
    alike = defaultdict(list)
    for index, example in enumerate(examples):
        alike[tuple(_key(read(example.answer, path, _ABSENT)) for path in labels)].append(index)
    scoring = Scoring(scores, examples, left_out, route_of)
    for label_keys, members in alike.items():
        group = [examples[index] for index in members]
        decided = _values(group[0].answer, labels)
        for rank, band in enumerate(scoring.bands(group)):
            outcomes[[members[place] for place in band.members]] = len(parts)
            layout.outcomes.append(Outcome([*decided, *band.typical], band.own))
            parts.append((*label_keys, rank))
    names = [*map(dotted, labels), ", ".join(map(dotted, scores))]
    columns = [_numbered(column) for column in zip(*parts, strict=True)]
    varied = _independent(columns)
    table = np.array(columns).T[:, varied]
    return Decisions(layout, made, unlearnable, outcomes, table, [names[i] for i in varied])


def _key(value: Any) -> bytes:
    return b"" if value is _ABSENT else identity(value)


def _numbered(values: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _independent(columns: list[list[int]]) -> list[int]:
    """The columns that vary, less those that follow from another: they would be counted twice."""
    kept: list[int] = []
    for index in sorted(range(len(columns)), key=lambda index: -max(columns[index])):
        follows = any(
            len(set(zip(columns[other], columns[index], strict=True))) == max(columns[other]) + 1
            for other in kept
        )
        if max(columns[index]) and not follows:
            kept.append(index)
    return sorted(kept)


def _values(answer: Data, paths: Sequence[Path]) -> list[tuple[Path, Any]]:
    return [(path, v) for path in paths if (v := read(answer, path, _ABSENT)) is not _ABSENT]


def _copy(path: Path, sample: Sequence[Example], sources: Sequence[Path]) -> Copy | None:
    """The best way to make the field from the input, if it beats a constant and rarely fails."""
    values = [read(example.answer, path, _ABSENT) for example in sample]
    guesses = Counter(
        _pieces(value, example.input, sources)
        for value, example in zip(values, sample, strict=True)
        if isinstance(value, str)
    )
    candidates = [Copy(path, (source,)) for source in sources]
    candidates += [Copy(path, pieces) for pieces, _ in guesses.most_common(3) if len(pieces) > 1]

    def matches(copy: Copy) -> int:
        return sum(equal(copy.value(e.input), v) for e, v in zip(sample, values, strict=True))

    best = max(candidates, key=matches, default=None)
    keys = list(map(_key, values))
    # A label that only mostly follows an input field is better learned, exceptions and all.
    enough = len(sample) * (0.95 if lone_share(keys) > _MOSTLY_NEW / 3 else 1)
    return best if best and matches(best) >= enough and len(set(keys)) > 1 else None


def _pieces(text: str, given: Data, sources: Sequence[Path]) -> tuple[str | Path, ...]:
    quoted = {found: path for path in sources if (found := as_text(read(given, path))) in text}
    pieces: list[str | Path] = [text]
    for found in sorted(filter(None, quoted), key=len, reverse=True):
        split: list[str | Path] = []
        for piece in pieces:
            if isinstance(piece, str):
                split += [x for part in piece.split(found) for x in (part, quoted[found])][:-1]
            else:
                split.append(piece)
        pieces = split
    return tuple(filter(None, pieces))
