"""The `workbench` command. Each subcommand imports what it needs when it runs."""

import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError

from workbench.cli.lab import lab
from workbench.cli.run import run
from workbench.cli.upkeep import backup, migrate, prune
from workbench.errors import WorkbenchError, WorkbenchWarning

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+", re.IGNORECASE)

app = App(
    name="workbench",
    help="Run and look after Net Workbench models.",
    version=lambda: version("net-workbench"),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for command in (lab, run, backup, prune, migrate):
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give its exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", WorkbenchWarning)
        warnings.showwarning = lambda message, *_, **__: _tell(f"Note: {message}")
        try:
            app(arguments, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            _tell(f"Error: {error} See --help.")
            return MISUSED
        except WorkbenchError as error:
            _tell(f"Error: {error}")
            return FAILED
        except KeyboardInterrupt:
            _tell("Interrupted.")
            return INTERRUPTED
    return 0


def _tell(message: str) -> None:
    # A message may quote an argument, and an argument may be a mistyped URL.
    print(_PASSWORD.sub(r"\1\2***", message), file=sys.stderr)
