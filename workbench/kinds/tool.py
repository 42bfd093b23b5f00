"""The tool lane: each fire calls a tool of the catalog, whatever its kind is by then."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from workbench.core.command import Command, Ending
from workbench.core.inscription import Id, Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.plan import Setup
from workbench.core.spec import Spec, parse_spec
from workbench.core.values import encode_checked
from workbench.engine.claims import Suspended
from workbench.kinds import tool_net
from workbench.kinds.command import executor_named
from workbench.kinds.protocol import ExecutorAction, Fire, Resources
from workbench.kinds.tool_output import answer_of, setback_of
from workbench.language import Scope, TokenList, as_text, compile_template
from workbench.tools import catalog
from workbench.tools.commands import command_for
from workbench.tools.definitions import Container, Definition, Script, Service, ToolNet

if TYPE_CHECKING:
    from workbench.kinds.http import HttpAction


class ToolSpec(Spec):
    tool: Id
    """An id, or "ID@N" for one version."""
    input: Any = None
    """A template. By default the bound data, under their aliases if there are several."""
    args: list[str | int | float] | str = Field(default_factory=list)
    executor_id: str | None = None
    local_dir: str = ""
    wrap: bool = False
    """Gives {"result": ...} as an agent gets it: one token, even for a list or null."""


class ToolAction(ExecutorAction):
    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        spec = parse_spec(ToolSpec, inscription.action, "action")
        self.tool, self.local_folder = spec.tool, spec.local_dir
        self.executor = executor_named(spec.executor_id)
        self.repeatable = inscription.idempotent
        self._wraps = spec.wrap
        self._aliases = [alias for alias, p in inscription.presets.items() if not p.absent]
        self._input = self._bound_data
        if spec.input is not None:
            self._input = self._template(spec.input)
        self._args = self._template(spec.args)
        self._seconds = inscription.timeout_ms / 1000 if inscription.timeout_ms else None
        self._service: tuple[Service, HttpAction] | None = None

    def _template(self, source: Any) -> Any:
        lane = self.inscription
        return compile_template(source, lane.presets, missing=lane.missing).render

    def _bound_data(self, scope: Scope) -> Any:
        def data(alias: str) -> Any:
            if isinstance(bound := scope.get(alias), TokenList):
                return [token["data"] for token in bound]
            return bound and bound["data"]

        if len(self._aliases) == 1:
            return data(self._aliases[0])
        return {alias: data(alias) for alias in self._aliases}

    def _checked_input(self, definition: Definition, scope: Scope) -> Any:
        given = self._input(scope)
        definition.check_input(given)
        return given

    def _arguments(self, scope: Scope) -> list[str]:
        given = self._args(scope)
        return [as_text(item) for item in (given if isinstance(given, list) else [given])]

    def _definition(self, setup: Setup) -> Definition | None:
        try:
            return catalog.needed(setup, self.tool).definition
        except Outage:
            return None

    def _http(self, service: Service) -> "HttpAction":
        if (built := self._service) is None or built[0] is not service:
            from workbench.kinds.tool_service import service_action

            built = self._service = service, service_action(service, self.inscription)
        return built[1]

    def on_executor(self, setup: Setup) -> bool:
        return isinstance(self._definition(setup), Script | Container)

    def reaches(self, setup: Setup) -> tuple[str, ...]:
        net = self._definition(setup)
        return (net.inbox, net.outbox) if isinstance(net, ToolNet) else ()

    def may_repeat(self, setup: Setup) -> bool:
        definition = self._definition(setup)
        if isinstance(definition, Service):
            return self._http(definition).repeatable
        # A tool net's request commits with the wait for its answer, so no attempt sends it twice.
        if isinstance(definition, ToolNet):
            return True
        return self.repeatable or (definition is not None and definition.idempotent)

    def lacks(self, resources: Resources) -> Outage | None:
        try:
            definition = catalog.needed(resources, self.tool).definition
        except Outage as outage:
            return outage
        return self._http(definition).lacks(resources) if isinstance(definition, Service) else None

    def _wrapped(self, result: Result) -> Result:
        return Result({"result": result.value}, result.text, result.meta) if self._wraps else result

    async def perform(self, fire: Fire) -> Result | Suspended:
        if fire.saved is not None:
            heard = tool_net.hear(fire)
            return self._wrapped(heard) if isinstance(heard, Result) else heard
        definition = catalog.needed(fire.resources, self.tool).definition
        if not isinstance(definition, Service | ToolNet):
            return await super().perform(fire)
        if self._arguments(fire.scope):
            raise Fault(
                "bad_input",
                f"Tool {self.tool!r} is no program, so it takes no 'args'. Give them in 'input'.",
            )
        given = self._checked_input(definition, fire.scope)
        if isinstance(definition, ToolNet):
            return tool_net.ask(definition, given, self._seconds or definition.seconds)
        from workbench.kinds.tool_service import with_input

        fire.scope = with_input(fire.scope, given)
        return self._wrapped(await self._http(definition).perform(fire))

    def commands(
        self, setup: Setup, scope: dict[str, Any], credentials: Mapping[str, str]
    ) -> list[Command]:
        given = self._checked_input(catalog.needed(setup, self.tool).definition, scope)
        stdin = encode_checked(given) + "\n"
        arguments = self._arguments(scope)
        return [command_for(setup, self.tool, arguments, credentials, stdin, self._seconds)]

    def result(self, setup: Setup, scope: dict[str, Any], endings: list[Ending]) -> Result:
        ending = endings[-1]
        if ending.succeeded:
            return self._wrapped(answer_of(self.inscription, ending))
        definition, repeatable = self._definition(setup), self.may_repeat(setup)
        raise setback_of(self.inscription, definition, ending, repeatable=repeatable)

    def describe(self, scope: dict[str, Any]) -> Any:
        return {"tool": self.tool, "input": self._input(scope), "args": self._arguments(scope)}
