"""Checking and exploring a net, and PNML. Importing this registers the verbs."""

from workbench.analysis import verbs

__all__ = ["verbs"]
