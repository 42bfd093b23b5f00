import json
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.llm.conftest import open_ports, serve  # noqa: F401
from workbench.cli import main


class Ended(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def workbench(tmp_path, monkeypatch, capsys):
    """Run the command in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with monkeypatch.context() as patch:
            patch.setattr("tempfile.tempdir", str(tmp_path))
            return Ended(main([*line.split(), *more]), *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    return lambda name, document: Path(tmp_path, name).write_text(json.dumps(document))
