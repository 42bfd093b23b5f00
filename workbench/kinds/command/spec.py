"""The fields of a command lane's action."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from workbench.core.spec import Spec


class CommandSpec(Spec):
    """With no command of its own, the lane runs the command tokens that it reads."""

    argv: list[str | int | float] | None = None
    shell: Annotated[str, Field(pattern=r"\S")] | None = None
    tool_id: str | None = None
    coder: str | None = None
    prompt: str | None = None
    allowed_tools: list[str] | None = None
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Any] = Field(
        default_factory=dict
    )
    stdin: Any = None
    working_dir: str | None = None
    local_dir: str = ""
    output: Literal["text", "json"] = "text"
    executor_id: str | None = None
    input_place: str | None = None
    """The alias of the preset that holds the command tokens."""
    # Agentic-Nets writes these on every command lane, always with the same meaning.
    dispatch: list[dict[str, Any]] | None = None
    awaits: Literal["ALL"] = Field(default="ALL", alias="await")
    group_by: str | None = None

    @property
    def takes_tokens(self) -> bool:
        return all(part is None for part in (self.argv, self.shell, self.tool_id, self.coder))

    @model_validator(mode="after")
    def _whole_coder(self) -> "CommandSpec":
        if self.coder is None:
            if self.prompt is not None or self.allowed_tools is not None:
                raise ValueError("'prompt' and 'allowedTools' need a 'coder'. Add one.")
        elif others := self.model_fields_set & {"argv", "shell", "tool_id", "stdin", "output"}:
            raise ValueError(f"a 'coder' brings its own command. Leave out {min(others)!r}.")
        elif not (self.prompt and self.allowed_tools and self.working_dir):
            raise ValueError(
                "a 'coder' needs a 'prompt', a 'workingDir' and its 'allowedTools', such as "
                "['Read', 'Edit', 'Bash']."
            )
        return self

    @model_validator(mode="after")
    def _one_command(self) -> "CommandSpec":
        if self.shell is not None and (self.argv is not None or self.tool_id is not None):
            raise ValueError("give 'shell' or else 'argv', with or without 'toolId'.")
        if self.argv is not None and self.tool_id is None and self.argv[:1] in ([], [""]):
            raise ValueError("'argv' names no program. Put one first.")
        if self.takes_tokens and (self.stdin is not None or self.working_dir is not None):
            raise ValueError("'stdin' and 'workingDir' need 'argv', 'shell' or 'toolId'. Add one.")
        if self.takes_tokens and self.output != "text":
            raise ValueError("'output' needs 'argv', 'shell' or 'toolId'. Add one.")
        if self.input_place is not None and not self.takes_tokens:
            raise ValueError(
                "'inputPlace' is for command tokens, and this lane has its own command."
            )
        return self
