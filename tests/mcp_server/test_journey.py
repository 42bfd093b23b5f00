import getpass
import json
import signal
import subprocess
from contextlib import ExitStack
from datetime import datetime

import pytest

import workbench as wb
from tests.mcp_server.agent import COMMAND, over_http, over_stdio
from workbench.cli import main

SHOP = [
    {
        "lane": "price",
        "reads": "orders",
        "map": {"order": "${input.data.order}", "total": "${input.data.units * 4}"},
        "routes": {"total >= 100": "large", "otherwise": "small"},
    },
    {"lane": "ship", "reads": "large", "where": "order == '2'", "writes": "shipped"},
]


def watch(notebook, cursor, until):
    """The notebook's live feed, up to the first event that `until` accepts."""
    seen = []
    while not any(map(until, seen)):
        page = notebook.connection.follow(cursor, timeout=60)
        assert page["events"], seen
        seen, cursor = seen + page["events"], page["cursor"]
    return seen


@pytest.fixture(params=["stdio", "http"])
def sitting(request):
    """An agent on an empty model, its name on events, and a notebook on the same model."""
    with ExitStack() as stack:
        if request.param == "stdio":
            agent = stack.enter_context(over_stdio("--model", "journey"))
            actor = f"mcp:{getpass.getuser()}"
        else:
            server = request.getfixturevalue("server")
            credential = server.credential("admin", ["journey"], name="builder")
            agent, actor = stack.enter_context(over_http(server.url, credential)), "client:builder"
            stack.enter_context(server.at_home())
        yield agent, actor, stack.enter_context(wb.open("journey", run=False))


def test_an_agent_builds_runs_and_mends_a_net_while_a_notebook_watches(sitting):
    agent, actor, notebook = sitting
    cursor = notebook.connection.follow()["cursor"]
    assert agent("readiness").items() >= {"ready": True, "lanes": 0, "caller": actor}.items()
    assert agent("overview")["places"] == []

    built = agent("create_net", net="shop", lanes=SHOP)
    assert built["lanes"][0]["new_places"] == ["large", "orders", "small"]
    orders = [{"order": 1, "units": 2}, {"order": 2, "units": 30}, {"order": 3}]
    ids = agent("put_tokens", place="orders", items=orders)["ids"]
    first = {"place": "small", "data": {"order": 1, "total": 8}}
    assert agent("dry_run", lane="price")["outputs"] == [first]
    assert agent("diagnose", lane="price")["reason"] == "stopped"
    assert agent("fire_once", lane="price")["outputs"][0].items() >= first.items()

    for lane in ("price", "ship"):
        agent("start_lane", lane=lane)
    assert agent("settle", seconds=25)["settled"]
    stuck = agent("diagnose", lane="ship")
    assert (stuck["reason"], stuck["nearest_miss"]["data"]["order"]) == ("no_match", 2)
    assert notebook["ship"].diagnose().reason == "no_match"
    assert agent("diagnose", lane="price")["reason"] == "parked"
    [parked] = agent("parked_tokens", lane="price")["parked"]
    assert (parked["token"], parked["cause"]) == (ids[2], "missing_path")
    assert datetime.fromisoformat(parked["at"]).tzinfo

    assert agent("add_lane", **SHOP[1] | {"where": "order == 2"})["version"] == 2
    assert agent("update_tokens", place="orders", ids=ids[2:], data={"units": 1}) == {"updated": 1}
    seen = watch(notebook, cursor, lambda e: (e["type"], e["lane"]) == ("fire.succeeded", "ship"))
    assert {e["actor"] for e in seen if e["type"].startswith(("lane.", "token."))} == {actor}
    assert agent("settle", seconds=25)["settled"]
    assert (notebook["small"].count(), notebook["shipped"].count()) == (2, 1)

    [shipped] = agent("query_tokens", place="shipped", meta=True)["tokens"]
    origins = agent("lineage", token=shipped["id"])["versions"]
    assert [version["place"] for version in origins] == ["shipped", "large", "orders"]
    trail = agent("event_trail", correlation_id=shipped["meta"]["correlation_id"])["events"]
    assert [event.get("lane") for event in trail] == ["ship", "price", None]
    assert {row["lane"]: row["fires"] for row in agent("usage")["lanes"]} == {"price": 4, "ship": 1}

    agent("pause", reason="stocktaking")
    assert notebook.paused and not agent("readiness")["ready"]
    agent("resume")
    assert not notebook.paused
    notebook["orders"].put({"order": 4, "units": 50})
    assert agent("settle", seconds=25)["settled"]
    assert agent("count_tokens", place="large") == {"count": 1}
    notebook.verify()


