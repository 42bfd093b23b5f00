"""Deploying: inscriptions, and the notebook functions that python lanes call."""

from collections.abc import Callable, Mapping
from typing import Any

from workbench.api.feedback import warn
from workbench.api.lane import FunctionLane, Lane
from workbench.api.short_form import inscription_of
from workbench.connection.protocol import Connection
from workbench.engine.lanes import THIS_PROCESS
from workbench.kinds.python import NotebookFunction


def deploy(connection: Connection, inscription: Mapping[str, Any], **options: bool) -> str:
    arguments = {"inscription": inscription, "origin": THIS_PROCESS, **options}
    deployed = connection.call("lane.deploy", arguments)
    if deployed["outcome"] == "superseded":
        warn(
            f"Lane {deployed['id']!r} stays at version {deployed['version']}, which another "
            "process made after this one. To go back, pass force=True."
        )
    return str(deployed["id"])


def function_lane(
    connection: Connection,
    name: str | None,
    function: Callable[..., Any],
    force: bool,
    options: dict[str, Any],
) -> Lane:
    options = dict(options)
    function = function.__wrapped__ if isinstance(function, FunctionLane) else function
    held = NotebookFunction(function, options.pop("executor", None))
    name = name or options.pop("name", None) or held.name
    inscription = inscription_of(name, options, held)
    with connection.hosting(inscription, held):
        deploy(connection, inscription, force=force, start=True)
    return FunctionLane(connection, name, function)
