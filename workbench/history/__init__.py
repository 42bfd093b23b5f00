"""What has happened: reading, checking, copying and pruning it. Importing registers the verbs."""

from workbench.history import backup, lineage, prune, tables, trail, verify

__all__ = ["backup", "lineage", "prune", "tables", "trail", "verify"]
