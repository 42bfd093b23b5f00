"""`workbench place load` and `place export`."""

from pathlib import Path

from workbench.api.place import Place
from workbench.cli.calling import Flag, JsonFlag, note_if_nobody_runs
from workbench.cli.models import ModelOption, NameOption, connected
from workbench.cli.output import say, say_json
from workbench.cli.run import Repeated
from workbench.cli.transfers import Transfer, read_loads, report_load
from workbench.errors import counted


def load(
    place: str,
    file: Path,
    /,
    *,
    key: str | None = None,
    again: Flag = False,
    option: Repeated = (),
    model: ModelOption = None,
    name: NameOption = None,
    json: JsonFlag = False,
) -> None:
    """Add the rows of a CSV, TSV, Excel, JSON or JSON Lines file, all or none.

    Parameters
    ----------
    key
        Skip the rows whose value of this field the place has ever accepted.
    again
        Load it even if the place has loaded this exact file before.
    option
        NAME=VALUE, such as encoding=cp1252, sheet=Q1 or text=zip,phone. May be repeated.
    """
    options = [*option, *([f"key={key}"] if key else []), *(["again=true"] if again else [])]
    with connected(model, name) as connection:
        [(arguments, notes)] = read_loads([Transfer(place, file)], options)
        result = connection.call("place.load", arguments)
        summary = report_load(arguments, notes, result, "--again")
        if json:
            say_json(result | {"notes": notes})
        else:
            say(summary)
        note_if_nobody_runs(connection)


def export(
    place: str,
    file: Path,
    /,
    *,
    arcql: str | None = None,
    model: ModelOption = None,
    name: NameOption = None,
    json: JsonFlag = False,
) -> None:
    """Write a place's tokens to a .csv, .tsv, .xlsx, .json or .jsonl file, replacing it.

    Parameters
    ----------
    arcql
        Only the tokens that match this query.
    """
    with connected(model, name) as connection:
        count = Place(connection, place).export(file, arcql)
    if json:
        say_json({"count": count, "file": str(file)})
    else:
        say(f"Exported {counted(count, 'token')} from {place!r} to {file}.")
