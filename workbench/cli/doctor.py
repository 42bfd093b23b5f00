"""`workbench doctor`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from workbench.cli import checks
from workbench.cli.calling import JsonFlag
from workbench.cli.checks import PROBLEM, Finding
from workbench.cli.models import NameOption, named
from workbench.cli.output import one_line, say, say_json, without_passwords
from workbench.errors import Refused, WorkbenchError, counted
from workbench.home import list_models

Check = Callable[[], Iterable[Finding]]


def doctor(*, model: str | None = None, name: NameOption = None, json: JsonFlag = False) -> None:
    """Check the install, the home, the vault, LLM keys, servers, and each model's lanes.

    Each problem comes with its fix, and makes the exit status 1. No key is shown, and no LLM
    provider is called.

    Parameters
    ----------
    model
        Check only this model. The default is WORKBENCH_MODEL, or else every named model and
        every model that a server of yours runs.
    """
    rows = []
    for subject, check in _checks(*named(model, name)):
        for status, message in _findings(check):
            rows.append({"check": subject, "status": status, "message": without_passwords(message)})
            if not json:
                say(one_line(f"{status:<7}  {subject}: {rows[-1]['message']}"))
    problems = sum(row["status"] == PROBLEM for row in rows)
    if json:
        say_json({"ready": not problems, "checks": rows})
    if problems:
        raise Refused(f"Found {counted(problems, 'problem')}.")


def _checks(target: str | None, name: str | None) -> Iterator[tuple[str, Check]]:
    yield "install", checks.install
    yield "home", checks.home_folder
    yield "vault", checks.vault
    yield "LLM keys", checks.llm_keys
    yield "servers", checks.servers
    for label, address in [(name or target, (target, name))] if target else _every_model():
        yield f"model {without_passwords(label)}", partial(checks.model, *address)


def _every_model() -> Iterator[tuple[str, tuple[str, str | None]]]:
    from workbench.connection import records

    here = {model["path"]: model["name"] for model in list_models()}
    yield from ((name, (path, None)) for path, name in here.items())
    for server in records.running():
        for name, address in server.models.items():
            if address not in here:
                yield name, (server.url, name)


def _findings(check: Check) -> Iterator[Finding]:
    """One check that cannot be made does not cost the others."""
    try:
        yield from check()
    except (WorkbenchError, OSError) as error:
        yield PROBLEM, str(error)
    except ImportError as error:
        yield PROBLEM, f"{error}. {checks.REINSTALL}"
