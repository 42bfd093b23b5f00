"""The executors of a model."""

from workbench.api.handle import Handle


class Executors(Handle):
    pass
