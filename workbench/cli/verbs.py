"""A subcommand for each operation: `lane.set_credentials` is `workbench lane set-credentials`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from workbench.cli import calling, catalog
from workbench.cli.arguments import reading_of
from workbench.cli.calling import Flag, Options
from workbench.cli.catalog import Verb
from workbench.cli.models import ModelOption, NameOption
from workbench.cli.secrets import read_secret, read_secrets

# These touch files or stores on this side, which no operation can.
WRITTEN_OUT = {
    "place.load": ("place_files:load", "Add the rows of a CSV, TSV, Excel or JSON file."),
    "place.export": ("place_files:export", "Write a place's tokens to a file."),
    "net.import_pnml": ("pnml_files:import_pnml", "Add the net in a PNML file."),
    "model.export_pnml": ("pnml_files:export_pnml", "Write the model to a PNML file."),
    "model.create": ("listing:create", "Make an empty model."),
}

_COMMON = Group("Common options", sort_key=1)
_RESERVED = {"help", *(option.name for option in fields(Options))}

Given = dict[str, Any]


def group_app(group: str, summary: str | None, words: Sequence[str]) -> App:
    """Only the subcommand among `words` is given its parameters."""
    app = App(name=group, help=summary or "", version_flags=())
    for name in sorted({*catalog.verbs(), *WRITTEN_OUT}):
        prefix, _, rest = name.partition(".")
        word = rest.replace("_", "-").replace(".", "-")
        if prefix != group.replace("-", "_"):
            continue
        named = word in [given.replace("_", "-") for given in words[:1]]
        if name in WRITTEN_OUT:
            path, about = WRITTEN_OUT[name]
            app.command(f"workbench.cli.{path}", name=word, help=None if named else about)
        elif named:
            app.command(_Command(catalog.find(name)).function(), name=word)
        else:
            app.command(App(name=word, help=catalog.find(name).summary, version_flags=()))
    return app


@dataclass
class _Command:
    verb: Verb
    positional: list[inspect.Parameter] = field(default_factory=list)
    flags: list[inspect.Parameter] = field(default_factory=list)
    readers: list[Callable[[Given], Given]] = field(default_factory=list)
    """Each takes what was typed, and gives some of the operation's arguments."""

    def function(self) -> Callable[..., None]:
        for name, schema in self.verb.parameters.items():
            if name == "secrets":
                self._add_secrets(name)
            elif name == "secret":
                self._add_secret(name)
            else:
                self._add_argument(name, schema)
        self._add_common_options()
        signature = inspect.Signature([*self.positional, *self.flags])

        def command(*values: Any, **flags: Any) -> None:
            given = signature.bind(*values, **flags).arguments
            options = Options(**{name: given[name] for name in _RESERVED if name in given})
            calling.perform(self.verb, lambda: self._arguments(given), options)

        command.__signature__ = signature  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
        command.__doc__ = self.verb.description
        return command

    def _arguments(self, given: Given) -> Given:
        return {name: value for read in self.readers for name, value in read(given).items()}

    def _add(self, name: str, annotation: Any, about: Parameter, *, required: bool = False) -> None:
        kind = inspect.Parameter
        hint: Any = Annotated[annotation if required else annotation | None, about]
        if required:
            self.positional.append(kind(name, kind.POSITIONAL_ONLY, annotation=hint))
        else:
            self.flags.append(kind(name, kind.KEYWORD_ONLY, annotation=hint, default=None))

    def _add_argument(self, name: str, schema: dict[str, Any]) -> None:
        required = name in self.verb.required
        reading, default = reading_of(name, schema, required), schema.get("default")
        word = f"arg_{name}" if name in _RESERVED else name
        notes = [schema.get("description", ""), reading.help]
        if default and reading.type in (bool, int, float):
            notes.append(f"The default is {str(default).lower()}.")
        about = Parameter(
            help=" ".join(filter(None, notes)),
            negative=None if default is True else "",
            negative_none="",
            json_list=False,
            consume_multiple=reading.type == list[str],
        )
        self._add(word, reading.type, about, required=required)
        self.readers.append(
            lambda given: {name: reading.convert(given[word])} if word in given else {}
        )

    def _add_secrets(self, name: str) -> None:
        about = Parameter(
            help="Their names. Each is asked for, or one is read from standard input.",
            negative="",
            json_list=False,
        )
        self._add(name, list[str], about, required=name in self.verb.required)
        self._add("from_env", Flag, Parameter(help="Take each from the variable of its name."))
        self._add("remove", Flag, Parameter(help="Remove them."))

        def read(given: Given) -> Given:
            how = {flag: bool(given.get(flag)) for flag in ("from_env", "remove")}
            return {name: read_secrets(given[name], **how)} if name in given else {}

        self.readers.append(read)

    def _add_secret(self, name: str) -> None:
        self._add("ask_secret", Flag, Parameter(help="Ask for it, or read it from standard input."))
        self._add("secret_env", str, Parameter(help="Take it from this environment variable."))

        def read(given: Given) -> Given:
            wanted = name in self.verb.required or given.get("ask_secret") or "secret_env" in given
            return {name: read_secret("Secret", given.get("secret_env"))} if wanted else {}

        self.readers.append(read)

    def _add_common_options(self) -> None:
        options: dict[str, Any] = {"model": ModelOption, "name": NameOption}
        options |= {"json": calling.JsonFlag, "wide": calling.WideFlag}
        if self.verb.cursor:
            options["all"] = calling.AllFlag
        if self.verb.mode == "write":
            options["idempotency_key"] = calling.KeyOption
        for name, annotation in options.items():
            self._add(name, annotation, Parameter(group=_COMMON))
