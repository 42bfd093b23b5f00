"""Naming a model on the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from workbench.errors import Invalid, NotFound, suggest

if TYPE_CHECKING:
    from workbench.api import Model
    from workbench.store.base import Store


def store_of(target: str, name: str | None) -> "Store":
    """`name` is the model's name on a server. A file or a local name needs none."""
    from workbench.assembly import store_at

    if "://" not in target:
        return store_at(target)
    if name is None and target.lower().startswith("postgres"):
        raise Invalid("A model on PostgreSQL has a name. Give it with --name.")
    return store_at(target, name)


@contextmanager
def existing_model(target: str, name: str | None) -> Iterator["Model"]:
    """Open a model without running its lanes. A misspelt one is not created."""
    from workbench import api
    from workbench.home import list_models
    from workbench.store.copying import exists

    store = store_of(target, name)
    if not exists(store):
        is_name = store.name == target
        hint = suggest(target, [m["name"] for m in list_models()]) if is_name else "Check the name."
        raise NotFound(f"There is no model at {store.address}. {hint}")
    with api.open(target, name=store.name, run=False) as model:
        yield model
