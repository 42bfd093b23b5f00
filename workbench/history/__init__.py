"""What has happened: reading, checking, copying and pruning it. Importing registers the verbs."""

from workbench.history import (
    backup,
    comparing,
    fires,
    flow,
    fork,
    lineage,
    ocel,
    past,
    prune,
    tables,
    trail,
    verify,
)

__all__ = [
    "backup",
    "comparing",
    "fires",
    "flow",
    "fork",
    "lineage",
    "ocel",
    "past",
    "prune",
    "tables",
    "trail",
    "verify",
]
