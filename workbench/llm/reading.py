"""Finding the JSON in a reply, in time linear in the reply's length."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

_REASONING = re.compile(r"\s*+<(think|thinking|reasoning)>")
_WHOLE_FENCE = re.compile(r"```(?:json)?(.*)```", re.I | re.S)
_FENCE_BEFORE = re.compile(r"```(?:json)?\s*\Z", re.I)
# Broken JSON opens a span too, so that a sound piece inside it is not taken for the answer.
_OPENING = re.compile(r"""\{\s*+(?:["'}/]|\w++\s*+:)|\[\s*+(?:["{\[\]]|-?[\d.]++\s*+[,\]])""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.S)
_MEANT_AS_JSON = re.compile(r'[\[\s]*+\{\s*+"')


class Found(NamedTuple):
    value: Any
    around: int
    """How many characters of the reply lie outside it."""


class NotJson(ValueError):
    """Says what is wrong, in words that the LLM can act on."""


def excerpt(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [cut from {len(text):,} characters]"


def without_reasoning(reply: str) -> str:
    """Some LLMs think aloud, between tags, before they answer."""
    if opening := _REASONING.match(reply):
        return reply.partition(f"</{opening[1]}>")[2].lstrip()
    # Some chat templates put the opening tag in the prompt. No JSON string holds a line break.
    _, closing, answer = reply.partition("</think>\n")
    return answer.lstrip() if closing else reply


def find_json(reply: str) -> list[Found]:
    """The values that could be the answer: the whole reply, else fenced ones, else any in prose."""
    text = reply.strip().removeprefix("\ufeff")
    fence = _WHOLE_FENCE.fullmatch(text)
    try:
        return [Found(_decode(fence[1] if fence else text), 0)]
    except NotJson:
        pass
    spans = list(_spans(text))
    fenced = [span for span in spans if _FENCE_BEFORE.search(text, max(0, span[0] - 40), span[0])]
    found = []
    for start, end in fenced or spans:
        try:
            value = _decode(text[start:end])
        except NotJson:
            if fenced or _MEANT_AS_JSON.match(text, start):
                raise
            continue
        if fenced or _has_words(value) or _fills_its_lines(text, start, end):
            found.append(Found(value, len(text) - (end - start)))
    if not found:
        raise NotJson("it holds no JSON")
    return found


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise NotJson(f"its JSON cannot be read ({error})") from None


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Each outermost bracketed stretch. One that never closes runs to the end."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for mark in _STRING_OR_BRACKET.finditer(text, opening.start()):
            character = text[mark.start()]
            depth += (character in "{[") - (character in "}]")
            if depth == 0:
                end = mark.end()
                break
        yield opening.start(), end


def _has_words(value: Any) -> bool:
    """Within a sentence, "[1]" is a citation and "[0, 1]" a range."""
    return any(isinstance(item, str | dict) for item in value)


def _fills_its_lines(text: str, start: int, end: int) -> bool:
    return text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\r", "\n")
