"""An agent's role: which of the eleven flags it has, and which tools each flag brings."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

FLAGS = {
    "r": "read",
    "w": "write",
    "x": "execute",
    "h": "http",
    "l": "logs",
    "u": "user",
    "d": "docker",
    "c": "coordinate",
    "t": "tooling",
    "s": "scripts",
    "m": "mcp",
}
ORDER = "".join(FLAGS)

_TOOLS = {
    "r": "LIST_PLACES QUERY_TOKENS COUNT_TOKENS GET_LINKED_PLACES GET_NET_STRUCTURE "
    "GET_INSCRIPTION VERIFY_NET EXPORT_PNML",
    "w": "CREATE_TOKEN UPDATE_TOKEN DELETE_TOKEN CREATE_PLACE DELETE_PLACE CREATE_TRANSITION "
    "SET_INSCRIPTION DELETE_TRANSITION CREATE_NET PROPOSE_CHANGE",
    "x": "DEPLOY_TRANSITION START_TRANSITION STOP_TRANSITION FIRE_ONCE RETRY_PARKED",
    "h": "HTTP_CALL",
    "l": "QUERY_EVENTS GET_LINEAGE DIAGNOSE_TRANSITION LIST_PARKED GET_USAGE",
    "u": "ASK_USER",
    "d": "DOCKER_LIST DOCKER_RUN",
    "c": "LIST_AGENTS DELEGATE_TASK COLLECT_RESULT",
    "t": "LIST_TOOLS CALL_TOOL",
    "s": "LIST_SCRIPTS RUN_SCRIPT",
    "m": "MCP_CALL",
}
FLAG_OF = {name: flag for flag, names in _TOOLS.items() for name in names.split()}


def flag_of(tool: str) -> str | None:
    return FLAG_OF.get(tool)


def _tools_of(flags: str) -> frozenset[str]:
    return frozenset(name for name, flag in FLAG_OF.items() if flag in flags)


_READING = frozenset({"LIST_PLACES", "QUERY_TOKENS", "COUNT_TOKENS", "GET_LINKED_PLACES"})
_TOKEN_WORK = _READING | {"CREATE_TOKEN", "UPDATE_TOKEN", "DELETE_TOKEN"}
PROFILES = {
    "observer": _tools_of("rl"),
    "token-worker": _TOKEN_WORK,
    "research-worker": _TOKEN_WORK | _tools_of("hm"),
    "tool-worker": _TOKEN_WORK | _tools_of("dtsm"),
    "coordinator": _TOKEN_WORK | _tools_of("uc"),
    "net-builder": _tools_of("rwxl"),
    "full": _tools_of(ORDER),
}


Profile = Annotated[str, AfterValidator(lambda name: name.strip().lower().replace("_", "-"))]


@dataclass(frozen=True)
class Role:
    flags: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Role":
        """From "rw", "r--h-" or "r---------m". Raises ValueError, for a spec to report."""
        # Editors set two hyphens as an en dash, and three as an em dash.
        written = text.strip().replace("\N{EN DASH}", "--").replace("\N{EM DASH}", "---")
        if stray := re.search(f"[^{ORDER}-]", written):
            raise ValueError(
                f"{text[:40]!r} has {stray[0]!r}, which is no flag. Use letters of {ORDER!r}."
            )
        letters = written.replace("-", "")
        if len(set(letters)) < len(letters):
            raise ValueError(f"{text[:40]!r} has a flag twice. Write flags such as 'rw' or 'rwx'.")
        in_full = len(written) == len(ORDER) and all(
            letter in (flag, "-") for letter, flag in zip(written, ORDER, strict=True)
        )
        return cls(frozenset(letters) - (set() if in_full else {"m"}))

    def has(self, flag: str) -> bool:
        return flag in self.flags

    def tools(self, profile: str | None = None) -> frozenset[str]:
        """The names of its tools. A profile only takes some away: an unknown one, all that act."""
        return _tools_of(str(self)) & PROFILES.get(profile or "full", PROFILES["observer"])

    def __str__(self) -> str:
        return "".join(flag if flag in self.flags else "-" for flag in ORDER)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(
            cls.parse, core_schema.str_schema(), serialization=core_schema.to_string_ser_schema()
        )
