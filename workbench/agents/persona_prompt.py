"""What a persona is shown with a message, and what counts as its answer."""

from collections.abc import Iterable
from typing import Any

from workbench.core.values import decode, encode, shorten
from workbench.errors import counted
from workbench.llm.answer import BadAnswer, Expectation

MAX_ENTRY_CHARS = 8000
MAX_SECTION_CHARS = 24_000

_ENVELOPE = ("message", "conversation", "_correlationId")
_WRAPPERS = ("answer", "summary", "result")


def _brief(value: Any) -> str:
    """As JSON, so that no text can pass for another entry."""
    return encode(shorten(value if isinstance(value, str) else encode(value), MAX_ENTRY_CHARS))


def _section(title: str, newest_first: Iterable[str]) -> str:
    entries, kept, size = list(newest_first), list[str](), 0
    for entry in entries:
        if (size := size + len(entry)) > MAX_SECTION_CHARS and kept:
            kept.append(f"[{counted(len(entries) - len(kept), 'older one')} left out]")
            break
        kept.append(entry)
    return "\n".join([title, *reversed(kept)]) if kept else ""


def _bound(scope: dict[str, Any], alias: str) -> list[Any]:
    bound = scope.get(alias, [])
    return bound if isinstance(bound, list) else [bound]


def with_context(prompt: str, scope: dict[str, Any]) -> str:
    """The message, after the pinned memories and the conversation so far."""
    pinned = (
        f"{token['_meta']['id']}: {_brief(token['data'].get('text', token['data']))}"
        for token in reversed(_bound(scope, "context"))
    )
    exchanges = (
        f"They: {_brief(entry.get('message'))}\nYou: {_brief(entry.get('answer'))}"
        for entry in (token["data"] for token in _bound(scope, "journal"))
    )
    sections = [
        _section("Your pinned memories, by id:", pinned),
        _section("This conversation so far, oldest first:", exchanges),
    ]
    given = scope.get("input", {}).get("data", {})
    more = {name: value for name, value in given.items() if name not in _ENVELOPE}
    if more and given.get("message") is not None:
        prompt += f"\n\nSent with it: {encode(more)}"
    if not any(sections):
        return prompt
    return "\n\n".join([*filter(None, sections), f"The message to answer now:\n{prompt}"])


class PersonaAnswer(Expectation):
    """Gives {"answer": ...}. Without a schema, a text that quotes some JSON stays whole."""

    def __init__(self, schema: Expectation | None) -> None:
        self._schema = schema

    def read(self, reply: str) -> Any:
        if self._schema:
            return {"answer": self._schema.read(reply)}
        try:
            value = decode(reply) if reply.lstrip().startswith(("{", "[")) else reply.strip()
        except (ValueError, RecursionError):
            value = reply.strip()
        if type(value) is dict and len(value) == 1 and not value.keys().isdisjoint(_WRAPPERS):
            [value] = value.values()
        if value in ("", {}, None):
            raise BadAnswer("schema", "it is empty. Give the whole reply as the summary")
        return {"answer": value}
