"""`workbench client`: the credentials of this user's servers."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

client = App(name="client", help="Add, list and revoke the clients of your servers.")

Several = Annotated[tuple[str, ...], Parameter(negative="", show_default=False, json_list=False)]


@client.command
def add(
    name: str,
    /,
    *,
    role: Literal["admin", "writer", "reader", "user", "executor"],
    model: Several = (),
    place: Several = (),
    app: Several = (),
    file: Path | None = None,
) -> None:
    """Make a credential and print it, once.

    Parameters
    ----------
    name
        The client's name in events. For an executor, the name that lanes ask for.
    role
        An admin may do anything, a writer read and change tokens, a reader read, a user only use
        applications, and an executor only run commands.
    model
        Limit it to this model. May be repeated.
    place
        Limit a writer or reader to this place. May be repeated.
    app
        An application that a user may use. May be repeated.
    file
        Write the credential to this file, which only you can read, instead.
    """
    from workbench.private_files import locked, replace_privately
    from workbench.server.clients import Clients

    limits = model or None, place or None, app or None
    if file is None:
        print(Clients().add(name, role, *limits))
        print("Keep it now: it cannot be shown again.", file=sys.stderr)
        return
    with locked(file):
        credential = Clients().add(name, role, *limits)
        replace_privately(file, f"{credential}\n".encode())


@client.command(name="list")
def list_clients() -> None:
    """Show each client's role, models and places."""
    from workbench.server.clients import Clients

    for known in Clients().all().values():
        models = "every model" if known.models is None else f"models {', '.join(known.models)}"
        places = "" if known.places is None else f"; places {', '.join(known.places)}"
        apps = "" if known.apps is None else f"; applications {', '.join(known.apps)}"
        print(f"{known.id}: {known.role} of {models}{places}{apps}")


@client.command
def revoke(name: str, /) -> None:
    """End a client's credential and its tokens, at once."""
    from workbench.server.clients import Clients

    Clients().revoke(name)
    print(f"Revoked {name}.")
