"""One immutable version of a token."""

from typing import Any

from msgspec import Struct

from workbench.core.values import Data, decode, encode, iso

LANE_AUTHOR = "lane:"
AGENT_AUTHOR = "agent:"
"""With a lane's id, the actor of what an agent does by tool."""
QUESTIONS = "workbench-questions"
ANSWERS = "workbench-answers"
DECISIONS = "workbench-decisions"
"""The place that holds people's decisions on proposals. Nothing else changes it."""


class Token(Struct, gc=False):
    seq: int
    """Names this version. A token's id is the `seq` of its first version."""
    id: int
    version: int
    place: str
    event: int
    at: float
    author: str
    correlation: str
    visits: str
    """JSON: how often the token's line of descent has passed each lane. Empty for never."""
    extra: str
    """JSON for what few tokens have: `name`, `created`, `path`, and `only`: the lane it is for."""
    text: str
    data: Data

    def extras(self) -> dict[str, Any]:
        return decode(self.extra) if self.extra else {}

    def meta(self) -> dict[str, Any]:
        extras = self.extras()
        return {
            "id": self.id,
            "name": extras.get("name", f"{self.place}-{self.id}"),
            "place": self.place,
            "version": self.version,
            "created": iso(extras.get("created", self.at)),
            "updated": iso(self.at),
            "author": self.author,
            "fire": self.event if self.author.startswith(LANE_AUTHOR) else None,
            "correlation_id": self.correlation,
            "path": extras.get("path"),
        }


Binding = dict[str, Token | list[Token]]
"""The tokens of one fire, by alias. A preset that bound nothing is left out."""


def is_own(token: Token, lane: str) -> bool:
    return token.author in (LANE_AUTHOR + lane, AGENT_AUTHOR + lane)


def tokens_of(bound: Token | list[Token]) -> list[Token]:
    return bound if isinstance(bound, list) else [bound]


def visit(lane: str, parents: list[str]) -> tuple[str, int]:
    """The visits of a fire's outputs, and how often they have now passed `lane`."""
    lines: list[dict[str, int]] = [decode(visits) if visits else {} for visits in parents or [""]]
    first, *others = lines
    counts = {
        name: least
        for name, count in first.items()
        if (least := min([count, *(other.get(name, 0) for other in others)]))
    }
    counts[lane] = counts.get(lane, 0) + 1
    return encode(counts), counts[lane]
