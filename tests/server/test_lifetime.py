"""Starting, handing over and stopping."""

import os
import signal
import subprocess
import sys
import time
import uuid

import pytest

import workbench as wb
from tests.llm.servers import LlmServer
from tests.server.harness import Server


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_served_model_runs_on_after_its_notebook_has_closed():
    with LlmServer("openai", lambda call: {"ok": True}) as llm:
        with wb.open("handed over") as m:
            m.use_llm("openai:local", base_url=llm.url)
            m.lane("ask", reads="in", llm="JSON for ${input.data.n}", writes="asked").start()
            m.lane("keyless", reads="x", llm="Hi", model="anthropic:any", writes="y").start()
            m.lane("tag", reads="asked", writes="out", function=lambda token: token)
            with pytest.warns(wb.WorkbenchWarning) as named:
                served = m.serve(port=0)
        try:
            assert "ANTHROPIC_API_KEY" in str(named[0].message) and "save=True" in str(
                named[1].message
            )
            assert "sleeps" in repr(served)
            with wb.open(served.url) as remote:
                remote["in"].put({"n": 1})
                with pytest.warns(wb.WorkbenchWarning, match="No running kernel"):
                    remote.settle(60)
                assert remote["asked"].count() == 1

            with wb.open("handed over") as m:
                with pytest.warns(wb.WorkbenchWarning):
                    assert m.serve() == served
                with pytest.raises(wb.Refused, match="would ignore"):
                    m.use_llm(wb.MockLLM(lambda request: "hi"))
                m.lane("tag", reads="asked", writes="out", function=lambda token: token)
                m.settle(60)
                assert m["out"].count() == 1

                # A frozen server still holds the model, so this kernel leaves its lanes alone.
                m.lane("copy", reads="a", writes="b").start()
                m.settle(60)
                time.sleep(0.5)
                os.kill(served.pid, signal.SIGSTOP)
                m["a"].put({})
                assert m["b"].count() == 0
                os.kill(served.pid, signal.SIGKILL)
                until(lambda: m["b"].count() == 1)
        finally:
            served.stop()
        assert len(llm.prompts) == 1


def test_serve_refuses_what_could_not_work():
    with wb.open() as scratch, pytest.raises(wb.Refused, match="scratch"):
        scratch.serve()
    with wb.open("mocked") as m:
        m.use_llm(wb.MockLLM(lambda request: "hi"))
        m.lane("ask", reads="in", llm="Hi", writes="out")
        with pytest.raises(wb.Refused, match="MockLLM answers 'ask'"):
            m.serve()


def test_a_shutdown_lets_fires_finish_and_ends_open_streams(tmp_path):
    with LlmServer("openai", delay=1.5) as llm, Server(tmp_path / "home", "m") as server:
        with server.open("m") as m, server.http("reader") as reader:
            m.use_llm("openai:local", base_url=llm.url)
            m.lane("ask", reads="in", llm="${input.data.n}", writes="out", concurrency=2).start()
            m["in"].put([{"n": n} for n in range(40)])
            with reader.stream("GET", "/api/models/m/events") as stream:
                until(lambda: llm.calls)
                assert server.stop() == 0
                stream.read()
            with pytest.raises(wb.StorageError, match="cannot be reached"):
                m["in"].count()
        with server.at_home(), wb.open("m", run=False) as m:
            assert 0 < m["out"].count() == len(llm.prompts) == 40 - m["in"].count() < 40
            assert m.in_flight().empty


def test_servers_split_the_models_of_one_database_and_run_them_when_asked(postgres, tmp_path):
    left, right = uuid.uuid4().hex, uuid.uuid4().hex
    options = [f"--database={postgres.url}"]
    with (
        Server(tmp_path / "left", left, options=options) as one,
        Server(tmp_path / "right", right, options=[*options, "--no-run"]) as other,
    ):
        for server, name in ((one, left), (other, right)):
            with server.open(name) as m:
                m.lane("copy", reads="in", writes="out").start()
                m["in"].put({})
                assert m["out"].count() == (server is one)
                assert m.serve().url == server.url
                m.settle(60)
                assert m["out"].count() == 1
        with pytest.raises(wb.NotFound):
            one.open(right)
    with wb.open(postgres.url, name=right) as m:
        assert m["out"].count() == 1


def test_a_port_that_is_taken_gets_a_clear_message(server):
    command = [sys.executable, "-m", "workbench.cli", "serve", f"--port={server.port}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "--port" in done.stderr and "Traceback" not in done.stderr
