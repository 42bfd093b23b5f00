"""A conversation with tools as plain text, for a program that is given no tools of its own."""

import re
from typing import Any

from workbench.core.values import encode
from workbench.llm.exchange import Message, Request, ToolCall
from workbench.llm.reading import NotJson, find_json

_PLAIN = "Answer the user's message. You have no tools."
_HOW_TO_CALL = (
    "You cannot run anything yourself. To call tools, reply with nothing but this JSON, and their "
    'results will follow: {"tool_calls": [{"name": "TOOL", "arguments": {...}}]}\nThe tools: '
)
_SO_FAR = "This is the conversation so far, as JSON. Write only the assistant's next reply.\n"
_MEANS_CALLS = re.compile(r"""["']tool_calls["']\s*:""")


def system_text(request: Request) -> str:
    parts = [request.instructions or _PLAIN]
    return "\n\n".join([*parts, _HOW_TO_CALL + encode(request.tools)] if request.tools else parts)


def prompt_text(request: Request) -> str:
    if len(request.messages) == 1:
        return request.messages[0].content
    # As JSON, so that a tool's result cannot pass for another turn.
    return _SO_FAR + encode([as_json(message) for message in request.messages])


def as_json(message: Message) -> dict[str, Any]:
    parts = {
        "text": message.content,
        "tool_calls": [
            {"name": c.name, "arguments": c.garbled or c.arguments} for c in message.calls
        ],
        "results": [
            {"name": r.name, "ok": not r.failed, "result": r.value} for r in message.results
        ],
    }
    return {"role": message.role} | {name: part for name, part in parts.items() if part}


def calls_in(text: str, request: Request) -> tuple[ToolCall, ...]:
    if not (request.tools and _MEANS_CALLS.search(text)):
        return ()
    try:
        values = [found.value for found in find_json(text)]
    except NotJson:
        values = []
    match [
        value["tool_calls"] for value in values if type(value) is dict and "tool_calls" in value
    ]:
        case [[*calls]] if calls and all(type(call) is dict and "name" in call for call in calls):
            return tuple(ToolCall.read(str(call["name"]), call.get("arguments")) for call in calls)
    # Taken for the final answer, a broken call would be emitted.
    return (ToolCall(request.tools[0].name, garbled=text),)
