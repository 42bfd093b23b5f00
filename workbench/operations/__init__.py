"""Each verb is declared once, here, and every way in to a model is derived from it."""

from workbench.operations.principal import Principal, owner
from workbench.operations.registry import (
    OPERATIONS,
    Context,
    LaneId,
    Operation,
    ReadablePlace,
    Serial,
    WritablePlace,
    find_operation,
    operation,
)

__all__ = [
    "OPERATIONS",
    "Context",
    "LaneId",
    "Operation",
    "Principal",
    "ReadablePlace",
    "Serial",
    "WritablePlace",
    "find_operation",
    "operation",
    "owner",
]
