"""The operations. Each reads the net in a short snapshot, and works on it afterwards."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveFloat

from workbench.errors import Invalid
from workbench.operations import operation
from workbench.runner import Call

if TYPE_CHECKING:
    from workbench.analysis.net import Net

DEFAULT_LIMIT = 250_000
# Under the minute after which clients give up on a call.
DEFAULT_SECONDS = 45.0

Count = Annotated[int, Field(ge=0, le=10**12)]


def _read(call: Call) -> "Net":
    from workbench.analysis.net import Net

    with call.runner.reader.snapshot() as tx:
        return Net.read(tx, call.principal)


@operation("model.check", "read", "own")
def check(call: Call) -> list[dict[str, Any]]:
    """Look for faults in the net's design, worst first. Each names its lanes, places and a fix.

    Finds lanes that can never fire, places that nothing drains, results with no route, capacity
    deadlocks, unbounded LLM loops, and LLM output that reaches a command with no human gate. A
    severity of "note" marks what is normal if it was meant, such as an inbox or a final place.
    """
    from workbench.analysis import checking

    return [finding._asdict() for finding in checking.check(_read(call))]


@operation("model.explore", "read", "own")
def explore(
    call: Call,
    limit: Annotated[int, Field(gt=0, description="The most markings to visit.")] = DEFAULT_LIMIT,
    tokens: Annotated[
        dict[str, Count] | None,
        Field(description='Counts to start from, in place of the current ones: {"inbox": 2}'),
    ] = None,
    seconds: Annotated[PositiveFloat | None, Field(description="When to give up.")] = (
        DEFAULT_SECONDS
    ),
) -> dict[str, Any]:
    """Visit the reachable markings, ignoring token data, for deadlocks, dead lanes and bounds.

    An answer that is not proven within the limit is "unknown".
    """
    from workbench.analysis import exploring

    return exploring.explore(exploring.with_tokens(_read(call), tokens or {}), limit, seconds)


@operation("net.import_pnml", "design", "own")
def import_pnml(
    call: Call,
    document: Annotated[str, Field(description="The XML text of a place/transition net.")],
    net: Annotated[str | None, Field(description="Its id, if the document has several.")] = None,
    prefix: Annotated[str, Field(description="Put before each id.")] = "",
    file: Annotated[str, Field(description="A name for the document, in errors.")] = "PNML",
) -> dict[str, Any]:
    """Add a PNML net with its tokens, all or none. Lanes stay stopped; a repeat changes nothing."""
    from workbench.analysis import importing
    from workbench.formats import pnml

    try:
        parsed = pnml.parse(document, net)
        importing.check_size(parsed)
        lanes = [importing.inscription_of(transition, prefix) for transition in parsed.transitions]
        return call.runner.writer.call(
            lambda tx: importing.install(replace(call, tx=tx), parsed, lanes, prefix)
        )
    except Invalid as error:
        raise Invalid(f"Cannot import {file!r}: {error}", **error.facts) from None


@operation("model.export_pnml", "read", "own")
def export_pnml(call: Call) -> dict[str, Any]:
    """The model's structure and token counts as a PNML document, without data or actions."""
    from workbench.analysis import exporting
    from workbench.formats import pnml

    net, notes = exporting.petri_net(_read(call), call.runner.store.name)
    return {"document": pnml.write(net), "notes": notes}
