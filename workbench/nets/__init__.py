"""The verbs for places, lanes and whole models. Importing this registers them."""

from workbench.nets import (
    control,
    drawing,
    hand,
    lanes,
    places,
    preview,
    redo,
    settle,
    webhooks,
    work,
)

__all__ = [
    "control",
    "drawing",
    "hand",
    "lanes",
    "places",
    "preview",
    "redo",
    "settle",
    "webhooks",
    "work",
]
