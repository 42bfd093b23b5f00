"""The tutorials, copied to where the user can edit them."""

import shutil
from pathlib import Path

from jupyter_core.paths import jupyter_path

from workbench.errors import NotFound

FOLDER = "workbench-tutorials"
FIRST = f"{FOLDER}/01-triage.ipynb"


def copy_tutorials(root: Path) -> None:
    """Add the files that the folder lacks. One that exists may hold edits, and stays."""
    shipped = next(filter(Path.is_dir, map(Path, jupyter_path("net-workbench", "tutorials"))), None)
    if shipped is None:
        raise NotFound("The tutorials are not installed. Install net-workbench again.")
    (root / FOLDER).mkdir(exist_ok=True)
    for source in filter(Path.is_file, shipped.iterdir()):
        if not (copy := root / FOLDER / source.name).exists():
            shutil.copyfile(source, copy)
