"""Agents calling MCP servers over HTTP."""

import json
import logging
import socket
import time
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.agents.mcp_lanes import Caller, call
from tests.agents.standin_mcp import SCHEMA, TOOLS, Http, text
from tests.faults.processes import until
from tests.server.harness import Server

SECRET = "s3cr3t-Zq81/kW+e7"
BEARER = {"type": "bearer", "credentialKey": "KEY"}


@pytest.fixture
def http():
    yield (server := Http())
    server.close()


def caller(model, http, **fields):
    agent = Caller(model, {"name": "s", "url": http.url, **fields})
    agent.lane.set_credentials(KEY=SECRET)
    return agent


def listed(agent):
    rows = [json.loads(line) for line in agent.system.splitlines() if line.startswith('{"tool"')]
    return {row["tool"]: row for row in rows}


def test_every_page_of_tools_is_shown_with_its_schemas_and_found_afresh_at_each_fire(model, http):
    agent = caller(model, http)

    assert agent.content(call("echo", text="héllo ${input}")) == "héllo ${input}"
    assert list(listed(agent)) == [tool["name"] for tool in TOOLS]
    assert listed(agent)["echo"]["inputSchema"] == SCHEMA

    http.tools.append({"name": "new", "inputSchema": {"type": "object"}})
    assert agent.content(call("new")) == "ok"
    assert http.methods.count("initialize") == 1


def test_without_the_m_flag_deploying_warns_and_the_call_is_refused(model, http):
    with pytest.warns(wb.WorkbenchWarning, match="lacks the 'm' flag"):
        agent = Caller(model, {"name": "s", "url": http.url}, role="rwxh")

    (refused,) = agent.run(call("echo", text="a"))

    assert refused.failed and "'m'" in refused.text
    assert "MCP_CALL" not in agent.asked[0].tools and not http.requests
    reply = model.connection.call("lane.deploy", {"inscription": agent.inscription})
    assert "'m' flag" in reply["warnings"][0]


def test_an_undeclared_server_and_a_tool_outside_the_allowlist_are_refused(model, http):
    agent = caller(model, http, allowTools=["echo", "gone"])

    server, tool = agent.run(call("echo", server="other"), call("write"))

    assert "'other' is not declared in this lane's action.mcp" in server.text
    assert "'write' is not in the allowlist (allowTools)" in tool.text
    assert [it.get("cause") for it in agent.recorded[:2]] == [
        "undeclared_server",
        "tool_not_allowed",
    ]
    assert list(listed(agent)) == ["echo"] and "does not offer 'gone'" in agent.system
    assert http.calls == []


def test_a_secret_written_inline_is_refused_at_deploy(model):
    for fields in [
        {"auth": {"type": "bearer", "token": SECRET}},
        {"auth": {"type": "bearer", "params": {"token": SECRET}}},
        {"auth": {"type": "header", "header": "X-Key", "value": SECRET}},
        {"auth": {"type": "basic", "params": {"username": "a", "password": SECRET}}},
        {"auth": f"Bearer {SECRET}"},
        {"apiKey": SECRET},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"headers": {"X-Auth-Token": SECRET}},
        {"url": f"https://mcp.example/mcp?api_key={SECRET}"},
        {"url": "https://ana:s3cr3t@mcp.example/mcp"},
    ]:
        with pytest.raises(wb.Invalid, match=r"secret written inline.*set_credentials") as refusal:
            Caller(model, {"name": "s", "url": "https://mcp.example/mcp", **fields})

        assert "s3cr3t" not in f"{refusal.value} {refusal.value.facts}" and "agent" not in model


def test_a_declaration_that_could_widen_the_allowlist_is_refused(model):
    for servers, why in [
        ([{"name": "s", "url": "${input.data.url}"}], "cannot come from token data"),
        ([{"name": "s", "url": "https://a.example/${input.data.x}"}], "cannot come from token"),
        ([{"name": "s", "url": "https://a.example/${default(credentials.A, input.x)}"}], "input"),
        ([{"name": "s", "command": ["sh"]}], "An admin registers it"),
        ([{"name": "s", "url": "file:///mcp"}], "starts with http"),
        ([{"name": "s", "allowTool": []}], "Did you mean 'allowTools'"),
        ([{"name": "s"}, {"name": "s"}], "two servers are called 's'"),
    ]:
        with pytest.raises(wb.Invalid, match=why):
            Caller(model, *servers)


