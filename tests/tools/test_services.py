import threading

import pytest

import workbench as wb


def test_a_lane_posts_its_token_and_keeps_its_fields(model, server):
    server.respond = lambda request: (200, {"double": request.json["n"] * 2})
    model.add_tool("double", http=server.url)
    model.lane("x", reads="in", tool="double", writes="out").start()
    model["in"].put([{"n": 1}, {"n": 2}])
    model.settle(20)
    assert sorted(tuple(t.data.values()) for t in model["out"].query()) == [(1, 2), (2, 4)]
    assert {request.method for request in server.requests} == {"POST"}


def test_templates_read_the_input_and_escape_it(model, server):
    tool = model.add_tool("find", http=server.url + "/items/${input.data.name}")
    assert tool.call({"name": "a/b ${x}"}) == {"ok": True}
    request = server.only_request
    assert (request.method, request.path) == ("GET", "/items/a%2Fb%20%24%7Bx%7D")


def test_a_call_waits_for_no_credential_and_leaks_none(model, server, tmp_path):
    server.respond = lambda request: (200, {"echo": request.headers["authorization"]})
    auth = {"type": "bearer", "credentialKey": "KEY"}
    tool = model.add_tool("echo", http=server.url, auth=auth)
    with pytest.raises(wb.Refused, match="KEY"):
        tool.call()

    tool.set_credentials(KEY="planted-secret")
    assert "redacted" in tool.call()["echo"]
    assert server.only_request.headers["authorization"] == "Bearer planted-secret"
    assert not any(
        b"planted-secret" in file.read_bytes()
        for file in tmp_path.glob("model.db*")
        if file.is_file()
    )

    tool.remove()
    assert model.lanes().empty and model.places().empty
    with pytest.raises(wb.Refused, match="KEY"):
        model.add_tool("echo", http=server.url, auth=auth).call()


def test_a_host_from_the_input_must_be_allowed(model, server):
    with pytest.raises(wb.WorkbenchError, match="allowHosts"):
        model.add_tool("get", http="${input.data.url}").call({"url": server.url})
    assert not server.requests
    allowed = model.add_tool("get", http="${input.data.url}", allow_hosts=["127.0.0.1"])
    assert allowed.call({"url": server.url}) == {"ok": True}


def test_a_failure_has_its_code_and_a_post_is_sent_once(model, server):
    server.replies((500, "broken"))
    with pytest.raises(wb.WorkbenchError, match="500") as failed:
        model.add_tool("t", http=server.url).call({})
    assert failed.value.facts["cause"] == "http_status"
    assert len(server.requests) == 1
    assert model["tool:t:calls"].count() == 0


def test_a_call_that_meets_an_outage_never_runs_later(model, server):
    server.replies((429, "slow down"))
    with pytest.raises(wb.Refused, match="429"):
        model.add_tool("t", http=server.url).call({})
    assert model["tool:t:calls"].count() == 0


def test_input_that_breaks_the_schema_is_not_sent(model, server):
    tool = model.add_tool("t", http=server.url, input_schema={"required": ["name"]})
    with pytest.raises(wb.WorkbenchError, match="'name' is a required"):
        tool.call({"nmae": 1})
    assert not server.requests


def test_tokens_wait_for_their_tool_and_follow_its_versions(model, server):
    server.respond = lambda request: (200, {"path": request.path})
    newest = model.lane("newest", reads="a", tool="t", writes="from-newest").start()
    model.lane("pinned", reads="b", tool="t@1", writes="from-pinned").start()
    model["a"].put({})
    with pytest.warns(wb.WorkbenchWarning, match="no tool 't'"):
        model.settle(20)
    assert newest.diagnose().reason == "no_provider"

    model.add_tool("t", http=server.url + "/one", scope="global")
    model.settle(20)
    model.add_tool("t", http=server.url + "/two", scope="global")
    model["a"].put({})
    model["b"].put({})
    model.settle(20)
    assert [t.data["path"] for t in model["from-newest"].query()] == ["/one", "/two"]
    assert [t.data["path"] for t in model["from-pinned"].query()] == ["/one"]


def test_a_long_call_is_picked_up_by_its_caller_only(tmp_path, server):
    release = threading.Event()
    server.respond = lambda _: release.wait(20) and (200, {"late": True})
    with wb.open(tmp_path / "idle.db", run=False) as model:
        with pytest.raises(wb.Timeout) as waiting:
            model.add_tool("t", http=server.url).call({}, timeout=0)
        arguments = {"call_id": waiting.value.facts["call"]}
        release.set()
        other = model.acting_as(wb.Principal("other", ["read", "control"]))
        with pytest.raises(wb.NotFound):
            other.connection.call("tool.result", arguments)
        assert model.connection.call("tool.result", arguments)["result"] == {"late": True}


def test_putting_a_token_is_no_way_to_call_a_tool(model, server):
    tool = model.add_tool("t", http=server.url)
    tool.call({})
    model.start()
    model["tool:t:calls"].put({"input": {}, "args": []})
    model.settle(20)
    assert len(server.requests) == 1
    assert tool.call({}) == {"ok": True}
