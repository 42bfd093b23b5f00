"""Running one operation and showing its result, and `workbench call`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from workbench.cli import catalog
from workbench.cli.arguments import read_json
from workbench.cli.catalog import Verb
from workbench.cli.models import ModelOption, NameOption, connected
from workbench.cli.output import note, say, say_json
from workbench.cli.tables import Literal, readable, table
from workbench.core.values import decode, encode
from workbench.errors import Invalid, Refused, Timeout, WorkbenchError, counted

if TYPE_CHECKING:
    from workbench.connection.protocol import Connection

WHOLE_PAGE = 10_000
NOBODY_RUNS = (
    "No process runs this model, so its lanes wait. Start `workbench serve`, or open it in a "
    "notebook."
)

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
JsonFlag = Annotated[Flag, Parameter(help="Print only JSON on standard output.")]
WideFlag = Annotated[Flag, Parameter(help="Cut no cell to fit the terminal.")]
AllFlag = Annotated[Flag, Parameter(help="Fetch every page.")]
KeyOption = Annotated[
    str | None, Parameter(help="Repeating the command with this key does not repeat the change.")
]


@dataclass(frozen=True)
class Options:
    model: str | None = None
    name: str | None = None
    json: bool = False
    wide: bool = False
    all: bool = False
    idempotency_key: str | None = None


def call(
    operation: str | None = None,
    arguments: str | None = None,
    /,
    *,
    describe: Annotated[Flag, Parameter(help="Show what it does and takes. Run nothing.")] = False,
    model: ModelOption = None,
    name: NameOption = None,
    json: JsonFlag = False,
    wide: WideFlag = False,
    all: AllFlag = False,
    idempotency_key: KeyOption = None,
) -> None:
    """Run any operation by its name, with JSON arguments. With no name, list them.

    Parameters
    ----------
    operation
        Such as place.put or work.claim.
    arguments
        An object: JSON, @FILE, or - for standard input.
    """
    options = Options(model, name, json, wide, all, idempotency_key)
    if operation is None:
        verbs = sorted(catalog.verbs().values())
        show([{"operation": v.name, "right": v.right, "does": v.summary} for v in verbs], options)
        return
    verb = catalog.find(operation)
    if describe:
        _describe(verb, options)
        return
    given = {} if arguments is None else read_json("arguments", arguments)
    if not isinstance(given, dict):
        raise Invalid('The arguments are a JSON object, such as {"place": "inbox"}.')
    perform(verb, lambda: given, options)


def _describe(verb: Verb, options: Options) -> None:
    if options.json:
        say_json(verb._asdict())
        return
    rows = [
        {"argument": name, "required": name in verb.required, "schema": schema}
        for name, schema in verb.parameters.items()
    ]
    say(f"{verb.description}\n\n{table(rows, wide=True)}")


def show(result: Any, options: Options) -> None:
    if options.json:
        say_json(result)
    else:
        say(readable(result, wide=options.wide))


def perform(verb: Verb, read_arguments: Callable[[], dict[str, Any]], options: Options) -> None:
    """The model is found first, so that nobody types a secret for one that is not there."""
    with connected(options.model, options.name) as connection:
        arguments = read_arguments()
        if options.all and verb.cursor:
            result = _every_page(connection, verb, arguments)
        else:
            result = connection.call(verb.name, arguments, key=options.idempotency_key)
        show(result if options.json else _VIEWS.get(verb.name, _as_it_is)(result), options)
        if "read" not in (verb.right, verb.mode) and not verb.name.startswith(catalog.PROTOCOLS):
            note_if_nobody_runs(connection)
    if isinstance(result, dict):
        _judge(verb, result)


def note_if_nobody_runs(connection: "Connection") -> None:
    # The change is made, and must not look as if it had failed.
    with suppress(WorkbenchError):
        status = connection.call("model.status")
        if status["lanes"] and not status["has_runner"]:
            note(NOBODY_RUNS)


def _judge(verb: Verb, result: dict[str, Any]) -> None:
    """Say what a result leaves undone."""
    if verb.cursor and result.get("next"):
        note(f"There is more. Add --all, or go on with --{verb.cursor} '{encode(result['next'])}'")
    if result.get("outcome") == "superseded":
        raise Refused(
            "Nothing changed, since that would undo a later version. To go back all the same, "
            "deploy with --force, or name the --version to roll back to."
        )
    if verb.right != "read" and result.get("status") in ("failed", "parked"):
        raise Refused(f"Its status is {result['status']!r}. The result gives the cause.")
    if verb.name in ("tool.call", "tool.result") and result["status"] == "running":
        raise Timeout(f"It has not ended. Wait with `workbench tool result {result['call']}`.")
    if verb.name == "model.settle":
        if not result["settled"]:
            raise Timeout("The model is still working. Raise --seconds.")
        if blocked := [row["lane"] for row in result["lanes"] if row["blocked"]]:
            raise Refused(f"Work is blocked in {', '.join(map(repr, blocked))}.")


def _every_page(connection: "Connection", verb: Verb, arguments: dict[str, Any]) -> Any:
    if limit := verb.parameters.get("limit"):
        # With no limit there is one page, which is of one moment even while lanes move tokens.
        unlimited = {"type": "null"} in limit.get("anyOf", ())
        largest = None if unlimited else min(limit.get("maximum", WHOLE_PAGE), WHOLE_PAGE)
        arguments = {"limit": largest} | arguments
    whole = connection.call(verb.name, arguments)
    # A busy model's log has no end, so stop at where it ended when we began.
    while whole["next"] and not (verb.cursor == "after" and whole["next"] >= whole["latest"]):
        page = connection.call(verb.name, arguments | {str(verb.cursor): whole["next"]})
        whole["next"] = page.pop("next")
        _extend(whole, page)
    return whole | {"next": None}


def _extend(whole: dict[str, Any], page: dict[str, Any]) -> None:
    for name, value in page.items():
        if isinstance(value, list):
            whole[name] += value
        elif isinstance(value, dict):
            _extend(whole[name], value)


def event_rows(page: dict[str, Any]) -> list[dict[str, Any]]:
    """A page of `history.events`, as the feed gives it."""
    columns = page["columns"] | {"detail": [decode(d or "{}") for d in page["columns"]["detail"]]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _events(page: dict[str, Any]) -> list[dict[str, Any]]:
    return [{name: value or None for name, value in row.items()} for row in event_rows(page)]


def _tokens(page: dict[str, Any]) -> list[dict[str, Any]]:
    tokens, label = page["tokens"], "_id"
    while any(label in token["data"] for token in tokens):
        label = f"_{label}"
    return [
        {label: token["id"]} | {name: Literal(value) for name, value in token["data"].items()}
        for token in tokens
    ]


def _added(result: dict[str, Any]) -> str:
    added, skipped = f"Added {counted(len(result['ids']), 'token')}.", result["skipped"]
    return f"{added} Skipped {skipped:,} with a key that it has had." if skipped else added


def _as_it_is(result: Any) -> Any:
    return result


_VIEWS: dict[str, Callable[[Any], Any]] = {
    "history.events": _events,
    "place.query": _tokens,
    "history.trail": lambda page: page["events"],
    "place.put": _added,
    "place.update": lambda count: f"Updated {counted(count, 'token')}.",
    "place.delete": lambda count: f"Deleted {counted(count, 'token')}.",
    "lane.retry": lambda count: f"Freed {counted(count, 'token')}.",
}
