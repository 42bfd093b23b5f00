"""The registered local servers: definitions in the model, secrets in the vault."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from msgspec import Struct, convert, to_builtins

from workbench.agents.mcp.spec import is_secret
from workbench.core.plan import Setup
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid, NotFound, suggest

SETTING = "mcp_servers"
# No id starts with a space, so no lane's credentials can meet these.
OWNER = " mcp servers"

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")
_PASSWORD_IN_A_URL = re.compile(r"://[^/@\s:]*:[^/@\s]+@")
_ASSIGNMENT = re.compile(r"(?:^|[\s?&;])-*([\w.-]+)(?:=|: )\s*(?:Bearer |Basic )?([^\s&;]+)")


class Registered(Struct, frozen=True):
    command: list[str]
    env: dict[str, str]
    cwd: str
    description: str = ""
    secrets: list[str] = []
    """The names of those that the vault holds for it."""
    secrets_version: int = 0
    """Rises with each change to them, so that the log shows who made it."""
    off: list[str] = []
    """The tools that are switched off."""
    stopped: bool = False


def registered(setup: Setup) -> Mapping[str, Any]:
    return setup.setting(SETTING) or {}


def find(setup: Setup, server: str) -> Registered:
    if server not in (servers := registered(setup)):
        raise NotFound(
            f"No local MCP server {server!r} is registered. {suggest(server, servers)}",
            server=server,
        )
    return convert(servers[server], Registered)


def save(tx: Transaction, server: str, definition: Registered | None, actor: str) -> None:
    servers = {**registered(tx), server: to_builtins(definition)}
    tx.change_setting(SETTING, {name: it for name, it in servers.items() if it}, actor)


def vault_key(server: str, name: str) -> str:
    return f"{server} {name}"


def check_variables(names: Mapping[str, Any]) -> None:
    # Not quoted, in case it is a secret in the wrong place.
    if not all(map(_VARIABLE.fullmatch, names)):
        raise Invalid("A variable's name has only letters, digits and '_', and no digit first.")


def check_program(server: str, command: list[str], env: dict[str, str]) -> None:
    check_variables(env)
    if not command or not command[0].strip() or any("\0" in t for t in (*command, *env.values())):
        raise Invalid(f"MCP server {server!r} needs a command, as a list of words with no NUL.")
    options = pairwise(command)
    pairs = [(name.lstrip("-"), value) for name, value in options if name.startswith("--")]
    pairs += [pair for text in (*command, *env.values()) for pair in _ASSIGNMENT.findall(text)]
    # A shell or the server itself fills in "$NAME", and "--no-auth --port" has no value.
    written = [(n, v) for n, v in (*pairs, *env.items()) if not v.startswith(("-", "$", '"$'))]
    where = next((repr(name) for name, value in written if is_secret(name, value)), None)
    logins = (login for t in (*command, *env.values()) for login in _PASSWORD_IN_A_URL.findall(t))
    if where or any("$" not in login for login in logins):
        raise Invalid(
            f"MCP server {server!r}: {where or 'a URL'} holds a secret written inline, which the "
            "event log would keep for good. Leave it out, and call set_credentials(NAME=...): the "
            "server then gets it as the environment variable NAME."
        )