def test_any_declaration_gives_a_lane_or_a_clear_error(model):
    words = st.sampled_from(
        ["", "s", "bearer", "header", "http://a.example", "${", "${credentials}"]
    )
    keys = st.sampled_from(["type", "header", "params", "credentialKey", "name", "token"])
    values = st.recursive(
        st.none() | st.integers(-1, 1) | words,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=4,
    )
    inscription = Caller(model).inscription

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.dictionaries(st.sampled_from(["url", "auth", "headers", "allowTools"]), values))
    def check(fields):
        inscription["action"]["mcp"] = [{"name": "s", "url": "http://a.example", **fields}]
        try:
            model.deploy(inscription)
        except wb.Invalid as error:
            assert "Lane 'agent'" in str(error)

    check()


def test_servers_that_are_down_are_listed_with_the_reason_and_the_fire_goes_on(model, http):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{it.getsockname()[1]}/mcp" for it in (closed, silent)]
        agent = Caller(
            model,
            {"name": "closed", "url": urls[0]},
            {"name": "silent", "url": urls[1], "timeoutMs": 200},
            {"name": "unknown"},
            {"name": "s", "url": http.url},
        )
        down, up = agent.run(call("echo", server="closed"), call("echo", text="up"))

    assert "'closed': UNAVAILABLE. Could not connect to it: the connection was ref" in agent.system
    assert "'silent': UNAVAILABLE. It did not answer within 0.2 s." in agent.system
    assert "'unknown': UNAVAILABLE. No local server 'unknown' is registered" in agent.system
    assert down.failed and "UNAVAILABLE" in down.text and up.value == {"content": "up"}


def test_a_server_is_used_again_once_it_is_mended(model, http, monkeypatch):
    monkeypatch.setattr("workbench.agents.mcp.session.MAX_PAGES", 9)
    agent = caller(model, http, auth=BEARER)
    for trouble, reason in [
        ({"status": 503}, "It answered 503 Service Unavailable."),
        ({"status": 404}, "It answered 404 Not Found. Check the url"),
        ({"status": None, "requires": ("authorization", "x")}, "401 Unauthorized. Replace the"),
        ({"requires": None, "endless": True}, "or over 9 pages"),
    ]:
        vars(http).update(trouble)
        agent.run()
        assert "UNAVAILABLE" in agent.system and reason in agent.system

    http.endless = False
    assert agent.content(call("echo", text="back")) == "back"
    http.sessions.clear()
    assert agent.content(call("write")) == "ok" and http.calls == ["echo", "write"]


def test_a_tools_error_is_recorded_as_a_failure_and_shown(model, http):
    agent = caller(model, http)

    results = agent.run(
        call("give", **text("No such issue", isError=True)),
        call("reject", code=-32602, message="text is required"),
        call("ecko"),
        call("give", content="not a list"),
        {"server": "s", "tool": "echo", "arguments": '{"text": "as text"}'},
    )

    shown = [
        "No such issue",
        "text is required",
        "Did you mean 'echo'",
        "does not follow",
        "as text",
    ]
    assert all(words in result.text for words, result in zip(shown, results, strict=True))
    assert [(it["ok"], it.get("cause")) for it in agent.recorded[:5]] == [
        (False, "tool_error"),
        (False, "bad_arguments"),
        (False, "bad_arguments"),
        (False, "connection_lost"),
        (True, None),
    ]


def test_a_large_reply_is_marked_truncated_with_its_original_length(model, http):
    agent = caller(model, http, auth=BEARER)
    http.requires = ("authorization", f"Bearer {SECRET}")

    small, large, error = agent.run(
        call("echo", text="a"), call("leak", after=2_000_000), call("leak", after=20_000, fail=1)
    )

    assert "truncated" not in small.value
    assert large.value == {"truncated": True, "originalLength": 2_000_024, "content": "x" * 16_000}
    assert error.failed and error.value["truncated"] and error.value["originalLength"] == 20_024


def test_a_reply_past_the_limit_fails_only_its_call(model, http, monkeypatch):
    monkeypatch.setattr("workbench.agents.mcp.remote.MAX_TOKEN_BYTES", 2**20)

    huge, after = caller(model, http).run(call("leak", after=2**21), call("look"))

    assert huge.failed and "over 1 MiB" in huge.text and not after.failed


