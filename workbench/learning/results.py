"""What goes into learning, and what comes out."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from workbench.errors import Invalid, Refused

Data = dict[str, Any]


class Example(Struct):
    input: Data
    """The values that the lane's prompt reads, by path."""
    answer: Data
    route: str
    """An opaque label for where the answer went."""
    corrected: bool = False
    """A person's answer, which overrides the LLM's for the same input."""
    biased: bool = False
    """No fair sample of the traffic, such as a hard case: it may teach, but proves nothing."""


RouteOf = Callable[[Example], str]


class Mistake(Struct):
    index: int
    """Of the example that the free path disagreed with."""
    answer: Data


class Point(Struct):
    threshold: float
    coverage: float
    observed: float


class Learned(Struct):
    path: Data
    """Plain JSON, for `FreePath`."""
    form: str
    """One of "template", "lookup", "rules" and "classifier"."""
    rules: list[str]
    coverage: float
    agreement: float
    """The 95% lower bound, at least the agreement that was asked for."""
    over: str
    """What the bound counts: "inputs" that the path has not seen, or "fires" of known inputs."""
    observed: float
    threshold: float
    trained: int
    held_out: int
    distinct: int
    fields: dict[str, str]
    """How each is made: "constant", "copied", "label" or "score"."""
    left_out: list[str]
    mistakes: list[Mistake]
    curve: list[Point]
    """As measured on the held-out cases. Only `threshold` is certified."""


class NothingLearned(Refused):
    """`why` is "too_little_history" (`needs`), "unlearnable_fields" (`fields`) or "no_signal"."""


def check_agreement(agreement: float) -> None:
    if not (isinstance(agreement, float) and 0.5 <= agreement < 1):
        raise Invalid(
            f"agreement is {agreement!r}, but must be a share from 0.5 to just under 1, such as "
            "0.98. No history can prove 1."
        )
