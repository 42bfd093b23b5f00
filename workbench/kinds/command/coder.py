"""A command lane whose command is a headless coding agent."""

import re
from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from workbench.core.command import Command, Ending
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Result, Usage
from workbench.core.plan import Setup
from workbench.errors import Invalid, suggest
from workbench.kinds.command.results import emits_of, fault_of
from workbench.kinds.command.spec import CommandSpec
from workbench.kinds.command.written import WrittenCommand
from workbench.language import Scope
from workbench.llm.headless import PROGRAMS
from workbench.llm.headless.program import DEFAULT, quote

CODING_SECONDS = 3600.0

_TOOL = re.compile(r"[A-Z]\w*(\([^()\n]+\))?")


class Coder(WrittenCommand):
    def __init__(self, spec: CommandSpec, inscription: Inscription) -> None:
        profile, _, name = (spec.coder or "").partition(":")
        if profile not in PROGRAMS:
            raise Invalid(f"there is no coder {profile[:80]!r}. {suggest(profile[:80], PROGRAMS)}")
        self._program, self._name = PROGRAMS[profile], name.strip() or DEFAULT
        self._label, self._tools = f"{profile}:{self._name}", spec.allowed_tools or []
        if "${" in f"{name} {self._tools}":
            raise Invalid("a token would choose the coder's LLM or its tools. Write them out.")
        for tool in self._tools:
            if not _TOOL.fullmatch(tool):
                raise Invalid(f"{tool[:80]!r} is not a tool. Write 'Edit', or 'Bash(git diff *)'.")
        self._program.coding(self._name, self._tools, "")
        written, templated, _ = (spec.working_dir or "").partition("${")
        self._token_chooses_folder = bool(templated)
        self._root = written[: written.rfind("/") + 1] if templated else written
        if not self._root.strip("/"):
            raise Invalid(
                "the coder could work anywhere. Begin 'workingDir' with a folder of your own, as "
                "in 'clones/${input.data.repo}'."
            )
        command = {"argv": [self._program.binary], "stdin": spec.prompt}
        super().__init__(spec.model_copy(update=command), inscription)

    def describe(self, scope: Scope) -> dict[str, Any]:
        filled = super().describe(scope)
        if not filled["stdin"].strip():
            raise Fault("empty_prompt", "The prompt is empty for this token, so it was not sent.")
        chosen = filled["workingDir"].removeprefix(self._root)
        if self._token_chooses_folder and not _stays_below(chosen):
            raise Invalid(f"{chosen[:80]!r} is no folder within {self._root!r}. Check the token.")
        command = self._program.coding(self._name, self._tools, filled["stdin"])
        return filled | {"coder": self._label, "argv": command.argv}

    def render(
        self, setup: Setup, scope: Scope, env: dict[str, str], limit: float | None
    ) -> Command:
        filled = self.describe(scope)
        command = self._program.coding(self._name, self._tools, filled["stdin"])
        return replace(command, env=env | command.env, folder=filled["workingDir"], timeout=limit)

    def usage(self, ending: Ending) -> Usage | None:
        said = self._program.parse(ending.stdout)
        return replace(said.usage, llm=self._label) if said and said.usage.tokens else None

    def result(self, ending: Ending) -> Result:
        program, label, inscription = self._program, self._label, self._inscription
        if ending.stop == "not_found" and ending.why.startswith("There is no program"):
            raise program.missing(label, "the executor")
        if ending.stop:
            raise fault_of(inscription, ending)
        said = program.read(ending)
        facts: dict[str, Any] = {
            "coder": label,
            "denied": list(said.denied),
            "tokens": said.usage.tokens,
            "costUsd": said.usage.cost_usd,
            "durationMs": round(ending.seconds * 1000),
        }
        if not said.error and said.ending == "complete":
            answer = {"success": True, "summary": said.text, **facts}
            return Result(answer, said.text, emits=emits_of(inscription, ending) or None)
        may_repeat = inscription.idempotent or not said.acted
        if may_repeat and (outage := program.outage(label, said.error)):
            raise outage
        message = f"{label} did not finish ({quote(said.error or said.ending)})."
        if may_repeat:
            raise Fault("coder_failed", message, passing=True, success=False, **facts)
        message += " Look at what it has changed, then call retry()."
        raise Fault("coder_failed", message, outcome="unknown", success=False, **facts)


def _stays_below(folder: str) -> bool:
    path = PurePosixPath(folder)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
