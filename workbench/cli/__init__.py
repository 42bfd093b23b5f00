"""The `workbench` command. A subcommand is imported only when it is named."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group

from workbench.cli.output import note, tell
from workbench.errors import WorkbenchError, WorkbenchWarning, suggest

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

COMMANDS = {
    "Run": {
        "lab:lab": "Open JupyterLab on the first tutorial.",
        "run:run": "Run a net until it comes to rest, with no notebook.",
        "mock_run:mock_run": "Test nets, with every LLM and outside effect mocked.",
        "serve:serve": "Keep models running, and serve them over HTTP.",
        "executor:executor": "Run a server's commands on this machine.",
        "mcp:mcp": "Serve a model to a coding agent, over MCP on stdio.",
    },
    "Work on a model": {
        "listing:models": "List the models.",
        "tail:tail": "Follow a model's events.",
        "calling:call": "Run any operation by its name, or list them all.",
    },
    "Look after": {
        "doctor:doctor": "Check that everything is ready, and say how to fix what is not.",
        "clients:client": "Add, list and revoke the server's clients.",
        "upkeep:backup": "Copy a model to a SQLite file.",
        "upkeep:prune": "Replace old history with a baseline.",
        "upkeep:migrate": "Move a model between SQLite and PostgreSQL.",
    },
}
# Every other group of operations is a command too. These are known without loading the registry.
OPERATION_GROUPS = {
    "model": "Create, pause, resume and inspect a model.",
    "place": "Put, query, load and export tokens.",
    "lane": "Deploy, start, stop and diagnose lanes.",
    "net": "Build and draw nets.",
    "history": "Events, lineage, usage and schedules.",
    "tool": "The catalog of tools.",
    "app": "Add applications, and do their actions.",
    "webhook": "Addresses that put tokens.",
    "mcp_server": "Local MCP servers, for agents to call.",
}


class Misuse(Exception):
    """The command line is malformed."""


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
    first = words[0] if words else "--help"
    panels = {title: Group(title, sort_key=position) for position, title in enumerate(COMMANDS)}
    for title, commands in COMMANDS.items():
        for path, summary in commands.items():
            # A summary would take the place of the command's own, longer help.
            about = None if path.partition(":")[2].replace("_", "-") == first else summary
            app.command(f"workbench.cli.{path}", group=panels[title], help=about)
    if first in (*app.help_flags, *app.version_flags):
        for name, summary in OPERATION_GROUPS.items():
            word = name.replace("_", "-")
            app.command(App(name=word, help=summary, group=panels["Work on a model"]))
    elif first not in app:
        app.command(_operations(first, words[1:], [*app]))
    return app


def _operations(group: str, words: Sequence[str], commands: list[str]) -> App:
    from workbench.cli import catalog, verbs

    if group.startswith("-"):
        raise Misuse("Name the command first, and its options after it.")
    if (name := group.replace("-", "_")) not in catalog.groups():
        hint = suggest(group, [*catalog.groups(), *(c for c in commands if c.isalpha())])
        raise Misuse(f"There is no command {group!r}. {hint}")
    return verbs.group_app(group, OPERATION_GROUPS.get(name), words)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give its exit status."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    if arguments is None:
        # A command is mostly imports. Searching them for garbage, as they load and again at exit,
        # would take over a quarter of its time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.simplefilter("always", WorkbenchWarning)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        try:
            _app(words)(words, exit_on_error=False, print_error=False)
            sys.stdout.flush()
        except (CycloptsError, Misuse) as error:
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
