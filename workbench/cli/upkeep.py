"""`workbench backup`, `prune` and `migrate`."""

from workbench.cli.calling import Flag
from workbench.cli.models import existing_model, reached, store_of
from workbench.cli.output import say


def backup(model: str, path: str, /, *, name: str | None = None, overwrite: Flag = False) -> None:
    """Copy a model, running or not, to a SQLite file that opens paused.

    Parameters
    ----------
    model
        A name, a path that ends in .db, a postgresql:// URL or a server's URL.
    path
        The file to write. It ends in .db.
    name
        The model's name on PostgreSQL or a server.
    overwrite
        Replace the file if it exists.
    """
    with reached(model, name) as opened:
        say(f"Wrote {opened.backup(path, overwrite=overwrite)}.")


def prune(model: str, /, before: str, *, name: str | None = None) -> None:
    """Replace old history with a baseline, and give the space back.

    Tokens, pending work and usage totals stay.

    Parameters
    ----------
    model
        A name, a path that ends in .db, a postgresql:// URL or a server's URL.
    before
        An age such as 30d, or a time in UTC such as 2030-01-31.
    name
        The model's name on PostgreSQL or a server.
    """
    with reached(model, name) as opened:
        removed = opened.prune(before)
    say(f"Removed {removed['events']:,} events and {removed['versions']:,} old token versions.")


def migrate(source: str, target: str, /, *, name: str | None = None, wait: float = 60) -> None:
    """Move a model, with its history, between SQLite and PostgreSQL.

    The source is kept, but is paused and refuses changes, so that no work is lost or done twice.

    Parameters
    ----------
    source
        A name, a path that ends in .db, or a postgresql:// URL.
    target
        The same, where there is no model yet.
    name
        The model's name on PostgreSQL. For a target, the default is the source's name.
    wait
        How many seconds the source's fires in flight may take to end.
    """
    from workbench.cli.migration import move

    with existing_model(source, name) as model:
        destination = store_of(target, name or model.name)
        move(model, target, destination, wait)
    say(f"Moved {model.name!r} to {destination.address}. The source is kept, and is read-only.")
