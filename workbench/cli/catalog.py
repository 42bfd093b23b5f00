"""The operations, as plain data.

Loading the registry loads the engine, which help and a call to a server can do without. So the
data is kept in a file, for as long as the package's source stays the same.
"""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from workbench.errors import NotFound, suggest
from workbench.home import home

# What workers say to a model, not people. Only `workbench call` offers these.
PROTOCOLS = ("work.", "executor.")


class Verb(NamedTuple):
    name: str
    description: str
    right: str | None
    mode: str
    parameters: dict[str, dict[str, Any]]
    """The JSON Schema of each argument."""
    required: list[str]

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def cursor(self) -> str | None:
        """The argument that takes the `next` of a page."""
        names = ("cursor", "after") if "`next`" in self.description else ()
        return next((name for name in names if name in self.parameters), None)


@cache
def verbs() -> dict[str, Verb]:
    path, source = home() / "cache" / "operations.json", _fingerprint()
    with suppress(OSError, ValueError):
        made_from, kept = msgspec.json.decode(path.read_bytes(), type=tuple[str, dict[str, Verb]])
        if made_from == source:
            return kept
    from workbench.private_files import replace_privately

    found = from_registry()
    with suppress(OSError):
        replace_privately(path, msgspec.json.encode((source, found)))
    return found


def _fingerprint() -> str:
    files = ((path, path.stat()) for path in Path(__file__).parents[1].rglob("*.py"))
    stamps = sorted((str(path), about.st_mtime_ns, about.st_size) for path, about in files)
    return sha256(repr(stamps).encode()).hexdigest()


def from_registry() -> dict[str, Verb]:
    import workbench.connection.local  # noqa: F401  (it fills the registry)
    from workbench.operations import OPERATIONS

    found = {}
    for name, it in OPERATIONS.items():
        schema = it.arguments.model_json_schema()
        parameters, required = schema["properties"], schema.get("required", [])
        found[name] = Verb(name, it.description, it.right, it.mode, parameters, required)
    return found


def find(name: str) -> Verb:
    if name not in verbs():
        raise NotFound(f"There is no operation {name!r}. {suggest(name, verbs())}")
    return verbs()[name]


def groups() -> set[str]:
    offered = (name for name in verbs() if "." in name and not name.startswith(PROTOCOLS))
    return {name.partition(".")[0] for name in offered}
