"""Finding the answer in a reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.llm.answer import AnswerSchema, BadAnswer, Expectation
from workbench.llm.reading import without_reasoning

ANSWER = {"category": "billing", "confidence": 0.9}
JSON = json.dumps(ANSWER)


def read(reply, *checks, needs_json=True):
    expectation = Expectation(list(checks), needs_json=needs_json, asks_for_json=False)
    return expectation.read(without_reasoning(reply))


WRAPPINGS = [
    "@",
    "\ufeff @\n",
    "```json\n@\n```",
    "```JSON\r\n@\r\n```",
    "```\n@\n```",
    "```json\n@",
    "Here you go:\n```json\n@\n```\nAnything else?",
    "Sure! @ Hope that helps.",
    "You asked for {category, confidence} [1], in [0, 1], so it's \"simple: @",
    'Unlike {"category": "other"}, I say:\n```json\n@\n```',
    '<think>Perhaps {"category": "other"}? {</think>@',
    'Perhaps {"category": "other"}?\n</think>\n\n@',
    "@ That is: @",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_json_is_found_however_it_is_wrapped(wrapping):
    assert read(wrapping.replace("@", JSON)) == ANSWER


_texts = st.text() | st.sampled_from(["```", "```json", "</think>", "<think>", '"}', "\\", "{["])
_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | _texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_texts, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.dictionaries(_texts, _values, min_size=1, max_size=3),
    st.sampled_from(WRAPPINGS),
    st.sampled_from([None, 2]),
)
def test_any_object_comes_back_as_it_was_written(value, wrapping, indent):
    written = json.dumps(value, indent=indent, ensure_ascii=False)
    assert read(wrapping.replace("@", written)) == value


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot tell [1].",
        "0.9",
        "null",
        '{"ticket": {"id": 1}, "category": ',
        '{"ticket": {"id": 1},}',
        '{ticket: {"id": 1}}',
        "{'ticket': {\"id\": 1}}",
        '[{"id": 1}, {"id": 2}',
        '{"confidence": NaN}',
        '{"confidence": 1e999}',
        '{"value": "\\ud800"}',
        'Either {"category": "a"} or {"category": "b"}.',
        'Like {"category": "example"}, but {"category": billing}',
        '<think>{"category": "unfinished thought"}',
    ],
)
def test_nothing_is_guessed_from_a_broken_or_ambiguous_reply(reply):
    with pytest.raises(BadAnswer) as bad:
        read(reply)
    assert bad.value.code == "not_json"


def test_a_list_is_an_answer_too():
    assert read('Tags: ["a", "b"].') == ["a", "b"]
    assert read("The numbers:\n[1, 2]\nDone.") == [1, 2]


def test_big_integers_stay_exact():
    assert read('{"id": 123456789012345678901234567890}') == {"id": 123456789012345678901234567890}


@pytest.mark.parametrize(
    "reply", ["Hello.", "42", "null", "Dear Sam, " + "a long story. " * 30 + 'Set {"debug": true}.']
)
def test_a_text_stays_whole_where_no_json_is_needed(reply):
    assert read(reply, needs_json=False) == {"value": reply}


def test_a_schema_picks_the_value_that_fits():
    shape = AnswerSchema(required=["confidence"])
    assert read(f'Given {{"value": "hi"}}, I say {JSON}', shape.problems) == ANSWER


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ('{"tags": []}', "'tags' is missing or empty"),
        ('{"tags": null}', "'tags' is missing or empty"),
        ('{"tags": "a"}', "'tags' must be of type array"),
        ('{"tags": ["a"], "score": true}', "'score' must be of type number"),
        ('["a"]', "must be a JSON object"),
    ],
)
def test_the_short_schema_checks_presence_and_types(reply, problem):
    shape = AnswerSchema(required=["tags"], types={"tags": "array", "score": "number"})
    with pytest.raises(BadAnswer, match=problem):
        read(reply, shape.problems)


def test_zero_and_false_are_not_missing():
    shape = AnswerSchema(required=["count", "done"])
    assert read('{"count": 0, "done": false}', shape.problems) == {"count": 0, "done": False}


@pytest.mark.parametrize("piece", ["{", "[", '{"', '{"a":', "{a", "{ ", "[1", "```", "\\", "{a:}"])
def test_a_huge_malformed_reply_is_read_to_the_end(piece):
    # A quadratic scan of this would outlast the suite's time-out.
    reply = "x" + piece * (400_000 // len(piece))
    assert read(reply, needs_json=False) == {"value": reply}
