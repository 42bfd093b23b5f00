"""Registering, starting, stopping and inspecting local servers."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from workbench.agents.mcp import registry
from workbench.agents.mcp.opening import POOL, pool_of
from workbench.agents.mcp.registry import OWNER, Registered, find, save, vault_key
from workbench.agents.mcp.spec import NAME
from workbench.errors import NotFound, Refused, suggest
from workbench.operations import operation
from workbench.runner import Call, Runner
from workbench.runner.presence import may_launch
from workbench.vault import scrub
from workbench.vault.protocol import check_values

if TYPE_CHECKING:
    from workbench.agents.mcp.session import Session

LISTING_SECONDS = 15.0


@operation("mcp_server.register", "admin")
def register(
    call: Call,
    server: Annotated[str, Field(pattern=NAME)],
    command: list[str],
    env: dict[str, str] | None = None,
    cwd: str | None = None,
    description: str = "",
) -> None:
    """Register a program that speaks MCP on stdio, or change one. It starts when a lane needs it.

    A lane uses it with {"name": SERVER} in action.mcp. It runs in `cwd`, by default the present
    folder. `env` is recorded, so give secrets with mcp_server.set_credentials.
    """
    registry.check_program(server, command, env or {})
    folder = str(Path(cwd or "").expanduser().absolute())
    known = server in registry.registered(call.tx)
    old = find(call.tx, server) if known else Registered([], {}, "")
    definition = replace(old, command=command, env=env or {}, cwd=folder, description=description)
    save(call.tx, server, definition, call.actor)


@operation("mcp_server.set_credentials", "admin", "own")
def set_credentials(call: Call, server: str, secrets: dict[str, Any]) -> None:
    """Keep secrets in the vault, as a local server's environment variables. Null removes one."""
    _find(call, server)
    registry.check_variables(secrets)
    check_values(secrets)
    resources = call.runner.resources
    known = resources.vault.get(resources.vault_name, OWNER)
    changes = {vault_key(server, name): secret for name, secret in secrets.items()}
    resources.vault.set(resources.vault_name, OWNER, changes)

    def noted(old: Registered) -> Registered:
        names = sorted(name for name in {*old.secrets, *secrets} if secrets.get(name, True))
        changed = any(known.get(key) != secret for key, secret in changes.items())
        return replace(old, secrets=names, secrets_version=old.secrets_version + changed)

    _change(call, server, noted)


@operation("mcp_server.start", "admin", "own")
def start(call: Call, server: str) -> dict[str, Any]:
    """Let lanes use a local server again, start it now, and inspect it. Fails if it cannot run."""
    _change(call, server, lambda old: replace(old, stopped=False))
    _tool_names(call.runner, server)
    return inspect(call, server)


@operation("mcp_server.stop", "admin", "own")
def stop(call: Call, server: str) -> None:
    """End a local server's process. Agents see it as UNAVAILABLE until it is started."""
    _change(call, server, lambda old: replace(old, stopped=True))
    _end(call.runner, server, "An admin has stopped it.")


@operation("mcp_server.switch", "admin", "own")
def switch(call: Call, server: str, tool: str, on: bool) -> dict[str, bool]:
    """Switch one of a local server's tools on or off, for every lane, from its next call.

    `checked` is false if the server could not be asked whether it has such a tool.
    """
    definition, checked = _find(call, server), True
    if tool not in definition.off:
        try:
            names = _tool_names(call.runner, server)
        except Refused:
            checked = False
        else:
            # A slip would leave the tool that was meant switched on.
            if tool not in names:
                message = f"MCP server {server!r} has no tool {tool!r}. {suggest(tool, names)}"
                raise NotFound(message, tool=tool)

    def switched(old: Registered) -> Registered:
        return replace(old, off=sorted({*old.off} - {tool} if on else {*old.off, tool}))

    _change(call, server, switched)
    return {"checked": checked}


@operation("mcp_server.remove", "admin", "own")
def remove(call: Call, server: str) -> None:
    """End a local server's process, and remove it with its secrets."""
    resources = call.runner.resources
    if names := _find(call, server).secrets:
        keys = [vault_key(server, name) for name in names]
        resources.vault.set(resources.vault_name, OWNER, dict.fromkeys(keys))
    _change(call, server, lambda _: None)
    _end(call.runner, server, "An admin has removed it.")


@operation("mcp_server.list", "read")
def listing(call: Call) -> list[dict[str, Any]]:
    """The local MCP servers that agent lanes can name, each with its state in this process."""
    names = sorted(registry.registered(call.tx))
    return [_summary(call.runner, name, find(call.tx, name)) for name in names]


@operation("mcp_server.inspect", "admin", "own")
def inspect(call: Call, server: str) -> dict[str, Any]:
    """A local server's definition, process, error output, and tools as it last listed them."""
    definition, runner = _find(call, server), call.runner
    about = _summary(runner, server, definition) | {
        "command": definition.command,
        "env": definition.env,
        "cwd": definition.cwd,
        "secrets": definition.secrets,
    }
    return about | runner.loop.spawn(_observe(runner, server, definition)).result()


async def _observe(runner: Runner, server: str, definition: Registered) -> dict[str, Any]:
    if (session := _session(runner, server)) is None:
        return {"pid": None, "error": None, "log": "", "tools": None}
    from workbench.agents.mcp.local import Local
    from workbench.agents.mcp.results import is_repeatable

    process = session.endpoint
    assert isinstance(process, Local)
    tools = [
        {
            "tool": tool.name,
            "on": tool.name not in definition.off,
            "repeatable": is_repeatable(tool),
            "description": tool.description or "",
            "input_schema": tool.input_schema,
        }
        for tool in session.tools or ()
    ]
    seen = {"pid": process.pid, "error": session.failure, "log": process.log}
    return seen | {"tools": None if session.tools is None else scrub(tools, process.secrets)}


def _summary(runner: Runner, server: str, definition: Registered) -> dict[str, Any]:
    return {
        "server": server,
        "state": _state(definition, _session(runner, server)),
        "description": definition.description,
        "off": definition.off,
    }


def _state(definition: Registered, session: "Session | None") -> str:
    if definition.stopped:
        return "stopped"
    if not may_launch():
        return "forbidden"
    if session is None:
        return "idle"
    if session.failure:
        return "failed"
    return "running" if session.client else "starting"


def _session(runner: Runner, server: str) -> "Session | None":
    pool = runner.resources.local.get(POOL)
    session: Session | None = pool and pool.latest.get(server)
    return session


def _find(call: Call, server: str) -> Registered:
    with call.runner.reader.snapshot() as tx:
        return find(tx, server)


def _change(call: Call, server: str, change: Callable[[Registered], Registered | None]) -> None:
    call.runner.writer.call(lambda tx: save(tx, server, change(find(tx, server)), call.actor))


def _end(runner: Runner, server: str, why: str) -> None:
    if pool := runner.resources.local.get(POOL):
        runner.loop.spawn(pool.stop(server, why)).result()


def _tool_names(runner: Runner, server: str) -> list[str]:
    async def ask() -> list[str]:
        pool = await pool_of(runner.resources)
        from workbench.agents.mcp.local import Local
        from workbench.agents.mcp.session import Unavailable

        try:
            endpoint = Local(server, runner.resources)
            endpoint.rest_seconds = 0  # an admin who asks has probably just mended something
            return [tool.name for tool in await pool.tools(endpoint, LISTING_SECONDS)]
        except Unavailable as error:
            raise Refused(f"MCP server {server!r} cannot run. {error}", server=server) from None

    return runner.loop.spawn(ask()).result()
