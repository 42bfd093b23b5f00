"""What has happened: the event log as tables, lineage, and checking it. Importing registers them."""

from workbench.history import lineage, tables, verify

__all__ = ["lineage", "tables", "verify"]
