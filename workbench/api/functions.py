"""Deploying: inscriptions, and the notebook functions that python lanes call."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.api.feedback import warn
from workbench.api.lane import FunctionLane, Lane
from workbench.api.superseded import note_deploy
from workbench.api.tools import stored_function
from workbench.connection.protocol import Connection
from workbench.engine.lanes import THIS_PROCESS
from workbench.errors import Invalid
from workbench.kinds.python import NotebookFunction
from workbench.nets.short_form import inscription_of


def deploy(connection: Connection, inscription: Mapping[str, Any], **options: bool) -> str:
    arguments = {"inscription": inscription, "origin": THIS_PROCESS, **options}
    deployed = connection.call("lane.deploy", arguments)
    note_deploy(connection, deployed["id"], deployed.get("earlier"))
    if "note" in deployed and not options.get("force"):
        warn(f"Lane {deployed['id']!r} has changed. {deployed['note']} Crystallize it again.")
    for warning in deployed.get("warnings", ()):
        warn(warning)
    if deployed["outcome"] == "superseded":
        warn(
            f"Lane {deployed['id']!r} stays at version {deployed['version']}, which another "
            "process or an approval made after this one. To go back, pass force=True."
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
    save, executor = options.pop("save", False), options.pop("executor", None)
    held = NotebookFunction(function, None if save else executor)
    name = name or options.pop("name", None) or held.name
    inscription = inscription_of(name, options, held)
    if save:
        inscription |= _saved(connection, inscription, held, executor, force)
        deploy(connection, inscription, force=force, start=True)
    else:
        with connection.hosting(inscription, held):
            deploy(connection, inscription, force=force, start=True)
    return FunctionLane(connection, name, function)


def _saved(
    connection: Connection,
    inscription: dict[str, Any],
    held: NotebookFunction,
    executor: Any,
    force: bool,
) -> dict[str, Any]:
    """Store the function as a tool. Gives the fields that make its lane call that version."""
    name = inscription["id"]
    if not isinstance(executor, str | None):
        raise Invalid(
            f"With save=True, {name!r} runs on a command executor, not on a "
            f"{type(executor).__name__}. Give an executor's name, or leave one of the two out."
        )
    script = stored_function(held.function)
    script["function"] = {
        "name": script["function"],
        "aliases": [a for a, preset in inscription["presets"].items() if not preset.get("absent")],
        "byName": held.by_name,
        "frame": inscription["action"].get("frame", False),
        "lane": name,
    }
    definition = {"kind": "script", "source": script.pop("script"), "idempotent": True, **script}
    arguments = {"tool": name, "definition": definition, "force": force, "origin": THIS_PROCESS}
    version = connection.call("tool.register", arguments)["version"]
    action = {"tool": f"{name}@{version}", "localDir": str(Path.cwd())}
    action |= {"executorId": executor} if executor else {}
    return {"kind": "tool", "action": action, "idempotent": inscription.get("idempotent", True)}
