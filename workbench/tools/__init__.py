"""The tool catalog: scripts, HTTP services, container images and tool nets."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.tools.commands import command_for

__all__ = ["command_for"]


def __getattr__(name: str) -> Any:
    # Each call of a stored function starts `harness` anew, which must not wait for these imports.
    if name == "command_for":
        from workbench.tools.commands import command_for

        return command_for
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
