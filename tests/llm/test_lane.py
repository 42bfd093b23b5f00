"""The llm lane, answered by a MockLLM."""

import asyncio
import subprocess
import sys
import threading

import pytest

import workbench as wb
from tests.llm.lanes import answers, deploy, failure, run

SCHEMA = {
    "type": "object",
    "properties": {"category": {"$ref": "#/$defs/category"}},
    "required": ["category"],
    "$defs": {"category": {"enum": ["billing", "other"]}},
}


def script(model, *replies):
    """Answer each turn with the next reply, then keep to the last. Gives the requests made."""
    requests = []

    def scripted(request):
        requests.append(request)
        return replies[min(request.turn, len(replies) - 1)]

    model.use_llm(wb.MockLLM(scripted))
    return requests


def test_the_llm_gets_the_filled_in_prompt_and_token_data_stays_data(model):
    requests = script(model, {"ok": True})
    run(model, "${input.data.text}", prompt="Sort: ${input.data.text}", system="Be brief.")
    (request,) = requests
    assert (request.prompt, request.system) == ("Sort: ${input.data.text}", "Be brief.")
    assert (request.tools, request.turn) == ([], 0)
    assert answers(model) == [{"ok": True}]


@pytest.mark.parametrize("nl", ["${input.data.text}", "@input.data.text"])
def test_nl_is_another_name_for_the_prompt(model, nl):
    requests = script(model, "fine")
    run(model, "hello", prompt=None, nl=nl)
    assert requests[0].prompt == "hello"


def test_a_plain_reply_becomes_a_value_field(model):
    script(model, "<think>Hmm.</think>\nGood morning.")
    run(model)
    assert answers(model) == [{"value": "Good morning."}]


def test_a_mock_is_labelled_and_free_and_its_tokens_are_estimated(model):
    script(model, "x" * 40)
    run(model, "y" * 400, rule={"from": "@response.meta"})
    assert answers(model)[0]["llm"] == "mock:scripted"
    fire = model.fires().iloc[0]
    assert (fire.input_tokens, fire.output_tokens, fire.cost_usd) == (100, 10, 0)


@pytest.mark.parametrize(
    "needs_json",
    [
        {"rule": {"from": "@response.json"}},
        {"rule": {"from": "@response.category"}},
        {"rule": {"from": {"kind": "${response.category}"}}},
        {"rule": {"when": "category == 'billing'"}},
        {"schema": SCHEMA},
        {"answerSchema": {"required": ["category"]}},
    ],
)
def test_a_lane_that_needs_json_asks_again_for_it(model, needs_json):
    requests = script(model, "It is billing.", {"category": "billing"})
    run(model, "hello", **needs_json)
    assert list(answers(model)[0].values()) == ["billing"]
    assert [(request.turn, request.prompt) for request in requests] == [(0, "hello"), (1, "hello")]
    assert "no JSON" in requests[1].messages[-1].content


@pytest.mark.parametrize("source", ["@response.text", "@response.raw", "Said: ${response.value}"])
def test_a_lane_that_emits_the_text_needs_no_json(model, source):
    requests = script(model, "Fine.")
    run(model, rule={"from": source})
    assert answers(model)[0]["value"].endswith("Fine.")
    assert len(requests) == 1


def test_a_repair_tells_the_llm_what_broke_the_schema(model):
    requests = script(model, {"category": "weather"}, {"category": "other"})
    run(model, schema=SCHEMA)
    assert "$.category, 'weather' is not one of" in requests[1].messages[-1].content
    assert answers(model) == [{"category": "other"}]


@pytest.mark.parametrize(
    ("action", "calls"),
    [
        ({"schema": SCHEMA}, 2),
        ({"schema": SCHEMA, "repairs": 0}, 1),
        ({"answerSchema": {"required": ["category"], "retries": 3}}, 4),
    ],
)
def test_an_answer_that_keeps_breaking_its_schema_is_a_final_failure(model, action, calls):
    requests = script(model, {"kind": "weather"})
    run(model, **action)
    assert failure(model)["cause"] == "schema"
    assert len(requests) == calls


