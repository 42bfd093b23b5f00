import json
import os
import uuid
from pathlib import Path

import pytest

from workbench.home import home, model_path

KEY = "sk-planted-9f8e7d6c5b4a"


def problems(ended):
    checks = json.loads(ended.out)["checks"]
    found = {row["check"]: row["message"] for row in checks if row["status"] == "problem"}
    assert ended.status == bool(found)
    return found


def test_a_new_install_is_well_and_is_left_untouched(workbench):
    assert problems(workbench("doctor --json")) == {}
    assert not list(home().iterdir())


def test_a_started_lane_that_lacks_something_is_a_problem_with_a_fix(
    workbench, support, monkeypatch
):
    lane = support.lane("ask", reads="questions", llm="Say hello", writes="answers")
    assert problems(workbench("doctor --json")) == {}

    lane.start()
    assert "ANTHROPIC_API_KEY" in problems(workbench("doctor --json"))["model support"]

    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    well = workbench("doctor")
    assert well.status == 0
    assert "ANTHROPIC_API_KEY is set" in well.out
    assert "No process runs" in well.out

    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{KEY}\nmore")
    unwell = workbench("doctor --json")
    assert "line break" in problems(unwell)["LLM keys"]
    assert KEY not in well.out + unwell.out + unwell.err


@pytest.mark.parametrize(
    ("harm", "cause"), [(Path.unlink, "is missing"), (lambda key: key.chmod(0o644), "chmod 600")]
)
def test_it_finds_a_lost_or_exposed_vault_key(workbench, support, harm, cause):
    support["double"].set_credentials(KEY=KEY)
    harm(Path(os.environ["WORKBENCH_VAULT_KEY_FILE"]))

    assert cause in problems(workbench("doctor --json"))["vault"]


def test_one_damaged_model_does_not_hide_the_others(workbench, support):
    model_path("damaged").write_bytes(b"not a database" * 100)
    ended = workbench("doctor --json")

    assert problems(ended).keys() == {"model damaged"}
    assert "model support" in ended.out


def test_a_home_that_is_no_folder_is_a_problem(workbench, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("WORKBENCH_HOME", "file/home")

    assert "WORKBENCH_HOME" in problems(workbench("doctor --json"))["home"]


def test_it_finds_a_running_server_and_checks_a_model_through_it(workbench, server):
    name = uuid.uuid4().hex
    with server.open(name) as model, server.at_home():
        model.lane("get", reads="in", http=server.url + "/${credentials.PART}").start()
        ended = workbench(f"doctor --json --model {server.url} --name {name}")

    assert "no credential PART" in problems(ended)[f"model {name}"]
    assert f"process {server.process.pid}" in ended.out
