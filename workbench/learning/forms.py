"""The forms that a person can read. Each picks an outcome for an input, with a certainty."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from workbench.language import compile_condition, identity
from workbench.learning.results import Data
from workbench.learning.values import Path, folded, read

Verdict = tuple[int, float]
Decide = Callable[[Sequence[Data]], list[Verdict]]

UNSURE: Verdict = (-1, 0.0)


class Template(Struct, tag="template"):
    verdict: Verdict

    def prepare(self) -> Decide:
        return lambda inputs: [self.verdict] * len(inputs)


class Lookup(Struct, tag="lookup"):
    by: list[Path]
    rows: list[tuple[list[Any], Verdict]]

    def prepare(self) -> Decide:
        table = {identity(folded(values)): verdict for values, verdict in self.rows}
        return lambda inputs: [
            table.get(identity([folded(read(given, path)) for path in self.by]), UNSURE)
            for given in inputs
        ]


class Rules(Struct, tag="rules"):
    rows: list[tuple[str, Verdict]]
    """ArcQL conditions, of which at most one holds. What is shown is what runs."""

    def prepare(self) -> Decide:
        tests = [(compile_condition(text).holds, verdict) for text, verdict in self.rows]
        return lambda inputs: [
            next((verdict for holds, verdict in tests if holds(given, {})), UNSURE)
            for given in inputs
        ]
