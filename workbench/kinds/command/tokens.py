"""Command tokens: each says what to run."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from workbench import tools
from workbench.core.command import DEFAULT_SECONDS, Command
from workbench.core.outcome import Fault, Outage
from workbench.core.plan import Setup
from workbench.core.spec import Spec, parse_spec
from workbench.errors import Invalid
from workbench.language import as_text


class Arguments(Spec):
    command: str | None = None
    tool_id: str | None = None
    argv: list[Any] = Field(default_factory=list)
    env: dict[str, Any] = Field(default_factory=dict)
    stdin: Any = ""
    working_dir: str | None = None
    timeout_ms: Annotated[float, Field(gt=0, le=1e12)] | None = None
    capture_stderr: bool = True


class CommandToken(BaseModel):
    """It may carry any other fields."""

    model_config = ConfigDict(defer_build=True)

    executor: Literal["bash", "script"]
    command: Literal["exec", "invoke"]
    args: Arguments

    @model_validator(mode="after")
    def _says_what_to_run(self) -> "CommandToken":
        verb, field, given = "invoke", "toolId", self.args.tool_id
        if self.executor == "bash":
            verb, field, given = "exec", "command", self.args.command
        if self.command != verb or not given:
            raise ValueError(f"{self.executor!r} needs the command {verb!r}, and args.{field}.")
        return self

    def render(self, setup: Setup, lane_env: dict[str, str], limit: float | None) -> Command:
        given = self.args
        argv, stdin = list(map(as_text, given.argv)), as_text(given.stdin)
        env = {name: as_text(value) for name, value in given.env.items()} | lane_env
        seconds = given.timeout_ms / 1000 if given.timeout_ms else limit
        if self.executor == "bash":
            shell = ["bash", "-c", given.command or "", "bash", *argv]
            return Command(
                [*shell], env, stdin, given.working_dir or "", seconds or DEFAULT_SECONDS
            )
        try:
            command: Command = tools.command_for(
                setup, given.tool_id or "", argv, env, stdin, seconds
            )
        except Outage as missing:
            # One token that names a wrong tool must not hold up those behind it.
            raise Fault("no_tool", missing.message) from None
        command.folder = given.working_dir or command.folder
        return command


def parse_token(data: dict[str, Any]) -> CommandToken:
    try:
        return parse_spec(CommandToken, data, "This is not a command token")
    except Invalid as error:
        raise Fault(
            "bad_command",
            f'{error} One reads {{"executor": "bash", "command": "exec", "args": '
            '{"command": "ls"}}.',
        ) from None
