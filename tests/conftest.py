import os
import signal
import uuid

import pytest

import workbench as wb
from tests.postgres import PostgresServer, find_programs


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long form of the fault suite")
    parser.addoption("--seed", type=int, default=0, help="the seed of the fault suite")


def pytest_configure():
    """No test reaches the user's servers or collector, not even from a session's fixture."""
    for name in [name for name in os.environ if name.startswith(("WORKBENCH_", "OTEL_"))]:
        if not name.startswith("WORKBENCH_TEST_"):
            del os.environ[name]
    # A run in the background ignores Ctrl-C, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the user's models, vault or LLM keys."""
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv(
        "WORKBENCH_VAULT_KEY_FILE", str(tmp_path_factory.mktemp("key") / "vault.key")
    )
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def model(tmp_path):
    with wb.open(tmp_path / "model.db") as opened:
        yield opened
        if not opened.connection.closed:
            opened.verify()


@pytest.fixture(scope="session")
def needs_postgres():
    if find_programs() is None:
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("PostgreSQL is not installed: its initdb and pg_ctl were not found.")


@pytest.fixture(scope="session")
def postgres(needs_postgres):
    """One server for the whole run. A test that stops a server starts its own."""
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """The arguments of `wb.open` for a new model, on each store in turn."""
    if request.param == "sqlite":
        return {"target": str(tmp_path / "model.db")}
    return {"target": request.getfixturevalue("postgres").url, "name": uuid.uuid4().hex}
