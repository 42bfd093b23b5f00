"""What the checks need to know about each kind of lane. A new kind gets a line in TRAITS."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.core.outcome import Outage
from workbench.core.plan import Plan, Setup


class Traits(NamedTuple):
    asks_llm: bool = False
    runs_commands: bool = False
    asks_person: bool = False
    """Nothing comes out of it that a person has not decided on."""
    calls: tuple[str, str] | None = None
    """The inbox and the outbox of the tool net that it calls."""


def _tool(plan: Plan, setup: Setup) -> Traits:
    from workbench.tools import catalog, definitions

    try:
        definition = catalog.needed(setup, plan.inscription.action["tool"]).definition
    except Outage:
        return Traits(runs_commands=True)  # it may yet be registered as a script
    if isinstance(definition, definitions.ToolNet):
        return Traits(calls=(definition.inbox, definition.outbox))
    return Traits(runs_commands=not isinstance(definition, definitions.Service))


TRAITS: dict[str, Callable[[Plan, Setup], Traits]] = {
    "llm": lambda *_: Traits(asks_llm=True),
    "agent": lambda *_: Traits(asks_llm=True),
    "command": lambda *_: Traits(runs_commands=True),
    "tool": _tool,
}


def traits_of(plan: Plan, setup: Setup) -> Traits:
    return TRAITS[plan.kind](plan, setup) if plan.kind in TRAITS else Traits()
