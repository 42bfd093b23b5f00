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
