"""A native tool: what the LLM is offered, and what a call of it does."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Protocol

from workbench.agents.bounds import principal_of
from workbench.agents.delegation import asker_of
from workbench.agents.toolbox import Workplace
from workbench.core.spec import SpecT, parse_spec
from workbench.core.tokens import AGENT_AUTHOR, tokens_of
from workbench.engine.transaction import Transaction
from workbench.errors import Invalid
from workbench.llm.exchange import ToolSpec
from workbench.operations import Principal
from workbench.operations import tool as offered
from workbench.operations.schemas import Json, schema_of

_PLACE_PATH = re.compile(r"/?root/workspace/places/")
# LLMs mix these up from one tool to the next, and only one meaning is possible.
_SAME = (
    {"place", "placeId", "placePath"},
    {"lane", "laneId", "transitionId"},
    {"arcql", "query"},
    {"data", "tokenData"},
)


class Agent:
    """Runs operations as the agent, within its bounds."""

    def __init__(self, workplace: Workplace) -> None:
        self.workplace, claim = workplace, workplace.fire.claim
        self.plan, self.actor = claim.plan, AGENT_AUTHOR + claim.plan.id
        taken = (claim.binding.get(step.alias, []) for step in self.plan.presets.taking)
        own = [token for bound in taken for token in tokens_of(bound)]
        # Or an agent that feeds its own inbox would never meet maxVisits.
        visits = self.plan.visits([] if claim.progress.tick or claim.progress.by else own)[0]
        self._descent = visits, own[0].correlation if own else ""
        self._serves = asker_of(own[0]) if own and workplace.spec.persona else ""

    async def operate(self, operation: str, arguments: Json, key: str | None = None) -> Any:
        def principal(tx: Transaction) -> Principal:
            agent = principal_of(tx, self.plan, self._descent, operation)
            return replace(agent, serves=self._serves)

        return await self.workplace.operate(principal, operation, arguments, key)


class NativeTool(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def overlaps(self) -> bool: ...

    def repeatable(self, given: Json) -> bool: ...

    async def call(self, agent: Agent, given: Json, key: str) -> Any: ...


def place_id(path: Any) -> Any:
    """Agentic-Nets' prompts name a place by its path."""
    prefix = isinstance(path, str) and _PLACE_PATH.match(path)
    return path[prefix.end() :] if prefix else path


def understood(spec: ToolSpec, given: Json) -> Json:
    """The arguments under their offered names, and as their types if they came as JSON text."""
    known, arguments = spec.schema["properties"], {}
    for name, value in given.items():
        same = next((names for names in _SAME if name in names), {name})
        meant = next(iter(same & known.keys() - given.keys()), name)
        arguments[meant] = place_id(value) if meant in _SAME[0] else value
    arguments = offered.stated(spec.name, spec.schema, arguments)
    return {name: offered.unquoted(value, known[name]) for name, value in arguments.items()}


@dataclass(frozen=True)
class Derived(offered.Tool):
    """An operation of the registry, under the names that agents' prompts use."""

    names: Mapping[str, str] = field(default_factory=dict)
    """From an argument of the operation to what it is offered as."""
    single: Mapping[str, Json] = field(default_factory=dict)
    """Lists that are offered as their one item, with its schema."""

    @cached_property
    def _renamed(self) -> dict[str, str]:
        usual = {"place": "placePath", "lane": "transitionId", "arcql": "query", **self.names}
        own = (name for name in self.schema["properties"] if name != offered.IDEMPOTENCY_KEY)
        return {name: usual.get(name, name) for name in own}

    @cached_property
    def spec(self) -> ToolSpec:
        parts, renamed = self.schema["properties"] | dict(self.single), self._renamed
        schema = self.schema | {
            "properties": {shown: parts[name] for name, shown in renamed.items()},
            "required": [renamed[name] for name in self.schema["required"]],
        }
        return ToolSpec(self.name, self.description or self.operation.description, schema)

    @property
    def overlaps(self) -> bool:
        return self.reads_only

    def repeatable(self, given: Json) -> bool:
        return self.reads_only or self.operation.mode == "write"

    async def call(self, agent: Agent, given: Json, key: str) -> Any:
        arguments = {
            name: [given[shown]] if name in self.single else given[shown]
            for name, shown in self._renamed.items()
            if shown in given
        }
        try:
            result = await agent.operate(self.runs, self.arguments(arguments, agent.actor), key)
        except Invalid as error:
            raise offered.as_offered(error, self.runs, self.name, self.spec.schema) from None
        return self.reply(result)


@dataclass(frozen=True)
class Written(Generic[SpecT]):
    """A tool that is more than one operation."""

    name: str
    description: str
    arguments: type[SpecT]
    run: Callable[[Agent, SpecT, str], Awaitable[Any]]
    overlaps: bool = False
    may_repeat: Callable[[Json], bool] = lambda _: True

    @cached_property
    def spec(self) -> ToolSpec:
        schema = {"required": [], **schema_of(self.arguments), "additionalProperties": False}
        return ToolSpec(self.name, self.description, schema)

    def repeatable(self, given: Json) -> bool:
        return self.may_repeat(given)

    async def call(self, agent: Agent, given: Json, key: str) -> Any:
        return await self.run(agent, parse_spec(self.arguments, given, self.name), key)
