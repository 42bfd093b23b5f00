"""Learning what a lane would answer from its history, with a bound on how often that is right."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from workbench.learning.monitor import Monitor, monitor
from workbench.learning.results import Example, Learned, Mistake, NothingLearned, Point, RouteOf

if TYPE_CHECKING:
    from workbench.learning.path import FreePath

__all__ = [
    "Example",
    "FreePath",
    "Learned",
    "Mistake",
    "Monitor",
    "NothingLearned",
    "Point",
    "learn",
    "monitor",
]


def __getattr__(name: str) -> Any:
    """The monitor runs wherever fires are recorded, and must not bring NumPy along."""
    if name != "FreePath":
        raise AttributeError(name)
    from workbench.learning.path import FreePath

    return FreePath


def learn(
    examples: Sequence[Example],
    route_of: RouteOf,
    agreement: float = 0.98,
    *,
    fields: Collection[str] | None = None,
    embeddings: bool | str | None = None,
    seed: int = 0,
) -> Learned:
    """Learn a free path from examples, oldest first, or raise `NothingLearned`.

    `route_of` tells where the lane would send an answer. Only the answer's `fields` are learned,
    if any are named. `embeddings` names a model or its folder; None uses the default one if the
    extra is installed.
    """
    # Answering must not wait for scikit-learn to load.
    from workbench.learning import learner

    return learner.learn(examples, route_of, agreement, fields, embeddings, seed)
