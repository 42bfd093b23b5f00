"""The command lane: a program that an executor runs."""

from workbench.kinds.command.action import CommandAction, executor_named

__all__ = ["CommandAction", "executor_named"]