def test_a_failure_keeps_a_piece_of_the_reply_and_says_that_it_was_cut(model):
    script(model, "no " * 5000)
    run(model, rule={"from": "@response.json"})
    assert failure(model)["cause"] == "not_json"
    assert failure(model)["reply"].endswith("[cut from 15,000 characters]")


def test_with_no_error_rule_the_input_is_parked(model):
    script(model, "Not JSON.")
    with pytest.warns(UserWarning, match="holds no JSON"):
        lane = run(model, lane={"emit": [{"to": "done", "from": "@response.json"}]})
    assert len(lane.parked()) == model["inbox"].count() == 1


def test_an_empty_prompt_is_not_sent(model):
    requests = script(model, "fine")
    run(model, " ")
    assert failure(model)["cause"] == "empty_prompt"
    assert not requests


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda request: 1 / 0, "raised ZeroDivisionError"),
        (lambda request: next(iter([])), "raised StopIteration"),
        (lambda request: sys.exit(), "raised SystemExit"),
        (lambda request: None, "returned None"),
        (lambda request: object(), "not JSON"),
        (lambda request: wb.ToolCall("search", {}), "offers none"),
    ],
)
def test_a_mock_that_gives_no_answer_fails_the_fire(model, function, said):
    model.use_llm(wb.MockLLM(function))
    run(model)
    assert said in str(failure(model))


def test_calls_to_a_blocking_mock_overlap(model):
    everyone = threading.Barrier(50, timeout=30)
    model.use_llm(wb.MockLLM(lambda request: {"place": everyone.wait()}))
    run(model, *["hello"] * 50, lane={"mode": "FOREACH", "concurrency": 50})
    assert sorted(answer["place"] for answer in answers(model)) == list(range(50))


def test_a_mock_may_be_async(model):
    async def slow(request):
        return await asyncio.sleep(0, {"echo": request.prompt})

    model.use_llm(wb.MockLLM(slow))
    run(model, "hello")
    assert answers(model) == [{"echo": "hello"}]


@pytest.mark.parametrize(
    ("action", "said"),
    [
        ({"prompt": " "}, "needs a 'prompt'"),
        ({"nl": "twice"}, "Give one of them"),
        ({"prompt": "Use ${credentials.KEY}"}, "would see the secret"),
        ({"system": "${upper(credentials.KEY)}"}, "would see the secret"),
        ({"prompt": "${inptu.data.text}"}, "Did you mean 'input'"),
        ({"max_tokens": 5}, "Did you mean 'maxTokens'"),
        ({"baseUrl": "http://127.0.0.1:1"}, "unknown field 'baseUrl'"),
        ({"tier": "hihg"}, "Did you mean 'high'"),
        ({"model": "antropic:claude-haiku-4-5"}, "Did you mean 'anthropic'"),
        ({"repairs": 100}, "repairs"),
        ({"schema": {"type": "objekt"}}, "not a JSON Schema"),
        ({"schema": {"category": "string"}}, "any answer would pass"),
        ({"schema": {"$ref": "#/$defs/nowhere"}}, "not within the schema"),
        ({"schema": {"items": {"$ref": "https://schemas.invalid/a"}}}, "nothing is fetched"),
        ({"schema": {"$ref": "#"}}, "without end"),
        ({"answerSchema": {"types": {"tags": "list"}}}, "answerSchema.types.tags"),
    ],
)
def test_a_bad_action_is_refused_at_deploy(model, action, said):
    with pytest.raises(wb.Invalid, match=said):
        deploy(model, **action)


def test_a_mocked_lane_loads_no_sdk():
    code = """
import sys, workbench as wb
with wb.open() as m:
    m.use_llm(wb.MockLLM(lambda request: "fine"))
    m.lane("ask", reads="inbox", llm="Hi", writes="done").start()
    m["inbox"].put({})
    m.settle()
    assert m["done"].count() == 1
heavy = {"anthropic", "openai", "ollama", "httpx", "httpx2", "genai_prices", "jsonschema"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
