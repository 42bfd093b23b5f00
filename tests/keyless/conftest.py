import pytest

from tests.keyless.standins import only_stand_ins


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    return dict(zip(("claude-code", "codex"), only_stand_ins(tmp_path, monkeypatch), strict=True))


@pytest.fixture
def claude(programs):
    return programs["claude-code"]


@pytest.fixture
def codex(programs):
    return programs["codex"]
