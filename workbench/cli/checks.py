"""What `workbench doctor` looks at. Each check imports its own needs, since any may be broken."""

import os
import platform
import re
import shutil
import sqlite3
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.calling import NOBODY_RUNS
from workbench.cli.models import connected
from workbench.errors import counted
from workbench.home import home, list_models

if TYPE_CHECKING:
    from workbench.connection.protocol import Connection

OK, NOTE, PROBLEM = "ok", "note", "problem"
REINSTALL = "Run: pip install --force-reinstall net-workbench"
LEAST_FREE_BYTES = 100_000_000
HEALTH_SECONDS = 5

Finding = tuple[str, str]


def install() -> Iterator[Finding]:
    from jupyter_core.paths import jupyter_path

    package = metadata.distribution("net-workbench")
    faults = []
    for requirement in package.requires or ():
        library = re.split(r"[^\w.-]", requirement)[0]
        if ";" not in requirement and not any(metadata.distributions(name=library)):
            faults.append(f"The library {library} is missing. Run: pip install '{requirement}'")
    if not (Path(__file__).parents[1] / "widgets" / "static" / "canvas.js").exists():
        faults.append(f"The canvas was not built. {REINSTALL}")
    yield from ((PROBLEM, fault) for fault in faults)
    if not faults:
        versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
        yield OK, f"Net Workbench {package.version}, {versions}"
    if not any(Path(folder, "net-workbench").exists() for folder in jupyter_path("labextensions")):
        yield NOTE, f"JupyterLab will not find the extension. {REINSTALL}"


def home_folder() -> Iterator[Finding]:
    folder = home()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield PROBLEM, f"{nearest} is no folder that you can write to. Set WORKBENCH_HOME to one."
    elif free < LEAST_FREE_BYTES:
        yield PROBLEM, f"{folder} has only {free / 1e6:.0f} MB free. Make room, or prune a model."
    else:
        yield (
            OK,
            f"{folder}, with {counted(len(list_models()), 'model')}, {free / 1e9:,.1f} GB free",
        )


def vault() -> Iterator[Finding]:
    from workbench.vault import FileVault, default_vault

    chosen = default_vault(home())
    yield OK, chosen.check()
    if isinstance(chosen, FileVault) and chosen.key_path.exists():
        key = chosen.key_path
        if key.stat().st_mode & 0o007:
            yield PROBLEM, f"Any user can read the vault's key. Run: chmod 600 '{key}'"


def llm_keys() -> Iterator[Finding]:
    from workbench.core.outcome import Outage
    from workbench.llm.endpoint import PROVIDERS, locate, read_key

    keyed = {name: provider for name, provider in PROVIDERS.items() if read_key(name)}
    for name, provider in keyed.items():
        try:
            locate(name, provider.defaults[0], None)
            yield OK, f"{provider.key_variable} is set. It was not tried."
        except Outage as outage:
            yield PROBLEM, outage.message
    if not keyed:
        variables = ", ".join(provider.key_variable for provider in PROVIDERS.values())
        yield NOTE, f"None is set here. A hosted LLM needs one of {variables}."


def servers() -> Iterator[Finding]:
    from workbench.connection import records

    running = records.running()
    if not running:
        yield OK, "None is running. `workbench serve` starts one."
    for server in running:
        about = f"{server.url} (process {server.pid})"
        if fault := _health(server.url):
            yield PROBLEM, f"{about} {fault}. See its log, and restart it."
        else:
            yield OK, f"{about} serves {', '.join(server.models) or 'no models'}"


def _health(url: str) -> str | None:
    import httpx2

    try:
        reply = httpx2.get(f"{url}/health", timeout=HEALTH_SECONDS, trust_env=False)
    except httpx2.TransportError:
        return "does not answer"
    return None if reply.is_success else f"reports status {reply.status_code}"


def model(target: str, name: str | None) -> Iterator[Finding]:
    with connected(target, name) as connection:
        status, overview = connection.call("model.status"), connection.call("model.overview")
        findings = list(_lanes(connection, {lane["id"]: lane for lane in overview["lanes"]}))
        findings += [*_executors(connection), *_vault_entry(connection)]
    started = sum(lane["running"] for lane in overview["lanes"])
    if all(level != PROBLEM for level, _ in findings):
        yield OK, f"{counted(len(overview['lanes']), 'lane')}, {started:,} started"
    yield from findings
    if status["paused"]:
        yield NOTE, "It is paused. `workbench model resume` lets it run."
    if started and not status["has_runner"]:
        yield NOTE, NOBODY_RUNS


def _lanes(connection: "Connection", lanes: dict[str, dict[str, object]]) -> Iterator[Finding]:
    """What a stopped lane lacks holds nothing up."""
    for row in connection.call("model.readiness"):
        name, lane = row["lane"], lanes.get(row["lane"], {})
        if not row["ready"]:
            yield PROBLEM if lane.get("running") else NOTE, f"Lane {name!r}: {row['why']}"
        elif lane.get("state") == "failing":
            yield PROBLEM, f"Lane {name!r} keeps failing. Fix the cause: {lane['note']}"
        if lane.get("parked"):
            parked = f"{lane['parked']:,} parked"
            yield NOTE, f"Lane {name!r} has {parked}. See `workbench lane parked {name}`."


def _vault_entry(connection: "Connection") -> Iterator[Finding]:
    from workbench.connection.local import LocalConnection

    if isinstance(connection, LocalConnection):
        resources = connection.runner.resources
        if path_of := getattr(resources.vault, "path_of", None):
            yield OK, f"Its entry in the vault is {path_of(resources.vault_name)}"


def _executors(connection: "Connection") -> Iterator[Finding]:
    """A lane that lacks one is not ready, and is reported as that."""
    for executor in connection.call("model.executors"):
        about = f"Executor {executor['name']!r} on {executor['host']} is {executor['state']}"
        yield OK, f"{about}, and runs {counted(executor['running'], 'command')}"
