"""The command that runs a script or a container."""

import re
from collections.abc import Mapping, Sequence
from uuid import uuid4

from workbench.core.command import Command, Ending, Local
from workbench.core.outcome import Fault
from workbench.core.plan import Setup
from workbench.core.values import encode, shorten
from workbench.tools.catalog import needed
from workbench.tools.definitions import Container, Script

_NO_ENGINE = "Error: this executor has no container engine"
# Only the executor knows which engine it has. $1 lists the choices, and the rest is for the engine.
_WITH_ENGINE = (
    'for engine in $1; do command -v "$engine" >/dev/null && shift && exec "$engine" "$@"; done; '
    f'echo "{_NO_ENGINE} ($1). Install one" >&2; exit 125'
)
# Both engines end with this status, and one of these lines, when they cannot start a container.
_ENGINE_STATUS = 125
_ENGINE_ERROR = re.compile(r"^(?:Error|docker): .*", re.MULTILINE)


def command_for(
    setup: Setup,
    tool_id: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    stdin: str,
    timeout: float | None,
) -> Command:
    """The command for a script or a container. With no `timeout`, it has the tool's own."""
    definition = needed(setup, tool_id).definition
    if isinstance(definition, Script):
        command = _script(definition, argv)
    elif isinstance(definition, Container):
        command = _container(definition, argv, env)
    else:
        raise Fault(
            "bad_command",
            f"Tool {tool_id!r} is of kind {definition.kind!r}, and a command runs only a script or "
            "a container. Call it from a lane with tool=.",
        )
    command.env = {**command.env, **env}
    command.stdin, command.timeout = stdin, timeout or definition.seconds
    return command


def _script(script: Script, argv: Sequence[str]) -> Command:
    program: list[str | Local]
    if script.runtime != "python":
        # Some runtimes, such as node, choose a dialect by the ending, and guess well with none.
        name, program = "tool", [script.runtime]
    elif script.function:
        name = "tool.py"
        program = [Local("python"), "-P", "-m", "workbench.tools.harness"]
        program.append(encode(script.function.model_dump()))
    else:
        name, program = "tool.py", [Local("python"), "-X", "utf8"]
    return Command([*program, Local("file", name), *argv], script.env, files={name: script.source})


def _container(container: Container, argv: Sequence[str], env: Mapping[str, str]) -> Command:
    engine = ["sh", "-c", _WITH_ENGINE, "sh", container.engine or "podman docker"]
    name = f"workbench-{uuid4().hex}"
    # A bare name passes on the engine's own variable, so that no credential shows in `ps`.
    variables = [f"{key}={value}" for key, value in container.env.items() if key not in env]
    flags = [f"--env={variable}" for variable in (*variables, *env)]
    run = ["run", "--rm", "--interactive", f"--name={name}", *flags, *container.options]
    return Command(
        [*engine, *run, container.image, *container.command, *argv],
        on_kill=[*engine, "kill", name],
    )


def engine_error(ending: Ending) -> str | None:
    """What a container engine said, if it could not start the container."""
    failed = ending.exit_code == _ENGINE_STATUS and not ending.stdout
    said = _ENGINE_ERROR.search(ending.stderr) if failed else None
    return shorten(said[0].rstrip("."), 400) if said else None
