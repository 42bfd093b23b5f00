"""The command lane kind's action."""

from collections.abc import Mapping
from typing import Any

from workbench.core.command import DEFAULT_SECONDS, Command, Ending
from workbench.core.inscription import Inscription
from workbench.core.outcome import Outage, Result, Usage
from workbench.core.plan import Setup
from workbench.core.spec import parse_spec
from workbench.core.values import Data
from workbench.errors import Invalid, suggest
from workbench.kinds.command.coder import CODING_SECONDS, Coder
from workbench.kinds.command.results import batch_result, result_of
from workbench.kinds.command.spec import CommandSpec
from workbench.kinds.command.tokens import parse_token
from workbench.kinds.command.written import Environment, WrittenCommand
from workbench.kinds.protocol import ExecutorAction, Resources, missing_credentials
from workbench.tools.catalog import needed
from workbench.vault.scrubbing import REDACTED

_ANY_EXECUTOR = ("", "*", "agentic-net-executor-default")


def executor_named(given: str | None) -> str | None:
    """The executor that an `executorId` asks for; None for any."""
    return None if given in _ANY_EXECUTOR else given


class CommandAction(ExecutorAction):
    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        spec = self._spec = parse_spec(CommandSpec, inscription.action, "action")
        self.executor, self.local_folder = executor_named(spec.executor_id), spec.local_dir
        self.repeatable = inscription.idempotent
        self._env = Environment(spec, inscription)
        written = WrittenCommand if spec.coder is None else Coder
        self._written = None if spec.takes_tokens else written(spec, inscription)
        self._alias = self._token_alias() if spec.takes_tokens else ""
        # A command token and a tool bring their own limits.
        usual = CODING_SECONDS if spec.coder else DEFAULT_SECONDS
        self.default_timeout = None if spec.takes_tokens or spec.tool_id else usual

    def _token_alias(self) -> str:
        presets = self.inscription.presets
        if not presets:
            raise Invalid("it has no command. Give it 'argv', or a preset with command tokens.")
        alias = self._spec.input_place or next(iter(presets))
        if alias not in presets:
            raise Invalid(f"'inputPlace' names the alias {alias!r}. {suggest(alias, presets)}")
        if presets[alias].optional or presets[alias].absent:
            raise Invalid(f"{alias!r} holds the command tokens, so it must bind one. Require it.")
        return alias

    def _tokens(self, scope: dict[str, Any]) -> list[Data]:
        bound = scope[self._alias]
        return [token["data"] for token in (bound if isinstance(bound, list) else [bound])]

    def lacks(self, resources: Resources) -> Outage | None:
        if self._spec.tool_id:
            try:
                needed(resources, self._spec.tool_id)
            except Outage as outage:
                return outage
        if not (needs := self._env.credentials):
            return None
        lane = self.inscription.id
        return missing_credentials(lane, needs, resources.secrets(lane))

    def commands(
        self, setup: Setup, scope: dict[str, Any], credentials: Mapping[str, str]
    ) -> list[Command]:
        env = {**credentials, **self._env.render(scope, credentials)}
        stated = self.inscription.timeout_ms
        limit = stated / 1000 if stated else self.default_timeout
        if self._written:
            return [self._written.render(setup, scope, env, limit)]
        return [parse_token(data).render(setup, env, limit) for data in self._tokens(scope)]

    def usage(self, endings: list[Ending]) -> Usage | None:
        return self._written.usage(endings[0]) if isinstance(self._written, Coder) else None

    def result(self, setup: Setup, scope: dict[str, Any], endings: list[Ending]) -> Result:
        if isinstance(self._written, Coder):
            return self._written.result(endings[0])
        if self._written:
            return result_of(self.inscription, endings[0], self._spec.output)
        tokens = self._tokens(scope)
        kept = [
            ending if parse_token(token).args.capture_stderr else _without_stderr(ending)
            for token, ending in zip(tokens, endings, strict=False)
        ]
        return batch_result(self.inscription, tokens, kept)

    def describe(self, scope: dict[str, Any]) -> Any:
        env = self._env.render(scope, dict.fromkeys(self._env.credentials, REDACTED))
        about = {"env": env, "executor": self.executor or "any"}
        if self._written:
            return self._written.describe(scope) | about
        tokens = [parse_token(data).args for data in self._tokens(scope)]
        commands = [args.model_dump(by_alias=True, exclude_defaults=True) for args in tokens]
        return {"commands": commands} | about


def _without_stderr(ending: Ending) -> Ending:
    return ending.model_copy(update={"stderr": ""})
