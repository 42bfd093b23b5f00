"""Checking and exploring a net."""

from workbench.api.handle import Handle


class Analysis(Handle):
    pass
