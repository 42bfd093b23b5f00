import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

import workbench as wb
from tests.llm.conftest import open_ports, serve  # noqa: F401
from tests.server.conftest import server as shared_server  # noqa: F401
from workbench.cli import main


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def workbench(tmp_path, monkeypatch, capsys):
    """Run the command in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, stdin=b""):
        with monkeypatch.context() as patch:
            patch.setattr("tempfile.tempdir", str(tmp_path))
            patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            return Ended(main([*line.split(), *more]), *capsys.readouterr())

    return run


@pytest.fixture
def server(shared_server, open_ports):  # noqa: F811
    open_ports.add(shared_server.port)
    return shared_server


@pytest.fixture
def support():
    """The only named model. No process runs it."""
    with wb.open("support", run=False) as model:
        model.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out")
        yield model


@pytest.fixture
def save(tmp_path):
    return lambda name, document: Path(tmp_path, name).write_text(json.dumps(document))
