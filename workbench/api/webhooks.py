"""Inbound webhooks."""

from workbench.api.handle import Handle


class Webhooks(Handle):
    pass
