"""The tool catalog."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from workbench.api import frames
from workbench.api.feedback import warn
from workbench.api.handle import Handle
from workbench.api.lane import FunctionLane
from workbench.connection.protocol import Connection
from workbench.engine.lanes import THIS_PROCESS
from workbench.errors import Invalid, Timeout, WorkbenchError

if TYPE_CHECKING:
    from pandas import DataFrame

WAIT_SLICE_SECONDS = 1.0
_COLUMNS = ("id", "kind", "version", "scope", "description", "at", "actor")
_REQUEST_KEYWORDS = ("method", "headers", "query", "body", "auth", "on", "idempotency")


class ToolFailed(WorkbenchError):
    """The tool ran and failed. `facts["cause"]` is the code that an error token would have."""


class Tool(Handle):
    def __init__(self, connection: Connection, reference: str) -> None:
        self.connection, self.id = connection, reference

    def _facts(self) -> dict[str, Any]:
        return dict(self._call("tool.inspect", tool=self.id))

    @property
    def kind(self) -> str:
        return str(self._facts()["kind"])

    @property
    def version(self) -> int:
        return int(self._facts()["version"])

    @property
    def scope(self) -> str:
        return str(self._facts()["scope"])

    @property
    def definition(self) -> dict[str, Any] | None:
        """None for a caller who may see only some places."""
        definition: dict[str, Any] | None = self._facts()["definition"]
        return definition

    def versions(self) -> "DataFrame":
        """Every version, oldest first."""
        return frames.table(self._call("tool.versions", tool=self.id), times=["at"])

    def call(
        self, input: Any = None, *, args: Sequence[str] = (), timeout: float | None = None
    ) -> Any:
        """Call it, and wait for the answer. Raises ToolFailed, or Timeout after `timeout` s."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def seconds() -> float:
            return max(min(deadline - time.monotonic(), WAIT_SLICE_SECONDS), 0)

        state = self._call("tool.call", tool=self.id, input=input, args=args, seconds=seconds())
        while state["status"] == "running":
            if not seconds():
                raise Timeout(
                    f"Tool {self.id!r} has not answered after {timeout:g} s, and goes on. Its "
                    f"end will be in m.fires({state['lane']!r}).",
                    call=state["call"],
                )
            state = self._call("tool.result", call_id=state["call"], seconds=seconds())
        if failure := state["failure"]:
            raise ToolFailed(f"Tool {self.id!r} failed. {failure['error']}", **failure)
        return state["result"]

    def set_credentials(self, **secrets: str | None) -> None:
        """Keep secrets for `call()`. A lane that calls the tool uses its own."""
        self._call("tool.set_credentials", tool=self.id, secrets=secrets)

    def remove(self) -> None:
        """Remove it from the catalog that it was found in."""
        verb = "tool.remove_global" if self.scope == "global" else "tool.remove"
        self._call(verb, tool=self.id)

    def __repr__(self) -> str:
        try:
            facts = self._facts()
        except WorkbenchError:
            return f"<Tool {self.id!r}: removed, or its model is closed>"
        return (
            f"<Tool {facts['id']!r}: {facts['kind']}, version {facts['version']}, {facts['scope']}>"
        )


class Tools(Handle):
    def add_tool(
        self, id: str, *, scope: str = "model", force: bool = False, **options: Any
    ) -> Tool:
        """Register a tool, or give it a new version. The same definition changes nothing.

        One of: script (source text, or a Path), function (a function, or its name in the script),
        http (a URL or an http action), image, or net ((inbox, outbox)).
        Also description, input_schema, timeout_ms, idempotent; for a script runtime and env; for
        an image command, engine, options and env; for http its fields, such as method or auth.
        With scope="global", every model on this machine can fall back on it.

        >>> m.add_tool("count", script="wc -c", runtime="sh").call({"text": "hello"})
        """
        if scope not in ("model", "global"):
            raise Invalid(f"A tool's scope is 'model' or 'global', not {scope!r}.")
        verb = "tool.register" if scope == "model" else "tool.register_global"
        arguments = {"tool": id, "force": force, "origin": THIS_PROCESS}
        registered = self._call(verb, definition=_definition(id, options), **arguments)
        if registered["outcome"] == "superseded":
            warn(
                f"Tool {id!r} stays at a version that another process made after this one. To go "
                "back, pass force=True."
            )
        tool = Tool(self.connection, id)
        if scope == "global" and tool.scope == "model":
            warn(f"This model has a tool {id!r} of its own, and uses that one until it is removed.")
        return tool

    def tool(self, id: str) -> Tool:
        """The model's tool, or else the global one. "ID@3" is its version 3."""
        self._call("tool.inspect", tool=id)
        return Tool(self.connection, id)

    def tools(self) -> "DataFrame":
        """A row for each tool that this model can call."""
        rows = [{name: row[name] for name in _COLUMNS} for row in self._call("tool.list")]
        return frames.table(rows, _COLUMNS, times=["at"])


def _definition(name: str, keywords: dict[str, Any]) -> dict[str, Any]:
    options = {
        to_camel(key) if "_" in key else key: v for key, v in keywords.items() if v is not None
    }
    if callable(function := options.get("function")) and "script" not in options:
        options |= stored_function(function)
    match [main for main in ("script", "http", "image", "net") if main in options]:
        case ["script"]:
            return {"kind": "script", **_script(options.pop("script"), options), **options}
        case ["http"]:
            given = options.pop("http")
            request = dict(given) if isinstance(given, Mapping) else {"url": given}
            request |= {key: options.pop(key) for key in _REQUEST_KEYWORDS if key in options}
            return {"kind": "http", "request": request, **options}
        case ["image"]:
            return {"kind": "container", **options}
        case ["net"] if isinstance(options["net"], tuple | list) and len(options["net"]) == 2:
            inbox, outbox = (getattr(place, "id", place) for place in options.pop("net"))
            return {"kind": "net", "inbox": inbox, "outbox": outbox, **options}
    raise Invalid(
        f"Say what tool {name!r} is, with one of script=, function=, http=, image= or "
        "net=(inbox, outbox)."
    )


def stored_function(function: Callable[..., Any]) -> dict[str, Any]:
    from workbench.tools.saving import script_of

    source, name = script_of(function, FunctionLane)
    described = {"description": function.__doc__.strip()} if function.__doc__ else {}
    return {"script": source, "function": name, **described}


def _script(given: Any, options: dict[str, Any]) -> dict[str, Any]:
    from workbench.tools.script_files import read_script, refuse_file_name, runtime_of

    if isinstance(given, os.PathLike):
        source, suffix = read_script(Path(given)), Path(given).suffix
    else:
        source, suffix = given, ""
    if not isinstance(source, str):
        raise Invalid("A script is its source text, or a pathlib.Path. For a function, function=.")
    refuse_file_name(source)
    return {"source": source, "runtime": options.get("runtime") or runtime_of(source, suffix)}
