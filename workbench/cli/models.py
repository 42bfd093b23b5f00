"""Naming a model on the command line, and reaching it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from workbench.errors import Invalid, NotFound, suggest

if TYPE_CHECKING:
    from workbench.api import Model
    from workbench.connection.protocol import Connection
    from workbench.store.base import Store

ModelOption = Annotated[
    str | None,
    Parameter(
        help="A name, a path that ends in .db, a postgresql:// URL or a server's URL. The default "
        "is WORKBENCH_MODEL, or else the only model."
    ),
]
NameOption = Annotated[
    str | None,
    Parameter(help="The model's name on PostgreSQL or a server. The default is WORKBENCH_NAME."),
]


def is_server(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))


def named(model: str | None, name: str | None) -> tuple[str | None, str | None]:
    """What the flags and the environment name between them."""
    if "" in (model, name):
        # An unset shell variable must not send the command to some other model.
        raise Invalid("--model or --name is empty. Name a model, or leave the flag out.")
    if model is None and (model := os.environ.get("WORKBENCH_MODEL") or None) and "://" in model:
        name = name or os.environ.get("WORKBENCH_NAME") or None
    if model and name and "://" not in model and name != model:
        raise Invalid(f"--name goes with a URL, and the model is {model!r}. Use --model alone.")
    return model or name, name


def chosen(model: str | None, name: str | None) -> tuple[str, str | None]:
    """As `named`, and where there is only one model to mean, that one."""
    from workbench.home import list_models

    target, name = named(model, name)
    if target is None:
        return _only([found["name"] for found in list_models()], "--model"), None
    if name is None and is_server(target):
        from workbench.connection import http

        name = _only(http.list_models(target), "--name")
    return target, name


def _only(names: Sequence[str], flag: str) -> str:
    if not names:
        raise NotFound("There are no models here. Make one with `workbench model create NAME`.")
    if len(names) > 1:
        raise Invalid(f"Say which model, with {flag}. {suggest('', names)}")
    return names[0]


def store_of(target: str, name: str | None) -> "Store":
    """`name` is the model's name on a server. A file or a local name needs none."""
    from workbench.assembly import store_at

    if "://" not in target:
        return store_at(target)
    if is_server(target):
        raise Invalid("This needs the model's store, not its server. Run it on that machine.")
    if name is None and target.lower().startswith("postgres"):
        raise Invalid("A model on PostgreSQL has a name. Give it with --name.")
    return store_at(target, name)


def _existing_store(target: str, name: str | None) -> "Store":
    from workbench.home import list_models
    from workbench.store.copying import exists

    store = store_of(target, name)
    if not exists(store):
        is_name = store.name == target
        hint = suggest(target, [m["name"] for m in list_models()]) if is_name else "Check the name."
        raise NotFound(f"There is no model at {store.address}. {hint}")
    return store


@contextmanager
def existing_model(target: str, name: str | None) -> Iterator["Model"]:
    """Open a model's store without running its lanes. A misspelt one is not created."""
    from workbench import api

    with api.open(target, name=_existing_store(target, name).name, run=False) as model:
        yield model


@contextmanager
def reached(model: str, name: str | None) -> Iterator["Model"]:
    """As `connected`, with the whole API."""
    from workbench.api import Model

    with connected(model, name) as connection:
        yield Model(connection)


@contextmanager
def connected(model: str | None, name: str | None) -> Iterator["Connection"]:
    """The model that the flags mean, wherever it is. It is neither created nor run."""
    target, name = chosen(model, name)
    if is_server(target):
        from workbench.connection.http import HttpConnection

        with closing(HttpConnection(target, name)) as remote:
            yield remote
    else:
        with existing_model(target, name) as opened:
            yield opened.connection
