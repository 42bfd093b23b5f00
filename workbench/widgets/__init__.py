"""Live views of a model, for notebooks."""

from workbench.widgets.canvas import Canvas

__all__ = ["Canvas"]
