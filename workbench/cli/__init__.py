"""The `workbench` command. A subcommand is imported only when it is named."""

import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group

from workbench.cli.output import note, tell
from workbench.errors import WorkbenchError, WorkbenchWarning

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

COMMANDS = {
    "Run": {
        "lab:lab": "Open JupyterLab on the first tutorial.",
        "run:run": "Run a net until it comes to rest, with no notebook.",
        "serve:serve": "Keep models running, and serve them over HTTP.",
        "executor:executor": "Run a server's commands on this machine.",
        "mcp:mcp": "Serve a model to a coding agent, over MCP on stdio.",
    },
    "Look after": {
        "clients:client": "Add, list and revoke the server's clients.",
        "upkeep:backup": "Copy a model to a SQLite file.",
        "upkeep:prune": "Replace old history with a baseline.",
        "upkeep:migrate": "Move a model between SQLite and PostgreSQL.",
    },
}


def _version() -> str:
    from importlib.metadata import version

    return version("net-workbench")


def _app(words: Sequence[str]) -> App:
    app = App(
        name="workbench",
        help="Run and look after Net Workbench models.",
        version=_version,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for path, summary in commands.items():
            # A summary would take the place of the command's own, longer help.
            named = path.partition(":")[2] in words[:1]
            app.command(f"workbench.cli.{path}", group=group, help=None if named else summary)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give its exit status."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("always", WorkbenchWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        try:
            _app(words)(words, exit_on_error=False, print_error=False)
            sys.stdout.flush()
        except CycloptsError as error:
            tell(f"Error: {error} See --help.")
            return MISUSED
        except WorkbenchError as error:
            tell(f"Error: {error}")
            return FAILED
        except KeyboardInterrupt:
            tell("Interrupted.")
            return INTERRUPTED
        except BrokenPipeError:
            # Or Python would complain when it flushes on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
    return 0
