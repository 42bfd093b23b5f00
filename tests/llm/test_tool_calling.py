"""Agents through each provider's own tool calling."""

import json
import re
from itertools import pairwise

import pytest

from tests.agents.scripts import data, deploy, failure, run
from tests.llm.servers import Fail, Say

NAMES = {"anthropic": "claude-haiku-5-5", "openai": "gpt-4o", "ollama": "small"}
DONE = Say("", calls=[("DONE", {"summary": "done"})])
WRITE_AND_MISS = Say(
    "Two things.",
    calls=[
        ("CREATE_TOKEN", {"placePath": "notes", "tokenData": {"n": 1}}),
        ("QUERY_TOKENS", {"placePath": "nowhere"}),
    ],
)


@pytest.fixture
def connect(model, serve):
    def connect(provider, *turns, tier=None):
        server = serve(provider, lambda call: turns[min(call.turn, len(turns) - 1)])
        model.use_llm(f"{provider}:{NAMES[provider]}", tier, server.url)
        return server

    return connect


def test_parallel_calls_are_made_and_answered_together(model, connect, provider):
    server = connect(provider, WRITE_AND_MISS, DONE)
    run(model)
    assert data(model, "notes") == [{"n": 1}] and data(model, "out")[0]["summary"] == "done"
    first, second = (call.body for call in server.calls)
    assert first["tools"] == second["tools"]
    assert "CREATE_TOKEN" in [tool.get("function", tool)["name"] for tool in first["tools"]]
    assert model.fires().iloc[0].input_tokens == model["worker"].transcript().input_tokens.sum()
    if provider == "anthropic":
        _, asked, answered = (message["content"] for message in second["messages"])
        assert asked[0] == {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
        assert [block["id"] for block in asked[2:]] == [block["tool_use_id"] for block in answered]
        assert [block.get("is_error") for block in answered] == [None, True]
        assert "cache_control" in answered[-1] and "cache_control" in second["system"][0]
        return
    _, _, asked, *answered = second["messages"]
    assert [message["role"] for message in answered] == ["tool", "tool"]
    if provider == "openai":
        calls = asked["tool_calls"]
        assert [call["id"] for call in calls] == [message["tool_call_id"] for message in answered]
        assert json.loads(calls[1]["function"]["arguments"]) == {"placePath": "nowhere"}
        assert asked["reasoning_content"] and calls[0]["extra_content"]["google"]
    else:
        assert [message["tool_name"] for message in answered] == ["CREATE_TOKEN", "QUERY_TOKENS"]
        assert asked["thinking"] == "Let me see."


def test_arguments_that_are_not_json_go_back_for_repair(model, connect):
    server = connect("openai", Say("", calls=[("CREATE_TOKEN", '{"placePath": ')]), DONE)
    run(model)
    *_, asked, answered = server.calls[1].body["messages"]
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "one JSON object" in answered["content"] and len(data(model, "out")) == 1


def test_the_calls_of_a_reply_that_is_cut_off_are_not_made(model, connect, provider):
    connect(provider, Say("", "cut_off", calls=WRITE_AND_MISS.calls))
    run(model)
    assert failure(model)["cause"] == "cut_off" and data(model, "notes") == []
    assert model.fires().iloc[0].output_tokens == 20


def test_a_signed_thought_is_sent_back_only_after_what_it_followed(model, connect):
    for n in range(8):
        model.add_place(f"page {n}").put({"text": "x" * 1500})
    reads = [Say("", calls=[("QUERY_TOKENS", {"placePath": f"page {n}"})]) for n in range(8)]
    server = connect("anthropic", *reads, DONE)
    run(model, max_history_chars=4000)

    def blocks(call):
        return [
            {name: value for name, value in block.items() if name != "cache_control"}
            for message in call.body["messages"][1:]
            for block in message["content"]
        ]

    edits = 0
    for before, after in pairwise(map(blocks, server.calls)):
        if after[: len(before)] == before:
            assert after[len(before)]["type"] == "thinking"
        else:
            edits += 1
            assert "thinking" not in [block["type"] for block in after]
    assert edits == 2


def test_an_escalation_carries_calls_but_not_thoughts_to_another_provider(model, connect):
    connect("openai", Say("", calls=[("THINK", {"thought": "Hard."})]), tier="low")
    strong = connect("anthropic", DONE, tier="high")
    run(model, tools_model="low", thinking_model="high")
    _, [asked], [answered] = (message["content"] for message in strong.calls[0].body["messages"])
    assert re.fullmatch(r"[\w-]+", asked["id"]) and answered["tool_use_id"] == asked["id"]


def test_after_a_rate_limit_it_goes_on_from_its_last_step(model, connect):
    server = connect("openai")
    replies = [WRITE_AND_MISS, Fail("rate_limit", {"retry-after": "0"}), DONE]
    server.answer = lambda call: replies.pop(0)
    assert deploy(model).fire().status == "succeeded"
    assert server.calls[1].body == server.calls[2].body and data(model, "notes") == [{"n": 1}]
    fire, used = model.fires().iloc[0], model.usage().iloc[0]
    assert (fire.attempts, fire.calls, used.calls) == (1, 2, 2) and fire.cost_usd == used.cost_usd
