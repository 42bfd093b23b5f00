"""A command that is written in the inscription. Tokens fill in values, and nothing else."""

import re
from collections.abc import Mapping
from typing import Any

from workbench import tools
from workbench.core.command import Command
from workbench.core.inscription import Inscription
from workbench.core.plan import Setup
from workbench.core.shell import check_argv
from workbench.errors import Invalid
from workbench.kinds.command.spec import CommandSpec
from workbench.language import Scope, Template, as_text, compile_template

CREDENTIALS = "credentials"
_CHOOSES_CODE = re.compile(
    r"PATH|ENV|BASH_ENV|(LD|DYLD)_\w+|PYTHON(PATH|HOME)|NODE_OPTIONS|PERL5(OPT|LIB)|RUBY(OPT|LIB)"
)


class Environment:
    """The lane's own variables, the only place where a credential may be read."""

    def __init__(self, spec: CommandSpec, inscription: Inscription) -> None:
        roots = [*inscription.presets, CREDENTIALS]
        self._values = {
            name: compile_template(value, roots, missing=inscription.missing)
            for name, value in spec.env.items()
        }
        paths = [path for value in self._values.values() for path in value.paths]
        self.credentials = {str(p[1]) for p in paths if p[0] == CREDENTIALS and len(p) > 1}
        for name, value in self._values.items():
            if _CHOOSES_CODE.fullmatch(name) and value.references - {CREDENTIALS}:
                raise Invalid(f"through {name}, a token would choose what runs. Write it out.")

    def render(self, scope: Scope, credentials: Mapping[str, str]) -> dict[str, str]:
        scope = {**scope, CREDENTIALS: dict(credentials)}
        return {name: as_text(value.render(scope)) for name, value in self._values.items()}


class WrittenCommand:
    def __init__(self, spec: CommandSpec, inscription: Inscription) -> None:
        self._inscription, self.tool = inscription, spec.tool_id
        words = ["bash", "-c", spec.shell] if spec.shell else list(map(as_text, spec.argv or ()))
        self._argv = [self._compile(word) for word in words]
        self._stdin = self._compile("" if spec.stdin is None else spec.stdin)
        self._folder = self._compile(spec.working_dir or "")
        if self.tool is None:
            stdin = spec.stdin if isinstance(spec.stdin, str) else ""
            check_argv(words, stdin, inscription.presets)
        elif "${" in self.tool:
            raise Invalid("a token would choose the tool. Write 'toolId' out.")
        if self._folder.references and not self.tool and re.match(r"[^/]+/", words[0]):
            raise Invalid(
                f"through 'workingDir', a token would choose which {words[0]} runs. Give the "
                "program's full path."
            )

    def _compile(self, source: Any) -> Template:
        roots = [*self._inscription.presets, CREDENTIALS]
        template = compile_template(source, roots, missing=self._inscription.missing)
        if CREDENTIALS in template.references:
            raise Invalid(
                "a credential goes only in a command's environment, where each one is already a "
                "variable of the same name. Read it from there."
            )
        return template

    def describe(self, scope: Scope) -> dict[str, Any]:
        return ({"toolId": self.tool} if self.tool else {}) | {
            "argv": [as_text(word.render(scope)) for word in self._argv],
            "stdin": as_text(self._stdin.render(scope)),
            "workingDir": as_text(self._folder.render(scope)),
        }

    def render(
        self, setup: Setup, scope: Scope, env: dict[str, str], limit: float | None
    ) -> Command:
        filled = self.describe(scope)
        if self.tool is None:
            return Command(filled["argv"], env, filled["stdin"], filled["workingDir"], limit)
        command: Command = tools.command_for(
            setup, self.tool, filled["argv"], env, filled["stdin"], limit
        )
        command.folder = filled["workingDir"] or command.folder
        return command
