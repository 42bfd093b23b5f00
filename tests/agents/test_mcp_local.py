"""Local MCP servers, as real processes."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import workbench as wb
from tests.agents.mcp_lanes import STANDIN, Caller, call
from tests.faults.processes import until

SECRET = "s3cr3t-Zq81/kW+e7"


@pytest.fixture
def server(model):
    return model.mcp_server("s", STANDIN).set_credentials(API_KEY=SECRET)


def about(agent):
    return json.loads(agent.content(call("about")))


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_server_is_started_inspected_stopped_and_removed(model, server):
    agent = Caller(model, {"name": "s"})
    assert (server.state, server.inspect()["pid"]) == ("idle", None)

    seen = server.start().inspect()
    assert (seen["state"], seen["secrets"]) == ("running", ["API_KEY"])
    assert seen["log"] == "Listening, with [redacted]\n" and seen["pid"] == about(agent)["pid"]
    assert list(server.tools().query("repeatable")["tool"]) == ["echo", "look"]

    server.stop()
    assert is_gone(seen["pid"]) and list(model.mcp_servers()["state"]) == ["stopped"]
    assert "An admin has stopped it" in agent.run(call("look"))[0].text

    pid = server.start().inspect()["pid"]
    server.remove()
    assert is_gone(pid) and model.mcp_server("s", STANDIN).inspect()["secrets"] == []
    assert "API_KEY" not in about(agent)["env"]


def test_a_tool_that_is_switched_off_is_hidden_and_refused_even_mid_fire(model, server, tmp_path):
    agent, gate, journal = Caller(model, {"name": "s"}), tmp_path / "gate", tmp_path / "journal"
    gate.touch()
    agent.put(call("look", journal=str(journal), **{"while": str(gate)}), call("write"))
    until(journal.exists)

    server.switch("write", on=False)
    gate.unlink()
    model.settle(timeout=60)

    assert "switched off" in agent.asked[-1].results[1].text
    model.mcp_server("s", STANDIN, description="registered again")
    assert agent.run(call("write"))[0].failed and '"write"' not in agent.system
    with pytest.raises(wb.NotFound, match="Did you mean 'spawn'"):
        server.switch("spwan", on=False)
    server.switch("write", on=True)
    assert agent.content(call("write")) == "ok"


def test_it_gets_its_own_secrets_and_none_of_the_runners(model, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-runners-key")
    server = model.mcp_server("s", STANDIN, env={"REGION": "eu"}).set_credentials(API_KEY=SECRET)
    model.mcp_server("other", STANDIN).set_credentials(OTHER_KEY="another-key")
    agent = Caller(model, {"name": "s"})
    agent.lane.set_credentials(LANE_KEY="the-lanes-key")

    first = about(agent)

    assert (first["env"]["REGION"], first["env"]["API_KEY"]) == ("eu", "[redacted]")
    assert [name for name in first["env"] if "KEY" in name] == ["API_KEY"]
    assert not agent.shows("s3cr3t", tmp_path) and "s3cr3t" not in caplog.text
    server.set_credentials(API_KEY="a-new-secret")
    assert about(agent)["pid"] != first["pid"]
    until(lambda: is_gone(first["pid"]))


def test_a_secret_in_its_definition_is_refused(model):
    for given in [
        {"command": ["x"], "env": {"GITHUB_TOKEN": SECRET}},
        {"command": ["x", "--api-key", SECRET]},
        {"command": ["x", f"--password={SECRET}"]},
        {"command": ["x", "--header", f"Authorization: Bearer {SECRET}"]},
        {"command": ["x", "postgresql://ana:s3cr3t@db/shop"]},
    ]:
        with pytest.raises(wb.Invalid, match="secret written inline") as refusal:
            model.mcp_server("s", **given)
        assert "s3cr3t" not in str(refusal.value)

    model.mcp_server("s", "x --max-tokens 5 --no-auth --port 1", env={"USE_AUTH": "true"})


def test_only_an_admin_manages_local_servers(model, server):
    rights = {"read", "write", "control", "design"}
    designer = model.acting_as(wb.Principal("user:ana", rights))
    theirs = designer.mcp_server("s")

    for attempt in (
        *(theirs.start, theirs.stop, theirs.inspect, theirs.remove, theirs.set_credentials),
        lambda: theirs.switch("echo", on=False),
        lambda: designer.mcp_server("t", STANDIN),
    ):
        with pytest.raises(wb.Refused, match="'admin' right"):
            attempt()


def test_a_runner_that_may_run_no_commands_starts_none(model, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_LOCAL_EXECUTOR", "0")
    server, agent = model.mcp_server("s", ["touch", tmp_path / "ran"]), Caller(model, "s")

    agent.run()
    with pytest.raises(wb.Refused, match="WORKBENCH_LOCAL_EXECUTOR=0"):
        server.start()

    assert "UNAVAILABLE. WORKBENCH_LOCAL_EXECUTOR=0" in agent.system
    assert server.state == "forbidden" and not (tmp_path / "ran").exists()


def test_one_that_cannot_start_says_why(model, tmp_path):
    for options, why in [
        ({"command": "no-such-program"}, r"no-such-program: .*not found.*status 127"),
        ({"command": ["sh", "-c", "echo bad config >&2; exit 4"]}, r"bad config.*status 4"),
        ({"command": STANDIN, "cwd": tmp_path / "gone"}, "folder .*gone"),
    ]:
        with pytest.raises(wb.Refused, match=why):
            model.mcp_server("s", **options).start()
    assert model.mcp_server("s").state == "failed"


def test_one_that_dies_mid_call_gives_an_error_and_is_started_again(model, server):
    agent = Caller(model, {"name": "s", "timeoutMs": 600_000})
    child = int(agent.content(call("spawn")))  # it holds the server's pipes open

    died, after = agent.run(call("die"), call("about"))

    assert "out of memory, with [redacted] It exited with status 3." in died.text
    assert died.failed and "may have run" in died.text
    until(lambda: is_gone(child))
    os.kill(pid := json.loads(after.value["content"])["pid"], signal.SIGKILL)
    assert about(agent)["pid"] != pid


def test_one_that_stops_answering_is_replaced_but_a_slow_tool_is_no_reason(model, server):
    agent = Caller(model, {"name": "s", "timeoutMs": 1000})
    pid = about(agent)["pid"]

    assert "no answer within 1 s" in agent.run(call("hang"))[0].text
    assert about(agent)["pid"] == pid
    assert agent.run(call("freeze"))[0].failed
    assert about(agent)["pid"] != pid
    until(lambda: is_gone(pid))


def test_200_agents_at_once_share_one_process(model, tmp_path):
    starts, gate, journal = (tmp_path / name for name in ("starts", "gate", "journal"))
    model.mcp_server("s", ["sh", "-c", f'echo >>{starts}; exec "$@"', "sh", *STANDIN])
    Caller(model, {"name": "s"}, mode="FOREACH", concurrency=200)
    gate.touch(), journal.touch()

    calls = [call("look", journal=str(journal), **{"while": str(gate)})]
    model["agent-in"].put([{"calls": calls}] * 200)
    until(lambda: len(journal.read_text().split()) == 200)
    gate.unlink()
    model.settle(timeout=90)

    assert [token.data for token in model["agent-out"].query()] == [{"failed": [False]}] * 200
    assert starts.read_text() == "\n"


def test_closing_the_model_ends_even_a_stubborn_server_and_its_children(model):
    model.mcp_server("s", [*STANDIN, "--stubborn"])
    agent = Caller(model, {"name": "s"})
    pids = [about(agent)["pid"], int(agent.content(call("spawn")))]

    model.close()

    until(lambda: all(map(is_gone, pids)))


def test_a_real_third_party_server_is_called_from_a_lane(model):
    model.mcp_server("time", [sys.executable, "-m", "mcp_server_time", "--local-timezone=UTC"])
    agent = Caller(model, {"name": "time", "allowTools": ["convert_time"]})
    ask = {"server": "time", "source_timezone": "UTC", "time": "12:00"}

    tokyo, nowhere = agent.run(
        call("convert_time", **ask, target_timezone="Asia/Tokyo"),
        call("convert_time", **ask, target_timezone="Nowhere"),
    )

    assert json.loads(tokyo.value["content"])["target"]["datetime"].endswith("T21:00:00+09:00")
    assert nowhere.failed and "Nowhere" in nowhere.text
    assert "source_timezone" in agent.system and "get_current_time" not in agent.system


CELL = """
import workbench as wb
from tests.agents.mcp_lanes import STANDIN, Caller, call

