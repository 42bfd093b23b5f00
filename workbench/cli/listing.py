"""`workbench models` and `workbench model create`."""

from typing import Any

from workbench.cli.calling import JsonFlag, Options, WideFlag, show
from workbench.cli.models import is_server, named, store_of
from workbench.errors import Invalid, Refused
from workbench.home import list_models


def models(*, model: str | None = None, json: JsonFlag = False, wide: WideFlag = False) -> None:
    """List the named models on this machine, most recently changed first, or a server's.

    Parameters
    ----------
    model
        A server's URL. The default is WORKBENCH_MODEL, if that is one.
    """
    target, _ = named(model, None)
    rows: list[dict[str, Any]]
    if target and is_server(target):
        from workbench.connection import http

        rows = [{"name": name} for name in http.list_models(target)]
    elif model:
        raise Invalid("Only a server can be asked for its models. Give its URL, or no --model.")
    else:
        rows = list_models()
        for row in () if json else rows:
            row |= {"size": f"{row['size'] / 1e6:,.1f} MB", "path": row.pop("path")}
    show(rows, Options(json=json, wide=wide))


def create(model: str, /, *, name: str | None = None, json: JsonFlag = False) -> None:
    """Make an empty model.

    Parameters
    ----------
    model
        A name, a path that ends in .db, or a postgresql:// URL.
    name
        The model's name on PostgreSQL.
    """
    from workbench import api
    from workbench.store.copying import exists

    store = store_of(model, name)
    if exists(store):
        raise Refused(f"There is a model at {store.address} already, and it was left alone.")
    api.open(model, name=store.name, run=False).close()
    show({"name": store.name, "address": store.address}, Options(json=json))
