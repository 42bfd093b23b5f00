"""The versions of tools, kept as settings: a model's own, and behind them the machine's.

The setting "tool:ID" is a tool's index, and "tool:ID@N" is its version N, which never changes.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Protocol

from workbench.core.inscription import check_id
from workbench.core.outcome import Outage
from workbench.core.plan import Setup
from workbench.core.values import encode_checked
from workbench.engine.lanes import Deployed
from workbench.errors import Invalid, NotFound, StorageError, suggest
from workbench.tools.definitions import MAX_DEFINITION_BYTES, Definition, parse_definition
from workbench.tools.global_file import global_settings

PREFIX = "tool:"
MAX_ID_LENGTH = 150

Scope = Literal["model", "global"]

_PINNED = re.compile(r"(.+)@([0-9]{1,9})", re.DOTALL)
_parsed: dict[str, Definition] = {}


class Changeable(Setup, Protocol):
    now: float

    def change_setting(self, name: str, value: Any, actor: str) -> None: ...


class Tool(NamedTuple):
    """One version of a tool."""

    id: str
    version: int
    scope: Scope
    definition: Definition
    fingerprint: str
    at: float
    actor: str


def split_reference(reference: str) -> tuple[str, int | None]:
    """The id and the version in "ID" or "ID@N"."""
    pinned = _PINNED.fullmatch(reference)
    return (pinned[1], int(pinned[2])) if pinned else (reference, None)


def _index(shelf: Setup, name: str) -> dict[str, Any] | None:
    index: dict[str, Any] | None = None if _PINNED.fullmatch(name) else shelf.setting(PREFIX + name)
    return None if index is None or index.get("removed") else index


def _version(shelf: Setup, scope: Scope, name: str, version: int) -> Tool:
    stored = shelf.setting(f"{PREFIX}{name}@{version}")
    fingerprint = stored["fingerprint"]
    if (definition := _parsed.get(fingerprint)) is None:
        if len(_parsed) > 1024:
            _parsed.clear()
        definition = _parsed[fingerprint] = parse_definition(stored["definition"], name)
    return Tool(name, version, scope, definition, fingerprint, stored["at"], stored["actor"])


def _locate(setup: Setup, name: str) -> tuple[Setup, Scope, int] | None:
    """Where the tool is, and its newest version."""
    if index := _index(setup, name):
        return setup, "model", index["version"]
    shelf = global_settings()
    return (shelf, "global", index["version"]) if (index := _index(shelf, name)) else None


def find(setup: Setup, reference: str, known: Callable[[], Iterable[str]] = tuple) -> Tool:
    """The model's tool, or else the global one. `known` gives the ids to suggest."""
    name, pinned = split_reference(reference)
    if (found := _locate(setup, name)) is None:
        hint = suggest(name, names) if (names := list(known())) else "Register it with add_tool()."
        raise NotFound(f"There is no tool {name[:200]!r}. {hint}", tool=name)
    shelf, scope, newest = found
    if pinned is not None and not 1 <= pinned <= newest:
        raise NotFound(f"Tool {name!r} has versions 1 to {newest}, not {pinned}.", tool=name)
    return _version(shelf, scope, name, pinned or newest)


def needed(setup: Setup, reference: str) -> Tool:
    """For a fire: a missing tool is no fault of the token, which waits for it."""
    try:
        return find(setup, reference)
    except (NotFound, StorageError) as error:
        raise Outage("no_provider", str(error)) from None


def versions(setup: Setup, name: str) -> list[Tool]:
    if (found := _locate(setup, name)) is None:
        return []
    shelf, scope, newest = found
    return [_version(shelf, scope, name, version) for version in range(1, newest + 1)]


def ids(shelf: Setup, settings: Iterable[str]) -> set[str]:
    """The tools among these names of settings."""
    names = (setting.removeprefix(PREFIX) for setting in settings if setting.startswith(PREFIX))
    return {name for name in names if _index(shelf, name)}


def checked(name: str, given: dict[str, Any]) -> Definition:
    """A definition from outside."""
    try:
        check_id(name)
    except ValueError as error:
        raise Invalid(f"Tool {error}") from None
    if len(name) > MAX_ID_LENGTH or _PINNED.fullmatch(name):
        raise Invalid(
            f"A tool's id has at most {MAX_ID_LENGTH} characters, and does not end in '@' and a "
            "number, which names a version. Choose another."
        )
    subject = f"Tool {name!r}"
    if (size := len(encode_checked(given).encode())) > MAX_DEFINITION_BYTES:
        raise Invalid(
            f"{subject} has {size:,} bytes, and the limit is 1 MiB. Install larger code as a "
            "package or an image, and give data as input."
        )
    definition = parse_definition(given, subject)
    try:
        definition.check()
    except Invalid as error:
        raise Invalid(f"{subject}: {error}") from None
    return definition


def register(
    shelf: Changeable, name: str, definition: Definition, actor: str, origin: str, force: bool
) -> tuple[int, Deployed]:
    """The version that has this definition, and what was done. The rules are those of a lane."""
    index, fingerprint = _index(shelf, name), definition.fingerprint
    newest = (shelf.setting(PREFIX + name) or {"version": 0})["version"]
    for version in range(newest, 0, -1) if index else ():
        if shelf.setting(f"{PREFIX}{name}@{version}")["fingerprint"] == fingerprint:
            if version == newest:
                return version, "unchanged"
            if index and index["origin"] != origin and not force:
                return version, "superseded"
            break
    stored: dict[str, Any] = {"definition": definition.document, "fingerprint": fingerprint}
    stored |= {"at": shelf.now, "actor": actor}
    shelf.change_setting(f"{PREFIX}{name}@{newest + 1}", stored, actor)
    shelf.change_setting(PREFIX + name, {"version": newest + 1, "origin": origin}, actor)
    return newest + 1, "changed" if index else "created"


def remove(shelf: Changeable, scope: Scope, name: str, actor: str) -> None:
    """Its versions stay, so that no number ever means two things."""
    if (index := _index(shelf, name)) is None:
        raise NotFound(
            f"The {scope} catalog has no tool {name[:200]!r}. The list of tools gives each one's "
            "scope.",
            tool=name,
        )
    shelf.change_setting(PREFIX + name, index | {"removed": True}, actor)
