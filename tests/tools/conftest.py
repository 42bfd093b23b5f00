import os
import sys
import uuid

import pytest

import workbench as wb
from tests.http.conftest import serve, server  # noqa: F401

# Plays a container engine: it tells what it was asked, or fails as the image's name says.
ENGINE = """#!{python}
import json, os, pathlib, sys, time
arguments = sys.argv[1:]
if arguments[0] == "kill":
    pathlib.Path({killed!r}, arguments[1]).touch()
elif "absent" in arguments:
    print("Error: absent: image not known", file=sys.stderr)
    sys.exit(125)
elif "slow" in arguments:
    time.sleep(60)
else:
    names = [a.removeprefix("--env=") for a in arguments if a.startswith("--env=")]
    passed = [name for name in names if os.environ.get(name)]
    print(json.dumps({{"argv": arguments, "stdin": json.load(sys.stdin), "passed": passed}}))
"""


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """A folder for PATH, where both engines are stand-ins."""
    folder = tmp_path_factory.mktemp("engines")
    (folder / "killed").mkdir()
    for name in ("podman", "docker"):
        (folder / name).write_text(ENGINE.format(python=sys.executable, killed=f"{folder}/killed"))
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def _shared(tmp_path_factory, engines):
    folder = tmp_path_factory.mktemp("shared")
    variables = {
        "WORKBENCH_HOME": str(folder / "home"),
        "WORKBENCH_VAULT_KEY_FILE": str(folder / "vault.key"),
        "PATH": f"{engines}{os.pathsep}{os.environ['PATH']}",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        model = wb.open(folder / "shared.db")
    with model:
        yield model, variables
        model.verify()


@pytest.fixture
def m(_shared, private_home, monkeypatch):
    """One model for all the tests that run scripts, so that one executor serves them."""
    model, variables = _shared
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    yield model
    model.stop()


@pytest.fixture
def own():
    """Makes ids that no other test of the shared model has."""
    suffix = uuid.uuid4().hex[:6]
    return lambda name: f"{name}-{suffix}"
