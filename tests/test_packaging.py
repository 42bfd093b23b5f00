import ast
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"],
        cwd=ROOT,
        # `make setup` has built the bundles, and the browser tests are using them.
        env={**os.environ, "HATCH_JUPYTER_BUILDER_SKIP_NPM": "1"},
        check=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def test_the_wheel_holds_the_extension_and_the_tutorials(wheel):
    [data] = wheel.glob("*.data/data")
    extension = data / "share/jupyter/labextensions/net-workbench"
    entry = json.loads((extension / "package.json").read_text())["jupyterlab"]["_build"]["load"]

    assert (extension / entry).is_file()
    assert (data / "etc/jupyter/jupyter_server_config.d/net-workbench.json").is_file()
    assert {"01-triage.ipynb", "tickets.csv"} <= {
        file.name for file in (data / "share/jupyter/net-workbench/tutorials").iterdir()
    }


def test_the_wheel_runs_a_net_and_draws_it_without_the_checkout(wheel):
    script = """
import workbench as wb
with wb.open() as m:
    m.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out").start()
    m["in"].put({"n": 21})
    m.settle()
    assert m["out"].query()[0].data == {"n": 42}
    assert "application/vnd.jupyter.widget-view+json" in m._repr_mimebundle_()[0]
print(wb.__file__)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=wheel, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert str(wheel / "workbench" / "__init__.py") in done.stdout


def imported_modules():
    for file in (ROOT / "workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_every_library_that_the_code_imports_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {canonicalize_name(Requirement(line).name) for group in groups for line in group}
    providers = packages_distributions()
    libraries = set(imported_modules()) - sys.stdlib_module_names - {"workbench", "_typeshed"}

    assert {
        library
        for library in libraries
        if declared.isdisjoint(map(canonicalize_name, providers.get(library, [])))
    } == set()


def test_the_lock_files_name_no_private_registry():
    hosts = set(re.findall(r"://([^/\"]+)", (ROOT / "uv.lock").read_text()))

    assert hosts == {"pypi.org", "files.pythonhosted.org"}
    assert '"resolved"' not in (ROOT / "extension" / "package-lock.json").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_tutorial_ships_without_outputs(path):
    notebook = json.loads(path.read_bytes())

    assert "widgets" not in notebook["metadata"]
    assert not any(cell.get("outputs") for cell in notebook["cells"])
