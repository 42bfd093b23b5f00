"""A model: one durable store of places, lanes and their history."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from workbench.api import frames, functions
from workbench.api.analysis import Analysis
from workbench.api.apps import Apps
from workbench.api.crystal import Crystals
from workbench.api.executors import Executors
from workbench.api.feedback import Bar, warn
from workbench.api.frames import When
from workbench.api.lane import Lane
from workbench.api.mcp_servers import McpServers
from workbench.api.net import Drawing, Net
from workbench.api.past import Past
from workbench.api.personas import Personas
from workbench.api.place import Place
from workbench.api.questions import Questions
from workbench.api.reports import Settled
from workbench.api.serving import Served, hand_over
from workbench.api.tools import Tools
from workbench.api.transcripts import Transcripts
from workbench.api.webhooks import Webhooks
from workbench.assembly import Opened
from workbench.connection.local import LocalConnection
from workbench.connection.protocol import Connection
from workbench.errors import Invalid, NotFound, Refused, Timeout
from workbench.llm import MockLLM
from workbench.llm.choice import slot
from workbench.nets.short_form import inscription_of
from workbench.operations import Principal, owner

if TYPE_CHECKING:
    from pandas import DataFrame

SETTLE_SLICE_SECONDS = 0.25
_USAGE_COLUMNS = (
    *("lane", "kind", "trigger", "fires", "failures", "llm", "calls", "input_tokens"),
    *("output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd", "seconds"),
    *("scheduled_fires", "scheduled_cost_usd", "on_demand_fires", "on_demand_cost_usd"),
)
_ACTIONS = ("map", "llm", "agent", "http", "link", "command", "coder", "tool")


def open(
    target: str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    run: bool = True,
    credential: str | None = None,
) -> "Model":
    """Open a model, creating it if need be.

    `target` is a name, a path that ends in ".db", a postgresql:// or https:// URL with `name`, or
    nothing for a scratch model that is gone once closed. With `run=False` this process fires no
    lanes. A server takes a `credential`, by default from WORKBENCH_CREDENTIAL.
    """
    if isinstance(target, str) and target.lower().startswith(("http://", "https://")):
        from workbench.connection.http import HttpConnection

        remote = HttpConnection(target, name, credential)
        remote.create_if_missing()
        return Model(remote)
    if credential is not None:
        raise Invalid("Only a server takes a credential. Give its URL, or leave it out.")
    return Model(LocalConnection(Opened(target, name, run), owner()))


class Model(
    Drawing,
    Analysis,
    Apps,
    Crystals,
    Past,
    Executors,
    McpServers,
    Personas,
    Questions,
    Tools,
    Transcripts,
    Webhooks,
):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, None)
        self.name = connection.name
        self._nets: dict[str, Net] = {}

    def __getitem__(self, name: str) -> Any:
        """The Place or Lane with this id."""
        handle = Place if self._call("model.kind_of", id=name) == "place" else Lane
        return handle(self.connection, name)

    def __contains__(self, name: str) -> bool:
        try:
            return self[name] is not None
        except NotFound:
            return False

    def _ipython_key_completions_(self) -> list[str]:
        ids = self._call("model.ids")
        return [*ids["places"], *ids["lanes"]]

    def add_place(self, id: str, label: str | None = None) -> Place:
        """Create a place, if there is none with this id."""
        self._call("place.add", place=id, label=label)
        return Place(self.connection, id)

    def deploy(self, inscription: Mapping[str, Any], *, force: bool = False) -> Lane:
        """Create a lane, stopped, or give it a new version. Creates the places that it names.

        An earlier version does not replace one that another process made, unless `force` is set.
        """
        return Lane(self.connection, functions.deploy(self.connection, inscription, force=force))

    @overload
    def lane(self, id: None = None, **options: Any) -> Callable[[Callable[..., Any]], Lane]: ...

    @overload
    def lane(self, id: str, **options: Any) -> Lane: ...

    def lane(self, id: str | None = None, *, force: bool = False, **options: Any) -> Any:
        """Deploy a lane from keywords; or, with no id, decorate a function to run as one.

        reads, watches: a place, (place, query), or a dict of aliases. `watches` does not consume.
        map, llm, agent, http, command, coder, tool, link, function: the action; none passes tokens.
        writes, routes, errors: where results go: always, by condition, or on a final failure.
        where, batch, capacity, retain, unique, fan_out, schedule, timezone, executor,
        save=True (run a function without its notebook), a command's env, stdin, cwd and emits, any
        field of an inscription, such as concurrency, priority, retry or timeout_ms.

        >>> m.lane("triage", reads="inbox", llm="Give JSON {category} for: ${input.data.text}",
        ...        routes={'category == "bug"': "bugs", "otherwise": "rest"})
        >>> @m.lane(reads="bugs", writes="done")
        ... def measure(ticket):
        ...     return {**ticket, "words": len(ticket["text"].split())}
        """
        if callable(id):
            raise Invalid('Say where the function\'s tokens come from: @m.lane(reads="inbox").')
        if (function := options.pop("function", None)) is not None:
            return functions.function_lane(self.connection, id, function, force, options)
        if id is not None:
            return self.deploy(inscription_of(id, options), force=force)
        if any(action in options for action in _ACTIONS):
            raise Invalid('Give the lane an id first, as in m.lane("triage", ...).')
        return lambda function: functions.function_lane(
            self.connection, None, function, force, options
        )

    def net(self, name: str, members: Iterable[Any] | Place | Lane = ()) -> Net:
        """A named drawing of some places and lanes, created if need be."""
        each = [members] if isinstance(members, str | Place | Lane) else members
        return self._nets.setdefault(name, Net(self.connection, name)).add(*each)

    def use_llm(
        self,
        llm: str | MockLLM,
        tier: str | None = None,
        base_url: str | None = None,
        *,
        group: str | None = None,
    ) -> None:
        """Choose the LLM for a tier, a group or by default: "anthropic:NAME", "openai:NAME",
        "ollama:NAME", "claude-code:NAME", "codex:NAME", "host" for a connected MCP client, or a
        MockLLM, which lives in this process only.
        """
        here = self.connection.runner if isinstance(self.connection, LocalConnection) else None
        key = ("llm", slot(tier, group))
        if not isinstance(llm, MockLLM):
            self._call("model.use_llm", llm=llm, tier=tier, group=group, base_url=base_url)
            if here:
                here.resources.local.pop(key, None)
        elif here is None or here.server_url(running=True):
            raise Refused(
                "A server runs this model, and would ignore a MockLLM, which lives in this process "
                "only. Choose a real LLM, or stop the server: m.serve().stop()"
            )
        else:
            here.resources.local[key] = llm
        self._call("model.try_again")

    def set_budget(self, *, lane: str | Lane | None = None, **limits: float | None) -> None:
        """Cap LLM spending for the model or one lane. None restores a limit's default.

        The limits are usd_per_day (10 for a model by default), tokens_per_day, usd_per_fire and
        tokens_per_fire.
        """
        self._call("model.set_budget", limits=limits, lane=getattr(lane, "id", lane))

    def start(self) -> None:
        """Start every lane."""
        self._call("model.start")

    def stop(self) -> None:
        """Stop every lane."""
        self._call("model.stop")

    def pause(self, reason: str | None = None) -> None:
        """Halt every lane that is not `pauseExempt`, and write an audit token."""
        self._call("model.pause", reason=reason)

    def resume(self) -> None:
        """Let exactly the lanes that were running run again."""
        self._call("model.resume")

    @property
    def paused(self) -> bool:
        return bool(self._overview()["paused"])

    def settle(self, timeout: float | None = None) -> Settled:
        """Wait until only a person, a schedule or a missing resource could move anything.

        Warns if work is blocked, and raises Timeout after `timeout` seconds.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        before = None
        with Bar("Settling", unit="fires") as bar:
            while True:
                seconds = max(min(deadline - time.monotonic(), SETTLE_SLICE_SECONDS), 0)
                report = self._call("model.settle", seconds=seconds, probe=before is None)
                rows = report["lanes"]
                if report["settled"]:
                    break
                if time.monotonic() >= deadline:
                    raise Timeout(
                        f"The model is still working after {timeout:g} s, and goes on. Call "
                        f"settle() again, or stop a lane.\n{Settled(rows)!r}",
                        lanes=rows,
                    )
                fires = sum(row["done"] + row["failed"] for row in rows)
                before = fires if before is None else before
                bar.total = fires - before + sum(row["waiting"] for row in rows if row["running"])
                bar(fires - before)
        settled = Settled(rows)
        if blocked := settled.blocked:
            warn("Work is blocked. " + " ".join(f"Lane {n!r}: {why}" for n, why in blocked.items()))
        for row in rows:
            if "notice" in row:
                warn(f"Lane {row['lane']!r}: {row['notice']}")
        return settled

    def serve(
        self, port: int | None = None, *, public_url: str | None = None, tunnel: bool = False
    ) -> Served:
        """Hand the model over to a background server, which goes on when this process ends.

        It first names the lanes that lack a key or need a notebook's function. The server has this
        process's environment, keys included. If one runs the model already, that one is returned.
        """
        if not isinstance(self.connection, LocalConnection):
            return Served(self.name, self._call("model.serve"))
        options = [f"--public-url={public_url}"] * bool(public_url) + ["--tunnel"] * tunnel
        return hand_over(self.connection, port, options)

    def readiness(self) -> "DataFrame":
        """A row for each lane: whether it has the LLM, credentials or function that it needs."""
        return frames.table(
            self._call("model.readiness"), ("lane", "kind", "ready", "reason", "why")
        )

    def in_flight(self) -> "DataFrame":
        """A row for each fire that has begun and not ended."""
        columns = ("lane", "version", "status", "started", "attempts")
        return frames.table(self._call("history.in_flight"), columns, times=["started"])

    def usage(self) -> "DataFrame":
        """A row for each lane, costliest first, with scheduled work apart from that on demand."""
        return frames.table(self._call("history.usage"), _USAGE_COLUMNS)

    def schedules(self) -> "DataFrame":
        """A row for each scheduled lane, with its next tick and its last."""
        columns = ("lane", "schedule", "running", "next", "last", "fires", "failures")
        return frames.table(self._call("history.schedules"), columns, times=["next", "last"])

    def verify(self) -> dict[str, int]:
        """Replay every event, and raise if the result is not the model as it stands."""
        return dict(self._call("history.verify"))

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Copy the model, as it is at one moment, to a SQLite file. The copy opens paused."""
        arguments = {"path": os.fspath(path), "overwrite": overwrite}
        with Bar("Backing up") as bar:
            return Path(self.connection.call("history.backup", arguments, progress=bar))

    def prune(self, before: When) -> dict[str, int]:
        """Replace the events before a time, or older than a span like "30d", with a baseline.

        Tokens, pending work and usage totals stay. Gives how many rows of each sort went.
        """
        arguments = {"before": frames.seconds_of(before)}
        with Bar("Pruning") as bar:
            return dict(self.connection.call("history.prune", arguments, progress=bar))

    def acting_as(self, principal: Principal) -> "Model":
        """This model with another's name on its events, and only their rights and places."""
        if not isinstance(self.connection, LocalConnection):
            raise Refused("On a server, the credential says who acts. Open it with another.")
        return Model(self.connection.acting_as(principal))

    def close(self) -> None:
        """Give the fires in flight a few seconds to end, and hand back the rest."""
        self.connection.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
