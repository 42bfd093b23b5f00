"""The tools of the ten flags other than `m`."""

from workbench.agents.native.box import native_tools

__all__ = ["native_tools"]
