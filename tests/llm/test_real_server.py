"""All three SDKs against a real Ollama server. docs/llms.md says how to run these."""

import os
from urllib.parse import urlsplit

import pytest

from tests.llm.lanes import answers, blocked, failure, run, start

URL, _, LLM = os.environ.get("WORKBENCH_TEST_OLLAMA", "").partition(" ")
QUESTION = "What is the capital of France?"


@pytest.fixture
def connect(model, open_ports):
    open_ports.add(urlsplit(URL).port)

    def connect(provider, name=LLM):
        model.use_llm(f"{provider}:{name}", base_url=URL + "/v1" * (provider == "openai"))

    return connect


def test_a_real_llm_answers(model, connect, provider):
    connect(provider)
    run(model, QUESTION, maxTokens=500)
    assert "Paris" in answers(model)[0]["value"]
    fire = model.fires().iloc[0]
    assert fire.input_tokens > 0 and fire.output_tokens > 0 and fire.cost_usd == 0


# Ollama ignores a schema that comes through Anthropic's API.
@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_real_llm_keeps_to_a_schema(model, connect, provider):
    connect(provider)
    city = {"enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    run(model, QUESTION, schema=schema, repairs=0)
    assert answers(model)[0]["city"] in city["enum"]


def test_a_real_reply_that_is_cut_off_fails(model, connect, provider):
    connect(provider)
    run(model, QUESTION, maxTokens=1)
    assert failure(model)["cause"] == "cut_off"


def test_an_llm_that_the_server_lacks_is_an_outage(model, connect, provider):
    connect(provider, "no-such-llm")
    assert "does not serve" in blocked(start(model))


def test_a_prompt_beyond_the_context_is_refused_and_not_truncated(model, connect):
    connect("ollama")
    run(model, "word " * 300_000)
    assert failure(model)["cause"] == "too_long"


def test_a_real_llm_calls_a_tool_and_reads_its_result(model, connect, provider):
    connect(provider)
    model.add_place("notes").put([{"n": n} for n in range(3)])
    model.add_place("in").put({"place": "notes"})
    task = "Count the tokens in the place ${input.data.place}."
    options = {"allowed_tools": ["COUNT_TOKENS"], "max_tokens": 200, "temperature": 0}
    lane = model.lane("agent", reads="in", agent=task, writes="done", **options)
    assert lane.fire().status == "succeeded"
    call = lane.transcript().query("kind == 'tool'").iloc[0]
    assert (call.tool, call.arguments, call.ok) == ("COUNT_TOKENS", {"placePath": "notes"}, True)
    assert "3" in str(answers(model)[0])
