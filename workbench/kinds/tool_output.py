"""What the output of a script or a container comes to."""

import msgspec

from workbench.core.command import Ending
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.values import shorten
from workbench.kinds.command.results import emits_of, fault_of, fields_of
from workbench.tools.commands import engine_error
from workbench.tools.definitions import Container, Definition


class _Failure(msgspec.Struct):
    """What a failing tool may print."""

    error: str
    cause: str = "tool_error"
    passing: bool = False
    traceback: str = ""


def answer_of(lane: Inscription, ending: Ending) -> Result:
    if ending.cut:
        raise Fault("bad_result", "The tool printed more than a token holds. Use a file.")
    text = ending.stdout.removesuffix("\n")
    value = fields_of(ending).get("parsedStdout", text) if text.strip() else {}
    if not (value is None or isinstance(value, dict | list)):
        value = {"value": value}
    return Result(value, each=isinstance(value, list), emits=emits_of(lane, ending) or None)


def setback_of(
    lane: Inscription, definition: Definition | None, ending: Ending, *, repeatable: bool
) -> Fault | Outage:
    if isinstance(definition, Container) and (why := engine_error(ending)):
        return Outage("no_executor", f"The image {definition.image!r} cannot run. {why}.")
    try:
        told = None if ending.stop else msgspec.json.decode(ending.stdout, type=_Failure)
    except (msgspec.DecodeError, RecursionError):
        told = None
    if told is None:
        return fault_of(lane, ending, repeatable=repeatable)
    passing = told.passing or (told.cause == "exception" and lane.retry is not None)
    facts = {"traceback": shorten(told.traceback, 9000)} if told.traceback else {}
    return Fault(told.cause[:100], told.error, passing=passing, **facts)
