"""A copy of a model at one moment."""

from pathlib import Path

from workbench.errors import Invalid, Refused
from workbench.operations import operation, owner
from workbench.runner import Call
from workbench.store.copying import copy_model, new_file


def owners_file(call: Call, path: str, copy: str) -> Path:
    if call.principal != owner():
        raise Refused(
            f"{call.actor} may not name a file on the model's machine. Ask the model's owner."
        )
    if not path.lower().endswith(".db") or "://" in path:
        raise Invalid(f"A {copy} is a SQLite file. Give it a path that ends in '.db'.")
    file = Path(path).expanduser().resolve()
    if str(file) == call.runner.store.address:
        raise Refused(f"{file} is the model itself. Choose another path.")
    return file


@operation("history.backup", "admin", "own")
def backup(call: Call, path: str, overwrite: bool = False) -> str:
    """Write the model to a SQLite file, which opens paused. Lanes keep running meanwhile."""
    file = owners_file(call, path, "backup")
    with new_file(file, overwrite=overwrite) as target, call.runner.reader.snapshot() as tx:
        copy_model(tx.session, target, call.progress)
    return str(file)
