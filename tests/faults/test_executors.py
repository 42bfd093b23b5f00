"""Python lanes on a real Dask cluster, and on a process pool."""

import multiprocessing
import os
import signal
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import workbench as wb
from tests.faults.processes import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as connected:
        yield connected


def new_pool():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def pool():
    with new_pool() as running:
        yield running


@pytest.fixture(params=["client", "client.get_executor()", "pool"])
def executor(request):
    given = request.getfixturevalue(request.param.partition(".")[0])
    return given.get_executor() if "." in request.param else given


def test_identical_tokens_each_get_a_call_of_their_own_in_another_process(executor, model):
    @model.lane(reads="in", writes="out", executor=executor)
    def mark(token):
        time.sleep(0.02)
        return {**token, "call": uuid.uuid4().hex, "pid": os.getpid()}

    model["in"].put([{"n": 1}] * 16)
    model.settle()

    out = model["out"].tokens()
    assert len(out) == out["call"].nunique() == 16
    assert os.getpid() not in set(out["pid"])


def test_a_redefined_function_runs_as_redefined_and_its_errors_come_back(executor, model):
    for divisor in (1, 2, 0):

        @model.lane(reads="in", writes="out", errors="failed", executor=executor)
        def divide(token, divisor=divisor):
            return {"n": token["n"] // divisor}

        model["in"].put({"n": 10})
        model.settle()

    assert list(model["out"].tokens()["n"]) == [10, 5]
    assert "ZeroDivisionError" in model["failed"].query()[0].data["error"]


def test_a_function_on_an_executor_can_call_another_lanes_function(executor, model):
    @model.lane(reads="other")
    def double(token):
        return {"n": token["n"] * 2}

    @model.lane(reads="in", writes="out", executor=executor)
    def quadruple(token):
        return double(double(token))

    model["in"].put({"n": 1})
    model.settle()

    assert [token.data for token in model["out"].query()] == [{"n": 4}]


def test_tokens_wait_while_their_client_is_closed_and_go_on_with_a_new_one(cluster, client, model):
    def deploy(executor):
        return model.lane("echo", function=dict_of, reads="in", writes="out", executor=executor)

    def dict_of(token):
        return token

    with Client(cluster, set_as_default=False) as closing:
        lane = deploy(closing)
    model["in"].put([{"n": n} for n in range(5)])
    until(lambda: lane.diagnose().reason == "no_executor")
    deploy(client)
    until(lambda: model["out"].count() == 5)

    assert lane.parked().empty


@pytest.fixture
def hold_up(model, tmp_path):
    """Deploys a lane whose calls leave a file named after their process, then wait for "go"."""
    folder = str(tmp_path)

    def wait_for_go(token):
        Path(folder, f"{os.getpid()}.pid").touch()
        while not Path(folder, "go").exists():
            time.sleep(0.01)
        return token

    yield lambda on: model.lane(function=wait_for_go, reads="in", writes="out", executor=on)
    (tmp_path / "go").touch()


def kill_a_busy_worker(folder):
    os.kill(int(until(lambda: list(folder.glob("*.pid")))[0].stem), signal.SIGKILL)
    (folder / "go").touch()


def test_a_killed_dask_worker_loses_no_token_and_doubles_none(client, model, hold_up, tmp_path):
    hold_up(client)
    model["in"].put([{"n": n} for n in range(40)])
    kill_a_busy_worker(tmp_path)
    model.settle()

    assert sorted(model["out"].tokens()["n"]) == list(range(40))


def test_tokens_wait_while_their_pool_is_broken_and_go_on_with_a_new_one(
    pool, model, hold_up, tmp_path
):
    with new_pool() as doomed:
        lane = hold_up(doomed)
        model["in"].put([{"n": n} for n in range(40)])
        kill_a_busy_worker(tmp_path)
        until(lambda: lane.diagnose().reason == "no_executor")
    hold_up(pool)
    until(lambda: model["out"].count() == 40)

    assert sorted(model["out"].tokens()["n"]) == list(range(40))


def test_what_is_not_an_executor_is_refused(model):
    with pytest.raises(wb.Invalid, match="Dask client"):
        model.lane("echo", function=lambda token: token, reads="in", executor="dask")
