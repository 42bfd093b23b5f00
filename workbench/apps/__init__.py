"""Applications: views of places, with guarded actions. Importing this registers their verbs."""

from workbench.apps import gates, verbs

__all__ = ["gates", "verbs"]
