"""The verbs for places, lanes and whole models. Importing this registers them."""

from workbench.nets import (
    building,
    control,
    drawing,
    hand,
    lanes,
    places,
    preview,
    redo,
    settle,
    status,
    webhooks,
    work,
)

__all__ = [
    "building",
    "control",
    "drawing",
    "hand",
    "lanes",
    "places",
    "preview",
    "redo",
    "settle",
    "status",
    "webhooks",
    "work",
]
