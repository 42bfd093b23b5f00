"""The `workbench` command. Each subcommand imports what it needs when it runs."""

import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App

from workbench.cli.lab import lab
from workbench.errors import WorkbenchError, WorkbenchWarning

INTERRUPTED = 130

app = App(
    name="workbench",
    help="Run and look after Net Workbench models.",
    version=lambda: version("net-workbench"),
    result_action="return_value",
)
app.command(lab)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give its exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", WorkbenchWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
        try:
            return int(app(arguments) or 0)
        except WorkbenchError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return INTERRUPTED
