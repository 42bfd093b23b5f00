import json
import re
import time
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator
from mcp import MCPError

from tests.llm.servers import LlmServer
from tests.mcp_server.agent import over_http
from workbench.server.mcp.guides import guides

PATTERNS = [topic for topic, guide in guides().items() if "/patterns/" in guide.uri]


@pytest.fixture(scope="module")
def curated(server):
    """The default tools, on a model whose LLM is a stand-in."""
    with (
        LlmServer("openai", lambda call: '{"category": "billing", "confidence": 0.9}') as llm,
        server.open("patterns") as notebook,
        over_http(server.url, server.credential("admin", ["patterns"])) as connected,
    ):
        notebook.use_llm("openai:stand-in", base_url=llm.url)
        yield connected


def test_every_schema_is_plain_and_every_curated_argument_is_described(agent, curated):
    for name, tool in agent.tools().items():
        Draft202012Validator.check_schema(tool.input_schema)
        assert re.fullmatch(r"[a-z_]{1,48}", name) and tool.description
        assert not re.search(r'"(\$ref|prefixItems|origin)"', json.dumps(tool.input_schema)), name
    for name, tool in curated.tools().items():
        for argument, schema in tool.input_schema["properties"].items():
            assert schema.get("description"), (name, argument)
    hints = {name: tool.annotations for name, tool in curated.tools().items()}
    assert hints["delete_tokens"].destructive_hint and not hints["put_tokens"].destructive_hint


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("query_token", {}, "Did you mean 'query_tokens'?"),
        ("place.put", {}, "Did you mean 'put_tokens'?"),
        ("model_use_llm", {}, "catalog=full"),
        ("query_tokens", {}, "needs 'place'. It takes place (string, required)"),
        ("query_tokens", {"plase": "a"}, "Did you mean 'place'?"),
        ("put_tokens", {"place": "a", "items": "{}"}, "items (array, required)"),
        ("deploy_lane", {"inscription": {}, "origin": "x"}, "takes no 'origin'"),
        ("add_lane", {"lane": "x", "reads": "a", "map": {"n": "${inpt.data.n}"}}, "'input'"),
        ("add_lane", {"lane": "x", "reads": "a", "options": {"fanout": 1}}, "'fan_out'"),
        ("add_lane", {"lane": "x", "schedule": "daily"}, "five fields"),
        ("event_trail", {"types": ["fire.fail"]}, "Did you mean 'fire.failed'?"),
        ("settle", {"seconds": "inf"}, "at most 25"),
        ("guide", {"topic": "bilding"}, "Did you mean 'building'?"),
        ("read_more", {"cursor": "7"}, "Copy the cursor"),
    ],
)
def test_an_error_says_how_to_fix_the_call(curated, tool, arguments, advice):
    assert advice in curated.error(tool, **arguments)


def test_null_stands_for_an_argument_left_out(agent):
    agent("add_place", place="nulls", label=None)
    assert agent("query_tokens", place="nulls", meta=None, cursor=None)["tokens"] == []


def test_a_blank_query_deletes_nothing(agent):
    agent("add_place", place="precious")
    agent("put_tokens", place="precious", items=[{}])

    assert "Say which tokens" in agent.error("delete_tokens", place="precious", arcql=" ")
    assert agent("count_tokens", place="precious") == {"count": 1}


def test_an_object_or_a_list_sent_as_json_text_is_understood(agent):
    quoted = {"reads": "2024", "map": '{"n": "${input.data.n}"}', "writes": '["left", "right"]'}

    assert agent("add_lane", lane="quoted", **quoted)["new_places"] == ["2024", "left", "right"]
    agent("put_tokens", place="2024", items='[{"n": 1}]')
    assert agent("dry_run", lane="quoted")["outputs"][0]["data"] == {"n": 1}


@pytest.mark.parametrize("topic", PATTERNS)
def test_each_starter_pattern_runs_as_it_says(curated, topic):
    [resource] = curated.ask(curated.client.read_resource, f"workbench://patterns/{topic}").contents
    pattern = json.loads(resource.text)
    schema = curated.tools()["create_net"].input_schema
    Draft202012Validator(schema).validate(pattern["create_net"])

    curated("create_net", **pattern["create_net"])
    for put in pattern["put_tokens"]:
        curated("put_tokens", **put)

    deadline, counts = time.monotonic() + 60, {}
    while not counts.items() >= pattern["expected_counts"].items():
        assert curated("settle")["settled"] and time.monotonic() < deadline, counts
        counts = {p["id"]: p["count"] for p in curated("overview", net=topic)["places"]}
        time.sleep(0.02)


