"""Crystallization: free paths learned from history."""

from workbench.api.handle import Handle


class Crystals(Handle):
    pass
