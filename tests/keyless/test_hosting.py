import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.agents.scripts import data
from tests.mcp_server.agent import over_stdio
from workbench.operations import Principal

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")

TOPIC = {"type": "object", "required": ["topic"]}
NOTE = {"name": "CREATE_TOKEN", "arguments": {"placePath": "notes", "tokenData": {"n": 1}}}


def host(model, name="mcp:one", **limits):
    connection = model.connection.acting_as(Principal(name, {"read", "work"}, **limits))
    return lambda verb, **arguments: connection.call(f"host.{verb}", arguments)


def started(model, *texts, **options):
    action = {} if "agent" in options else {"llm": "Sort: ${input.data.text}"}
    usual = {"reads": "in", "writes": "out", "errors": "failed", "model": "host"}
    model.add_place("notes")
    lane = model.lane("sort", **usual | action | options)
    model["in"].put([{"text": text} for text in texts])
    return lane.start()


def test_the_official_client_hosts_an_llm_lane_and_an_agent(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "stray\nkey")  # were it chosen, it could not be sent
    lane = started(model, "tea", schema=TOPIC)
    agent = {"agent": "File ${input.data.topic}", "role": "rw", "require_writes_to": "notes"}
    filer = model.lane("file", reads="out", writes="done", model="host", **agent).start()
    assert "MCP client" in str(model.settle(30)) and lane.diagnose().reason == "no_host"

    with over_stdio("--model", model.connection.runner.store.address) as client:
        listed = {row["lane"]: row for row in client("host_list")["lanes"]}
        assert (listed["sort"]["waiting"], listed["file"]["reserved"]) == (1, True)
        fire = client("host_prepare", lane="sort")
        assert fire["prompt"] == "Sort: tea" and '"required":["topic"]' in fire["system"]
        ticket = {"ticket": fire["ticket"]}
        assert "topic" in client("host_complete", **ticket, answer={"subject": "x"})["problem"]
        done = client("host_complete", **ticket, answer='Sure: ```json\n{"topic": "drinks"}\n```')
        again = client("host_complete", **ticket, answer={"topic": "other"})
        assert (done["status"], done["wrote_to"]) == ("succeeded", ["out"])
        assert again == done | {"message": again["message"]} and "twice" in again["message"]
        assert client("host_prepare", lane="sort")["status"] == "idle"

        fire = client("host_prepare", lane="file", seconds=5)
        ticket = {"ticket": fire["ticket"]}
        assert "CREATE_TOKEN" in [tool["name"] for tool in fire["tools"]]
        assert "'notes'" in client("host_complete", **ticket, answer="filed")["problem"]
        calls = [NOTE, {"name": "MCP_CALL"}]
        made = client("host_call", **ticket, turn=1, calls=calls)
        assert [result["ok"] for result in made["results"]] == [True, False]
        assert "'m'" in made["results"][1]["result"]["error"]
        assert client("host_call", **ticket, turn=1, calls=calls)["results"] == made["results"]
        assert client("host_complete", **ticket, answer={"filed": 1})["status"] == "succeeded"
        caller = client("readiness")["caller"]

    assert data(model, "done") == [{"text": "tea", "topic": "drinks", "filed": 1}]
    assert data(model, "notes") == [{"n": 1}]
    fires = model.fires()
    assert list(fires["llm"]) == [f"host:{caller}"] * 2 and list(fires["cost_usd"]) == [0, 0]
    kinds = "prompt reply reply tool tool reply end"
    assert list(filer.transcript()["kind"]) == kinds.split()


def test_repairs_are_bounded(model):
    started(model, "a", schema=TOPIC, repairs=2)
    client = host(model)
    ticket = client("prepare", lane="sort")["ticket"]
    replies = [client("complete", ticket=ticket, answer=answer) for answer in ("?", {}, [])]
    assert [reply["status"] for reply in replies] == ["open", "open", "failed"]
    assert data(model, "failed")[0]["cause"] == "schema" and "2 repairs" in replies[2]["error"]


def test_completing_at_once_emits_once(address):
    with wb.open(**address) as model:
        started(model, "a")
        client = host(model)
        ticket = client("prepare", lane="sort")["ticket"]
        with ThreadPoolExecutor(4) as pool:
            answers = pool.map(
                lambda n: client("complete", ticket=ticket, answer={"n": n}), range(4)
            )
            assert sorted("message" in reply for reply in answers) == [False, True, True, True]
        assert model["out"].count() == 1 and model.verify()


