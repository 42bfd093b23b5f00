"""What each SDK sends, and what becomes of each reply."""

import asyncio

import pytest

from tests.llm.lanes import answers, failure, run, use
from tests.llm.servers import Raw, Say

CLOSED = {
    "type": "object",
    "properties": {"category": {"type": "string"}},
    "required": ["category"],
    "additionalProperties": False,
}
OPEN = {"type": "object", "properties": {"fields": {"type": "object"}}}


def native_schema(call):
    match call.body:
        case {"output_config": {"format": {"schema": schema}}} | {"format": schema}:
            return schema
        case {"response_format": {"json_schema": {"schema": schema}}}:
            return schema
    return None


def unsupported(message):
    return Raw(400, {"error": {"message": message, "type": "invalid_request_error"}})


def test_a_lane_is_answered_through_each_sdk(model, serve, provider):
    server = serve(provider, lambda call: '```json\n{"greeting": "grüß 🙂"}\n```')
    llm = use(model, server)
    run(model, "héllo", system="Be brief.", maxTokens=77, temperature=0)
    (call,) = server.calls
    assert (call.prompt, call.system) == ("héllo", "Be brief.")
    assert f"{provider}:{call.body['model']}" == llm
    options = call.body.get("options", call.body)
    assert options.get("max_tokens", options.get("num_predict")) == 77
    assert options.get("temperature") == (None if provider == "anthropic" else 0)
    assert answers(model) == [{"greeting": "grüß 🙂"}]
    fire = model.fires().iloc[0]
    assert (fire.input_tokens, fire.output_tokens) == (100, 20)


def test_a_schema_is_passed_on_and_still_checked_here(model, serve, provider):
    server = serve(provider, lambda call: {"category": 7})
    use(model, server)
    run(model, schema=CLOSED)
    first, repair = server.calls
    assert native_schema(first) == CLOSED
    assert '"required":["category"]' in first.system
    assert [m["role"] for m in repair.body["messages"]][-3:] == ["user", "assistant", "user"]
    assert failure(model)["cause"] == "schema"
    assert model.fires().output_tokens.sum() == 40


def test_anthropic_is_not_given_a_schema_that_it_would_narrow(model, serve):
    server = serve("anthropic", lambda call: {"fields": {"a": 1}})
    use(model, server)
    run(model, schema=OPEN)
    assert native_schema(server.calls[0]) is None
    assert answers(model) == [{"fields": {"a": 1}}]


@pytest.mark.parametrize(("schema", "strict"), [(CLOSED, True), (OPEN, False)])
def test_openai_is_asked_to_be_strict_where_it_can_be(model, serve, schema, strict):
    server = serve("openai", lambda call: {"category": "a"})
    use(model, server)
    run(model, schema=schema)
    assert server.calls[0].body["response_format"]["json_schema"]["strict"] is strict


def test_an_llm_that_cannot_enforce_a_schema_is_only_told_of_it(model, serve, provider):
    refusal = unsupported("This model does not support a JSON schema.")
    if provider == "ollama":
        refusal = Raw(500, {"error": "invalid JSON schema in format"})
    server = serve(provider, lambda call: refusal if native_schema(call) else {"category": "a"})
    use(model, server)
    run(model, "one", "two", schema=CLOSED)
    assert answers(model) == [{"category": "a"}] * 2
    assert server.prompts == ["one", "one", "two"]


def test_options_that_a_reasoning_llm_refuses_are_learned_once(model, serve):
    def reasoning_llm(call):
        if "max_tokens" in call.body:
            return unsupported(
                "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            )
        if "temperature" in call.body:
            return unsupported("'temperature' does not support 0 with this model.")
        return {"limit": call.body["max_completion_tokens"]}

    server = serve("openai", reasoning_llm)
    use(model, server)
    run(model, "one", "two", temperature=0, maxTokens=77)
    assert answers(model) == [{"limit": 77}] * 2
    assert server.prompts.count("two") == 1


def test_a_cut_off_reply_is_a_failure_and_is_paid_for(model, serve, provider):
    server = serve(provider, lambda call: Say('{"whole": "by chance"}', ending="cut_off"))
    use(model, server)
    run(model, maxTokens=20)
    assert failure(model)["cause"] == "cut_off"
    assert 'Raise "maxTokens"' in str(failure(model))
    assert len(server.calls) == 1
    assert model.fires().output_tokens.sum() == 20


def test_ollama_may_not_drop_what_does_not_fit_its_context(model, serve):
    server = serve("ollama", lambda call: Say("Once upon", ending="cut_off"))
    use(model, server)
    run(model, maxTokens=500)
    assert server.calls[0].body["truncate"] is server.calls[0].body["shift"] is False
    assert "ran out of context" in str(failure(model))


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_a_refusal_is_a_final_failure(model, serve, name):
    server = serve(name, lambda call: Say("I cannot help with that.", ending="refusal"))
    use(model, server)
    run(model)
    assert failure(model)["cause"] == "refusal"
    assert len(server.calls) == 1


def test_tokens_are_estimated_where_a_server_counts_none(model, serve):
    bare = {"choices": [{"message": {"content": [{"type": "text", "text": "x" * 40}]}}]}
    use(model, serve("openai", lambda call: Raw(200, bare)))
    run(model, "y" * 400)
    fire = model.fires().iloc[0]
    assert (fire.input_tokens, fire.output_tokens) == (100, 10)


def test_hundreds_of_calls_are_in_flight_at_once(model, serve, provider):
    everyone = asyncio.Barrier(200)

    async def together(call):
        await everyone.wait()
        return {"n": int(call.prompt)}

    use(model, serve(provider, together))
    run(model, *map(str, range(200)), maxTokens=50, lane={"mode": "FOREACH", "concurrency": 200})
    assert sorted(answer["n"] for answer in answers(model)) == list(range(200))