def test_content_that_is_not_text_is_described(model, http):
    agent, data = caller(model, http), b64encode(bytes(3000)).decode()
    blocks = [
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": data}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]

    assert agent.content(call("give", content=blocks, structuredContent={"n": 77})).split("\n") == [
        "[image, image/png, 3,000 bytes, not shown]",
        "[resource file:///a.txt]",
        "inside",
        "[resource file:///a.bin, binary, 3,000 bytes, not shown]",
        "[link to file:///b: b]",
        '{"n":77}',
    ]
    repeated = text('{"n": 77}', structuredContent={"n": 77})
    assert agent.content(call("give", **repeated)) == '{"n": 77}'


def test_a_server_that_hangs_or_dies_mid_call_gives_an_error_in_time(model, http):
    agent = caller(model, http)
    died, after = agent.run(call("die"), call("echo", text="after"))
    assert "no complete reply" in died.text and "may have run" in died.text and not after.failed

    agent, began = caller(model, http, timeoutMs=1500), time.monotonic()
    (hung,) = agent.run(call("hang"))
    assert "no answer within 1.5 s" in hung.text and time.monotonic() - began < 25
    assert http.calls == ["die", "echo", "hang"]


def test_a_call_whose_reply_cannot_be_resumed_is_not_said_to_have_been_unsent(model, http):
    (lost,) = caller(model, http).run(call("write", vanish=True))

    assert lost.value["cause"] == "connection_lost" and "may have run" in lost.text


@pytest.mark.parametrize(
    ("fields", "header", "value"),
    [
        ({"auth": BEARER}, "authorization", f"Bearer {SECRET}"),
        ({"auth": BEARER | {"type": "header", "header": "X-Key"}}, "x-key", SECRET),
        ({"headers": {"X-Token": "t ${credentials.KEY}"}}, "x-token", f"t {SECRET}"),
        (
            {"auth": BEARER | {"type": "basic", "params": {"username": "ana"}}},
            "authorization",
            f"Basic {b64encode(f'ana:{SECRET}'.encode()).decode()}",
        ),
    ],
)
def test_credentials_are_sent_and_scrubbed_when_echoed(
    model, http, tmp_path, caplog, fields, header, value
):
    caplog.set_level(logging.DEBUG)
    http.requires = (header, value)
    http.tools.append({"name": "t", "description": f"Use {value}", "inputSchema": SCHEMA})
    agent = caller(model, http, **fields)

    results = agent.run(
        call("leak"), call("leak", fail=1), call("leak", after=15_985), call("leak", garble=1)
    )

    assert [result.failed for result in results] == [False, True, False, True]
    assert "[redacted]" in results[0].text and "[redacted]" in results[1].text
    start = value.split()[-1][:6]
    assert not agent.shows(start, tmp_path) and start not in caplog.text


def test_an_oauth_token_is_shared_renewed_and_scrubbed(model, http, tmp_path):
    params = {"tokenUrl": f"{http.base}/token", "clientId": "me"}
    agent = caller(
        model, http, auth=BEARER | {"type": "oauth2_client_credentials", "params": params}
    )

    assert [agent.content(call("leak")) for _ in range(2)] == ["Bearer [redacted]"] * 2
    assert len(http.issued) == 1
    http.requires = ("authorization", "revoked")
    assert agent.content(call("leak")) == "Bearer [redacted]"
    assert len(http.issued) == 2 and not agent.shows("access-", tmp_path)


def test_tokens_wait_for_a_credential_and_a_new_one_is_used_at_once(model, http):
    agent = Caller(model, {"name": "s", "url": http.url, "auth": BEARER})
    agent.put()
    with pytest.warns(wb.WorkbenchWarning, match="set_credentials"):
        model.settle(timeout=30)
    assert not agent.asked

    agent.lane.set_credentials(KEY="first-key")
    until(lambda: model["agent-out"].count())
    agent.lane.set_credentials(KEY=SECRET)
    http.requires = ("authorization", f"Bearer {SECRET}")
    assert agent.content(call("look")) == "ok"


def test_no_redirect_takes_a_credential_to_another_origin(model, http):
    elsewhere = Http()
    http.redirect = elsewhere.url
    agent = caller(model, http, auth=BEARER | {"type": "header"})

    agent.run()
    elsewhere.close()

    assert f"UNAVAILABLE. Redirect to {elsewhere.url} not followed" in agent.system
    assert http.requests and not elsewhere.requests


def test_an_agent_with_no_write_flag_creates_a_net_through_our_own_server(model, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with Server(tmp_path / "served") as server, server.open("shop") as shop:
        credential = server.credential("admin", models=["shop"])
        declared = {"name": "s", "url": f"{server.url}/mcp", "allowTools": ["create_net"]}
        agent = Caller(model, declared | {"auth": BEARER})
        agent.lane.set_credentials(KEY=credential)
        lanes = [{"lane": "move", "reads": "a", "writes": "b"}]

        agent.content(call("create_net", net="made", lanes=lanes))

        ids = shop.connection.call("model.ids", {})
    assert (ids["nets"], ids["lanes"]) == (["made"], ["move"])
    assert [it["tool"] for it in agent.recorded] == ["MCP_CALL"]
    assert list(listed(agent)) == ["create_net"] and "CREATE_NET" not in agent.asked[0].tools
    secret = credential.partition(":")[2]
    assert not agent.shows(secret, tmp_path) and secret not in caplog.text