def test_a_ticket_outlasts_heartbeats_and_a_restart(tmp_path):
    with wb.open(tmp_path / "long.db") as model:
        started(model, "a", agent="Note it.", role="rw")
        ticket = host(model)("prepare", lane="sort")["ticket"]
        host(model)("call", ticket=ticket, turn=0, calls=[NOTE])
    with wb.open(tmp_path / "long.db") as model:
        runner = model.connection.runner
        runner.writer.clock_offset += 600
        runner.writer.call(runner.presence.recover)
        assert "waits for mcp:one" in host(model, "mcp:two")("prepare", lane="sort")["message"]
        assert host(model)("complete", ticket=ticket, answer="ok")["status"] == "succeeded"
        assert model["notes"].count() == 1


def test_tokens_wait_however_often_hosts_walk_away(model):
    lane, client = started(model, "a"), host(model)
    for _ in range(4):
        fire = client("prepare", lane="sort", seconds=30, lease_seconds=0.001)
    last = client("prepare", lane="sort", seconds=30)
    assert "waits for mcp:one to complete 1 hosted fire" in str(model.settle(30))
    assert client("list")[0]["tickets"] == [last["ticket"]]
    assert host(model, "mcp:two")("list")[0]["tickets"] == []
    client("abandon", ticket=last["ticket"])
    with pytest.raises(wb.Refused, match="nothing was emitted"):
        client("complete", ticket=fire["ticket"], answer="late")
    assert (lane.diagnose().reason, model["in"].count(), len(model.fires())) == ("no_host", 1, 0)


def test_another_host_goes_on_after_an_abandon_and_a_question(model):
    started(model, "a", agent="Note it.", role="rw---u")
    first, second = host(model), host(model, "mcp:two")
    ticket = first("prepare", lane="sort")["ticket"]
    first("call", ticket=ticket, turn=0, calls=[NOTE])
    with pytest.raises(wb.Refused, match="holds no ticket"):
        second("complete", ticket=ticket, answer="mine")
    assert first("abandon", ticket=ticket)["status"] == "abandoned"

    fire = second("prepare", lane="sort")
    assert fire["history"][0]["tool_calls"] == [NOTE]
    asking = {"name": "ASK_USER", "arguments": {"question": "More?"}}
    assert second("call", ticket=fire["ticket"], turn=1, calls=[asking])["status"] == "suspended"
    assert second("prepare", lane="sort")["status"] == "idle"
    [question] = model.connection.call("question.list")
    model.connection.call("question.answer", {"question": question["id"], "answer": "Enough"})
    fire = second("prepare", lane="sort", seconds=30)
    assert "Enough" in json.dumps(fire["history"][-1])
    assert second("abandon", ticket=fire["ticket"], error="No idea")["status"] == "failed"
    assert data(model, "failed")[0]["cause"] == "gave_up" and model["notes"].count() == 1


def test_a_host_is_given_no_credential_and_no_place_beyond_its_own(model):
    lane = started(model, "key s3cret-value")
    lane.set_credentials(KEY="s3cret-value")
    assert "s3cret" not in json.dumps(host(model)("prepare", lane="sort"))

    limited = host(model, "client:few", reads={"in", "out", "failed"})
    assert len(limited("list")) == 1
    started(model, agent="Look around.")
    assert limited("list") == []
    with pytest.raises(wb.Refused, match="limited to some places"):
        limited("prepare", lane="sort")


def test_only_a_lane_without_an_llm_can_be_hosted(model):
    lane = model.lane("sort", reads="in", writes="out", llm="${input.data.text}").start()
    client = host(model)
    assert [row["reserved"] for row in client("list")] == [False]
    model.use_llm("codex")
    with pytest.raises(wb.Refused, match="codex:default answers it"):
        client("prepare", lane="sort")
    model.use_llm("host")
    model["in"].put({})
    assert lane.diagnose().reason == "no_host"
    failed = client("prepare", lane="sort")
    assert failed["status"] == "parked" and "text" in failed["error"]
