import pytest
from mcp import MCPError

from tests.mcp_server.agent import over_http
from workbench.operations import OPERATIONS
from workbench.server.mcp.catalog import tools

RIGHTS = {
    "admin": {"read", "write", "act", "control", "design", "work", "admin", None},
    "writer": {"read", "write", "act", None},
    "reader": {"read"},
    "executor": set(),
}
_NAMED = {"place": "in", "lane": "copy", "arcql": "FROM $", "schedule": "1h", "topic": "building"}
_BLANK = {"string": "x", "integer": 1, "number": 1, "array": [], "object": {}, "boolean": False}


def sample(tool):
    schema = tool.input_schema
    return {
        name: _NAMED.get(name, _BLANK.get(schema["properties"][name].get("type"), {}))
        for name in schema["required"]
    }


def right_of(name):
    return "read" if name in ("guide", "read_more") else tools(full=True)[name].operation.right


@pytest.fixture
def notebook(server):
    with server.open("walk") as opened:
        opened.resume()
        opened.lane("copy", reads="in", writes="out", force=True).stop()
        opened["in"].put({"n": 1})
        yield opened


@pytest.mark.parametrize(
    ("role", "query"), [*((role, "") for role in RIGHTS), ("admin", "&read_only=true")]
)
def test_each_credential_lists_and_calls_exactly_its_own_tools(
    server, agent, notebook, role, query
):
    every, held = agent.tools(), RIGHTS["reader" if query else role]
    with over_http(server.url, server.credential(role, ["walk"]), f"catalog=full{query}") as caller:
        allowed = {name for name in every if right_of(name) in held}
        assert caller.tools().keys() == allowed
        before = notebook.connection.follow()["cursor"]
        for name in every.keys() - allowed:
            refusal = caller.attempt(name, **sample(every[name])).structured_content
            assert (refusal["error"], "right" in refusal) == ("Refused", True), name
        looking = {name for name in allowed if every[name].annotations.read_only_hint}
        for name in [*sorted(looking), None, *sorted(allowed - looking)]:
            if name is None:
                assert notebook.connection.follow()["cursor"] == before
                continue
            result = caller.attempt(name, **sample(every[name]))
            if result.is_error:
                failure = result.structured_content
                assert failure["error"] != "InternalError" and "right" not in failure, failure


@pytest.mark.parametrize("kind", ["none", "wrong", "revoked"])
def test_without_a_live_credential_nothing_answers(server, agent, kind):
    credential = None if kind == "none" else server.credential("admin")
    if kind == "revoked":
        server.revoke(credential)
    with server.http(credential=credential + "x" if kind == "wrong" else credential) as http:
        calls = [
            ("tools/call", {"name": n, "arguments": sample(t)}) for n, t in agent.tools().items()
        ]
        for method, params in [*calls, ("tools/list", {}), ("resources/list", {})]:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            assert http.post("/mcp?catalog=full", json=message).status_code == 401


def test_revoking_a_credential_ends_an_open_connection(server):
    credential = server.credential("reader", ["shared"])
    with over_http(server.url, credential, mode="legacy") as caller:
        caller("overview")
        server.revoke(credential)
        with pytest.raises(MCPError):
            caller("overview")


def test_a_client_with_several_models_chooses_among_its_own(server):
    credential = server.credential("reader", ["walk", "shared"])
    with over_http(server.url, credential) as caller:
        choice = caller.tools()["overview"].input_schema["properties"]["model"]
        assert choice["enum"] == ["walk", "shared"]
        assert "'shared', 'walk'" in caller.error("overview")
        assert caller("overview", model="shared")["name"] == "shared"
        assert "There is no model 'tools'" in caller.error("overview", model="tools")
    with over_http(server.url, credential, "model=walk") as caller:
        assert caller("overview")["name"] == "walk"
        assert "There is no model 'shared'" in caller.error("overview", model="shared")


@pytest.mark.parametrize(
    ("query", "hint"), [("readonly=true", "'read_only'"), ("model=tools", "no model 'tools'")]
)
def test_a_mistake_in_the_url_gives_no_tools(server, query, hint):
    with over_http(server.url, server.credential("admin", ["walk"]), query) as caller:
        for use in (caller.tools, lambda: caller("add_place", place="typo")):
            with pytest.raises(MCPError, match=hint):
                use()


def test_a_client_limited_to_places_learns_nothing_of_the_others(server):
    with server.open("shared") as notebook:
        notebook.lane("publish", reads="vault-room", map={"ok": True}, writes="lobby").start()
        notebook["vault-room"].put({"_correlationId": "case-1", "text": "classified"})
        notebook.settle()
    with over_http(server.url, server.credential("reader", ["shared"], ["lobby"])) as caller:
        [token] = caller("query_tokens", place="lobby")["tokens"]
        seen = [
            *(caller(name) for name in ("overview", "readiness", "event_trail", "usage", "settle")),
            caller("event_trail", place="lobby"),
            caller("event_trail", correlation_id="case-1"),
            caller("lineage", token=token["id"]),
        ]
        assert "vault-room" not in str(seen) and "classified" not in str(seen)
        assert "may not read" in caller.error("event_trail", place="vault-room")


def test_every_operation_is_a_tool_but_those_for_the_owner_and_for_executors(agent):
    offered = {
        tools(full=True)[name].runs for name in agent.tools().keys() - {"guide", "read_more"}
    }
    for_executors = {name for name, step in OPERATIONS.items() if step.right == "execute"}

    assert OPERATIONS.keys() - offered - for_executors == {
        *("proposal.approve", "proposal.reject", "place.hold_decisions", "question.answer"),
        "history.backup",
        "history.fork",
        "place.load",
        "tool.register_global",
        "tool.remove_global",
        "webhook.secret",
    }
    assert not offered & for_executors
