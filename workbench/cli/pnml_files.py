"""`workbench net import-pnml` and `model export-pnml`."""

from dataclasses import asdict
from pathlib import Path

from workbench.api import Model
from workbench.cli.calling import JsonFlag
from workbench.cli.models import ModelOption, NameOption, connected
from workbench.cli.output import say, say_json


def import_pnml(
    file: Path,
    /,
    *,
    net: str | None = None,
    prefix: str = "",
    encoding: str | None = None,
    model: ModelOption = None,
    name: NameOption = None,
    json: JsonFlag = False,
) -> None:
    """Add the net in a PNML file with its tokens, all or none. Its lanes stay stopped.

    Parameters
    ----------
    net
        The id of the net, if the file has several.
    prefix
        Put this before each id.
    encoding
        In place of the one that the file declares.
    """
    with connected(model, name) as connection:
        imported = Model(connection).import_pnml(file, net=net, prefix=prefix, encoding=encoding)
    if json:
        say_json(asdict(imported))
    else:
        say(repr(imported))


def export_pnml(file: Path, /, *, model: ModelOption = None, name: NameOption = None) -> None:
    """Write the model's structure and token counts to a PNML file, replacing it."""
    with connected(model, name) as connection:
        say(f"Wrote {Model(connection).export_pnml(file)}.")
