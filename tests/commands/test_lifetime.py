"""Executors come and go, runners and servers restart, and no command starts twice."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.commands.stage import GATED, is_running, pids_in, until
from tests.contract.stage import data
from tests.server.harness import Server
from workbench.runner.presence import LEASE_SECONDS


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def begin_gated(model, **options):
    """Gives the ids of the command's process, and of its executor's."""
    model.lane("job", reads="in", command=GATED, writes="out", **options).start()
    model["in"].put({})
    [command] = pids_in("began")
    return command, psutil.Process(command).ppid()


def test_a_command_outlives_its_runner_and_nothing_new_begins_without_one(address):
    with wb.open(**address) as model:
        _, executor = begin_gated(model)
        model["in"].put({})
    Path("go").touch()
    until(lambda: not is_running(executor))
    with wb.open(**address, run=False) as model:
        assert [token["stdout"] for token in data(model["out"])] == ["finished\n"]
        assert (model["in"].count(), len(pids_in("began"))) == (1, 1)
        model.verify()


def test_a_killed_executor_takes_its_command_along_and_the_outcome_is_unknown(model):
    command, executor = begin_gated(model)
    os.kill(executor, signal.SIGKILL)
    until(lambda: not is_running(command))
    with pytest.warns(wb.WorkbenchWarning, match="parked"):
        model.settle(90)
    assert list(model["job"].parked().outcome) == ["unknown"]
    Path("go").touch()
    model["job"].retry()
    model.settle(90)
    assert (model["out"].count(), len(pids_in("began"))) == (1, 2)


def test_no_executor_or_command_outlives_a_scratch_model():
    with wb.open() as model:
        processes, folder = begin_gated(model), Path(model.connection.runner.store.address).parent
    until(lambda: not any(map(is_running, processes)))
    assert not folder.exists()


def test_a_model_that_nobody_runs_fires_by_hand_and_is_one_file_once_closed(tmp_path):
    Path("random.py").write_text("raise SystemExit('a file beside the notebook was imported')")
    with wb.open(tmp_path / "m.db", run=False) as model:
        fired = model.lane("job", command=["echo", "hi"], writes="out").fire()
        assert fired.outputs[0]["data"]["stdout"] == "hi\n"
    assert not (tmp_path / "m.db-wal").exists()


def test_with_no_executor_tokens_wait_and_everything_says_why(model, monkeypatch):
    monkeypatch.setenv("WORKBENCH_LOCAL_EXECUTOR", "0")
    lane = model.lane("job", reads="in", command=["true"]).start()
    model["in"].put({})
    with pytest.warns(wb.WorkbenchWarning, match="workbench executor"):
        model.settle(90)
    with pytest.raises(wb.Refused, match="No executor"):
        lane.fire()
    assert (lane.diagnose().reason, list(model.readiness().reason)) == (
        "no_executor",
        ["no_executor"],
    )
    assert model.executors().empty and model["in"].count() == 1


def test_a_local_executor_that_cannot_start_is_reported(model, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", "/no/such/folder")
    lane = model.lane("job", reads="in", command=["true"]).start()
    model["in"].put({})
    assert until(lambda: "could not start" in lane.diagnose().message)


@contextmanager
def remote_executor(server, credential):
    command = [sys.executable, "-m", "workbench.cli", "executor", "--gateway", server.url]
    env = os.environ | {"WORKBENCH_CREDENTIAL": credential}
    with Path("executor.log").open("ab") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_remote_result_arrives_though_the_server_is_down_for_longer_than_a_lease(
    address, tmp_path
):
    name = address.get("name", "model")
    on_postgres = "name" in address
    options = ["--database", address["target"]] if on_postgres else []
    server = Server(tmp_path / "home", name if on_postgres else address["target"], options=options)
    with server, remote_executor(server, credential := server.credential("executor", name="box")):
        model = server.open(name)
        lane = model.lane("job", reads="in", command=["true"], executor="box")
        lane.set_credentials(KEY="pl4nted-S3cret")
        command = f"{GATED}; env"
        model.lane("job", reads="in", command=command, writes="out", executor="box").start()
        model["in"].put({})
        executor = psutil.Process(pids_in("began")[0]).parent()
        assert list(model.executors().name) == ["box"]
        assert not [c for c in executor.net_connections() if c.status == psutil.CONN_LISTEN]
        server.kill()
        with server.at_home(), wb.open(**address) as notebook:
            Path("go").touch()
            # Only time can show that silence is not taken for death. Once is enough.
            time.sleep(0 if on_postgres else LEASE_SECONDS + 1)
            assert list(notebook.in_flight().status) == ["running"]
        server.start()
        [result] = until(lambda: data(model["out"]))
        assert "KEY=[redacted]" in result["stdout"] and credential not in result["stdout"]
        assert len(pids_in("began")) == 1
        assert "pl4nted" not in server.log + Path("executor.log").read_text()

        Path("go").unlink()
        model["in"].put({})
        command = pids_in("began", 2)[1]
        executor.terminate()
        until(lambda: list(model.executors().state) == ["leaving"])
        assert is_running(command)
        executor.terminate()
        until(lambda: model.executors().empty)
        assert not is_running(command)
        assert list(model["job"].parked().cause) == ["shutdown"]
