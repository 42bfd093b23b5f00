"""The files that commands load and export, checked before anything runs."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict

from workbench.api.feedback import warn
from workbench.api.reports import Loaded
from workbench.core.spec import Spec, parse_spec
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.files import read_records, write_records

Names = Annotated[list[str], BeforeValidator(lambda text: text.split(","))]


class LoadOptions(Spec):
    model_config = ConfigDict(alias_generator=None)

    key: str | None = None
    again: bool = False
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    last_row: int | None = None
    columns: Names | None = None
    text: Names | None = None
    decimal: str | None = None
    quotes: bool = True
    field: str | None = None


class Transfer(NamedTuple):
    place: str
    path: Path


def transfers(flag: str, given: Iterable[str]) -> list[Transfer]:
    found = []
    for text in given:
        place, _, path = text.partition("=")
        if not (place and path):
            raise Invalid(f"{flag} takes PLACE=FILE, such as inbox=tickets.csv, not {text!r}.")
        found.append(Transfer(place, Path(path).expanduser()))
    return found


def check_places(named: Iterable[Transfer], places: set[str]) -> None:
    for place, _ in named:
        if place not in places:
            raise NotFound(f"The net has no place {place!r}. {suggest(place, places)}")


def check_exports(exports: Sequence[Transfer], inputs: Iterable[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for _, path in exports:
        target = path.resolve()
        if target in taken:
            raise Refused(f"This run already reads or writes '{path}'. Export to another file.")
        taken.add(target)
        try:
            if target.is_dir() or (target.exists() and not os.access(target, os.W_OK)):
                raise Refused(f"Cannot write '{path}': it is a folder, or read-only.")
            folder = next(parent for parent in target.parents if parent.exists())
            with tempfile.TemporaryDirectory(prefix=".workbench-", dir=folder) as trial:
                write_records(Path(trial, path.name), [])
        except OSError as error:
            raise Refused(f"Cannot write '{path}': {error.strerror}. Choose another.") from None


def read_loads(
    loads: Sequence[Transfer], options: Iterable[str]
) -> list[tuple[dict[str, Any], list[str]]]:
    """For each file, the arguments of `place.load`, and what was assumed in reading it."""
    scoped, read = _options_by_place(options, {load.place for load in loads}), []
    for place, path in loads:
        given = scoped.get("", {}) | scoped.get(place, {})
        chosen = parse_spec(LoadOptions, given, "--option").model_dump(exclude_unset=True)
        about: dict[str, Any] = {n: chosen.pop(n) for n in ("key", "again") if n in chosen}
        try:
            file = read_records(path, **chosen)
        except Invalid as error:
            names_option = any(f"{name}=" in str(error) for name in LoadOptions.model_fields)
            hint = " Here, write that as --option NAME=VALUE." if names_option else ""
            raise Invalid(f"{error}{hint}", **error.facts) from None
        about |= {"place": place, "items": file.records, "file": path.name, "digest": file.digest}
        read.append((about, file.notes))
    return read


def report_load(
    arguments: dict[str, Any], notes: list[str], result: dict[str, Any], again_flag: str
) -> str:
    """Warn of what was assumed in reading the file, and say what became of its rows."""
    loaded = Loaded(arguments["place"], arguments["file"], notes=notes, **result)
    for note in () if loaded.repeat else notes:
        warn(note)
    return repr(loaded).replace("Pass again=True", f"Pass {again_flag}")


def _options_by_place(options: Iterable[str], places: set[str]) -> dict[str, dict[str, str]]:
    scoped: dict[str, dict[str, str]] = {}
    for text in options:
        target, equals, value = text.partition("=")
        place, _, name = target.rpartition(":")
        if not equals:
            raise Invalid(f"--option takes NAME=VALUE or PLACE:NAME=VALUE, not {text!r}.")
        if not places or (place and place not in places):
            raise Invalid(f"--option {text!r} applies to no --load. Add one, or leave it out.")
        scoped.setdefault(place, {})[name.replace("-", "_")] = value
    return scoped