def test_read_only_lists_no_writing_tool_refuses_each_and_runs_no_lane(tmp_path, agent):
    with wb.open(tmp_path / "kept.db", run=False) as notebook:
        notebook.lane("copy", reads="a", writes="b").start()
        notebook["a"].put({"n": 1})
        before = len(notebook.events())
        options = ("--model", tmp_path / "kept.db", "--read-only", "--catalog", "full")
        with over_stdio(*options, mode="legacy") as reader:
            listed = reader.tools()
            assert {"overview", "query_tokens", "diagnose", "lane_results"} <= listed.keys()
            assert all(tool.annotations.read_only_hint for tool in listed.values())
            for name in agent.tools().keys() - listed.keys():
                assert "right" in reader.error(name)
            status = reader("readiness")
            assert (status["rights"], status["has_runner"]) == (["read"], False)
            assert reader("settle")["lanes"][0]["waiting"] == 1
        assert len(notebook.events()) == before


def test_read_only_creates_no_model(capsys):
    wb.open("support").close()

    assert main(["mcp", "--model", "suport", "--read-only"]) == 1
    out, err = capsys.readouterr()
    assert out == "" and "Did you mean 'support'?" in err


def test_stdio_reaches_a_model_on_a_server_with_the_credentials_rights(server):
    with server.open("shared") as notebook:
        notebook.add_place("relayed")
        env = {"WORKBENCH_CREDENTIAL": server.credential("writer", name="relay")}
        with over_stdio("--model", server.url, "--name", "shared", env=env) as agent:
            assert "put_tokens" in agent.tools() and "add_lane" not in agent.tools()
            for _ in range(2):
                agent("put_tokens", place="relayed", items=[{"n": 1}], idempotency_key="once")
            assert "Did you mean 'relayed'?" in agent.error("count_tokens", place="relaid")
        assert [token.meta["author"] for token in notebook["relayed"].query()] == ["client:relay"]


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_only_protocol_reaches_stdout_and_the_server_ends_when_told(ending, request, tmp_path):
    where = ["--model", str(tmp_path / "raw.db")]
    action = {"command": ["echo", "noise"]}
    if ending == "signal":
        where = ["--model", request.getfixturevalue("postgres").url, "--name", "raw"]
        action = {"map": {"stdout": "noise"}}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    noisy = {"lane": "noisy", "writes": "heard", **action}
    requests = [
        ("initialize", hello | {"clientInfo": {"name": "raw", "version": "1"}}),
        ("tools/call", {"name": "add_lane", "arguments": noisy}),
        ("tools/call", {"name": "fire_once", "arguments": {"lane": "noisy"}}),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *where], text=True, **pipes) as process:
        try:
            for number, (method, params) in enumerate(requests):
                message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
                print(json.dumps(message), file=process.stdin, flush=True)
                reply = json.loads(process.stdout.readline())
                assert reply["id"] == number and not reply["result"].get("isError"), reply
            assert "noise" in reply["result"]["structuredContent"]["outputs"][0]["data"]["stdout"]
            process.terminate() if ending == "signal" else process.stdin.close()
            assert process.wait(60) == (128 + signal.SIGTERM if ending == "signal" else 0)
            assert process.stdout.read() == ""
        finally:
            process.kill()
