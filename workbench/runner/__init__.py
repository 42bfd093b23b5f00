"""Performs what the engine has claimed, and keeps track of who is alive."""

from workbench.operations import Context
from workbench.runner.runner import Runner

Call = Context[Runner]
"""What an operation is given."""

__all__ = ["Call", "Runner"]
