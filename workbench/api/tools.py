"""The tool catalog."""

from workbench.api.handle import Handle


class Tools(Handle):
    pass