def test_the_docs_are_resources_and_their_examples_deploy(agent):
    listed = agent.ask(agent.client.list_resources).resources
    assert {resource.name for resource in listed} >= {"building", "expressions", *PATTERNS}
    for topic, tool, wrap in [
        ("building", "add_lane", lambda example: example),
        ("inscriptions", "deploy_lane", lambda example: {"inscription": example}),
    ]:
        text = agent.attempt("guide", topic=topic).content[0].text
        example = json.loads(re.search(r"```json(.*?)```", text, re.DOTALL)[1])
        assert agent(tool, **wrap(example))["outcome"] == "created"
    with pytest.raises(MCPError, match="Did you mean 'workbench://docs/building'"):
        agent.ask(agent.client.read_resource, "workbench://docs/buildin")


def test_an_agent_may_undo_its_own_deploy_but_not_anothers(agent, server):
    def version(n):
        return {"id": "contested", "kind": "map", "action": {"template": {"n": n}}}

    outcomes = [agent("deploy_lane", inscription=version(n))["outcome"] for n in (1, 2, 1)]
    assert outcomes == ["created", "changed", "changed"]
    with over_http(server.url, server.credential("admin", ["tools"]), "catalog=full") as other:
        assert "force" in other("deploy_lane", inscription=version(2))["note"]
        posing = {"inscription": version(2), "origin": "client:agent"}
        assert other("batch", calls=[["lane.deploy", posing]])["rows"][0]["outcome"] == "superseded"
    assert [v["version"] for v in agent("lane_versions", lane="contested")["versions"]] == [3, 2, 1]


def test_times_are_text_but_the_users_numbers_stay_numbers(agent):
    agent("add_lane", lane="nightly", watches="stamps", start=True)
    [token] = agent("put_tokens", place="stamps", items=[{"at": 1.7e9, "big": 2**70}])["ids"]
    tick = agent("set_schedule", lane="nightly", schedule="0 2 * * *", timezone="Asia/Tokyo")

    assert datetime.fromisoformat(tick["next_tick"]).astimezone(UTC).hour == 17
    assert agent("history_schedules")["rows"][0]["next"] == tick["next_tick"]
    [made] = agent("lineage", token=token)["versions"]
    assert made["data"] == {"at": 1.7e9, "big": 2**70}
    assert agent("history_events", place="stamps")["events"][-1]["at"][:23] == made["at"][:23]


def test_a_secret_that_goes_in_never_comes_out(agent, server):
    secret, auth = "planted-4f1e9c2ab7", {"Authorization": "Bearer ${credentials.KEY}"}
    request = {"url": f"{server.url}/health", "headers": auth}
    agent("add_lane", lane="signed", reads="calls", http=request, writes="answers")
    agent("put_tokens", place="calls", items=[{}])
    replies = [
        agent("lane_set_credentials", lane="signed", secrets={"KEY": secret}),
        agent.error("lane_set_credentials", lane="signed", secrets=secret),
        agent.error("lane_set_credentials", lane="signed", secrets={"KEY": [secret]}),
        agent("webhook_add", hook="signed", place="answers", secret=secret),
        agent("webhook_list"),
        *(agent(name, lane="signed") for name in ("dry_run", "fire_once", "event_trail")),
    ]
    assert secret not in str(replies) + server.log


def test_pages_and_cuts_together_give_every_token_once(agent):
    items = [{"n": n, "text": "é" * (60_000 if n == 7 else 300)} for n in range(150)]
    agent("add_place", place="bulky")
    agent("put_tokens", place="bulky", items=items)

    def rest_of(mark):
        return agent("read_more", cursor=re.search(r"read_more cursor=(\S+)]$", mark)[1])

    found, cursor = [], None
    while not found or cursor:
        page = agent("query_tokens", place="bulky", limit=100, cursor=cursor)
        rows = page["tokens"]
        while isinstance(rows[-1], str):
            assert "next" not in page and len(json.dumps(page, ensure_ascii=False)) < 25_000
            found, page = found + rows[:-1], rest_of(rows[-1])
            rows = page["items"]
        found, cursor = found + rows, page["next"]

    assert [token["data"]["n"] for token in found] == list(range(150))
    assert "of 60,000 characters" in found[7]["data"]["text"]
    assert rest_of(found[7]["data"]["text"])["text"].startswith("éé")


def test_one_client_cannot_read_the_rest_of_anothers_reply(agent, curated):
    agent("add_place", place="many")
    mark = agent("put_tokens", place="many", items=[{}] * 6000)["ids"][-1]
    cursor = re.search(r"of 6,000 items; read_more cursor=(\S+)]", mark)[1]

    assert "no cut-off reply" in curated.error("read_more", cursor=cursor)
    assert agent("read_more", cursor=cursor)["items"]
