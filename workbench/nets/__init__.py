"""The verbs for places, lanes and whole models. Importing this registers them."""

from workbench.nets import (
    building,
    control,
    drawing,
    executors,
    hand,
    lanes,
    places,
    preview,
    redo,
    settle,
    status,
    tool_calls,
    tools,
    webhooks,
    work,
)

__all__ = [
    "building",
    "control",
    "drawing",
    "executors",
    "hand",
    "lanes",
    "places",
    "preview",
    "redo",
    "settle",
    "status",
    "tool_calls",
    "tools",
    "webhooks",
    "work",
]
