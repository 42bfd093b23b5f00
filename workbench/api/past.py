"""A model's past: moments, forks, lineage and flow."""

from workbench.api.handle import Handle


class Past(Handle):
    pass