m = wb.open({path!r})
m.mcp_server("s", [*STANDIN, "--stubborn"])
agent = Caller(m, "s", mode="FOREACH")
print(agent.content(call("spawn")), m.mcp_server("s").inspect()["pid"])
for tool in ("look", "write"):
    agent.put(call(tool, **{waiting!r}))
"""


def test_in_a_kernel_that_is_killed_nothing_is_left_and_no_write_is_repeated(tmp_path):
    path, gate, journal = (tmp_path / name for name in ("model.db", "gate", "journal"))
    gate.touch(), journal.touch()
    cell = CELL.format(path=str(path), waiting={"journal": str(journal), "while": str(gate)})
    manager, client = start_new_kernel(cwd=str(Path(__file__).parents[2]), startup_timeout=120)
    output = []
    try:
        reply = client.execute_interactive(cell, timeout=120, output_hook=output.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        until(lambda: len(journal.read_text().split()) == 2)
        os.kill(manager.provisioner.pid, signal.SIGKILL)
        printed = "".join(it["content"]["text"] for it in output if it["msg_type"] == "stream")
        child, server = map(int, printed.split())
        until(lambda: is_gone(child) and is_gone(server))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

    gate.unlink()
    with wb.open(path) as model:
        model.mcp_server("s", STANDIN)
        agent = Caller(model, "s", mode="FOREACH")
        until(lambda: model["agent-out"].count() == 3)

    assert sorted(journal.read_text().split()) == ["look", "look", "write"]
    (told,) = [it.results[0] for it in agent.asked if it.results and '"write"' in it.prompt]
    assert told.failed and "unknown" in told.text
