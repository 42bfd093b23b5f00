"""Where named models live."""

import os
import re
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from workbench.errors import Invalid

_MODEL_NAME = re.compile(r"\w[\w .-]{0,62}(?<![ .])")


def home() -> Path:
    chosen = os.environ.get("WORKBENCH_HOME")
    return Path(chosen).expanduser().resolve() if chosen else user_data_path("net-workbench")


def model_path(name: str) -> Path:
    if not _MODEL_NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} is not a model name. Use up to 63 letters, digits, spaces, '-', '_' or '.', "
            "or give a path that ends in '.db'."
        )
    return home() / "models" / f"{name}.db"


def list_models() -> list[dict[str, Any]]:
    """The named models, most recently changed first. Opens none of them."""
    models: list[dict[str, Any]] = []
    for path in (home() / "models").glob("*.db"):
        log = path.with_name(f"{path.name}-wal")
        files = [file.stat() for file in (path, log) if file.exists()]
        size, modified = sum(f.st_size for f in files), max(f.st_mtime for f in files)
        models.append({"name": path.stem, "path": str(path), "size": size, "modified": modified})
    return sorted(models, key=lambda model: model["modified"], reverse=True)
