"""The http lane kind: one request for each fire."""

from workbench.kinds.http.action import HttpAction

__all__ = ["HttpAction"]
