"""How an answer is put together from copied fields, labels and scores."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from msgspec import Struct

from workbench.language import as_text, equal
from workbench.learning.results import Data
from workbench.learning.values import Path, read, write


class Copy(Struct):
    path: Path
    pieces: tuple[str | Path, ...]
    """Fixed text and input fields. A field that stands alone keeps its type."""

    def value(self, given: Data) -> Any:
        values = [piece if isinstance(piece, str) else read(given, piece) for piece in self.pieces]
        return values[0] if len(values) == 1 else "".join(map(as_text, values))


class OwnScore(Struct):
    """The free path's certainty, on the lane's scale and within what keeps the route."""

    path: Path
    scale: int
    least: int | float
    most: int | float

    def value(self, certainty: float) -> float:
        scaled = round(certainty, 3) if self.scale == 1 else round(certainty * self.scale)
        return min(max(scaled, self.least), self.most)


class Outcome(Struct):
    """One thing that the lane may decide."""

    values: list[tuple[Path, Any]]
    score: OwnScore | None = None


class Layout(Struct):
    order: list[Path]
    copies: list[Copy]
    outcomes: list[Outcome]
    scores: list[Path]
    left_out: list[Path]

    def answer(self, given: Data, outcome: int, certainty: float) -> Data:
        chosen = self.outcomes[outcome]
        values = dict(chosen.values) | {copy.path: copy.value(given) for copy in self.copies}
        if chosen.score:
            values[chosen.score.path] = chosen.score.value(certainty)
        answer: Data = {}
        for path in self.order:
            if path in values:
                write(answer, path, deepcopy(values[path]))
        return answer

    def agrees(self, mine: Data, theirs: Data) -> bool:
        ignored = [*self.scores, *self.left_out]
        return equal(without(mine, ignored), without(theirs, ignored))


def without(answer: Data, paths: Sequence[Path]) -> Data:
    kept = dict(answer)
    for name, *rest in paths:
        if rest and isinstance(kept.get(name), dict):
            kept[name] = without(kept[name], [tuple(rest)])
        if not rest or kept.get(name) == {}:
            kept.pop(name, None)
    return kept
