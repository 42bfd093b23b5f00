"""Anthropic's Messages API."""

import re
from typing import Any

import anthropic
import msgspec
from msgspec import Struct

from workbench.core.outcome import Usage
from workbench.llm.exchange import Ending, Message, Reply, Request, ToolCall, estimate_usage
from workbench.llm.providers.base import (
    Api,
    decode_reply,
    describes_object,
    subschemas,
    unreachable,
)
from workbench.llm.rejection import Rejection

_ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "context_window",
    "refusal": "refusal",
}


_CACHED = {"cache_control": {"type": "ephemeral"}}
_THOUGHTS = ("thinking", "redacted_thinking")


class _Block(Struct, omit_defaults=True):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None


class _Usage(Struct):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def neutral(self) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        return Usage(
            input_tokens=self.input_tokens + read + written,
            output_tokens=self.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )


class _Message(Struct):
    content: list[_Block] | None
    """Ollama gives null for an empty reply."""
    stop_reason: str | None = None
    usage: _Usage | None = None


class API(Api[anthropic.AsyncAnthropic]):
    def connect(self) -> anthropic.AsyncAnthropic:
        options = self.http_options()
        return anthropic.AsyncAnthropic(
            api_key=self.key,
            base_url=self.endpoint.url,
            max_retries=0,
            timeout=options["timeout"],
            http_client=anthropic.DefaultAsyncHttpxClient(**options),
        )

    async def disconnect(self, client: anthropic.AsyncAnthropic) -> None:
        await client.close()

    async def send(self, client: anthropic.AsyncAnthropic, request: Request) -> Reply:
        body: dict[str, Any] = {
            "model": self.endpoint.name,
            "max_tokens": request.max_tokens,
            "messages": [{"role": m.role, "content": self._content(m)} for m in request.messages],
        }
        if instructions := request.instructions:
            body["system"] = instructions
        if request.tools:
            body |= _with_tools(request, body["messages"])
        if schema := _enforceable(self.schema(request)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        try:
            raw = await client.post("/v1/messages", body=body, cast_to=bytes)
        except anthropic.APIStatusError as error:
            raise Rejection(
                error.response.text, error.status_code, error.response.headers
            ) from None
        except anthropic.APIError as error:
            raise unreachable(error.__cause__ or error) from None
        message = decode_reply(raw, _Message)
        blocks = message.content or []
        text = "".join(block.text for block in blocks if block.type == "text")
        usage = message.usage.neutral() if message.usage else estimate_usage(request, text)
        uses = [block for block in blocks if block.type == "tool_use"]
        calls = tuple(ToolCall.read(block.name, block.input, block.id) for block in uses)
        ending = _ENDINGS.get(message.stop_reason, "complete")
        return Reply(text, usage, ending, calls, _layout(blocks))

    def _content(self, message: Message) -> str | list[dict[str, Any]]:
        layout = None if message.moved else self.native(message)
        if not (layout or message.calls or message.results):
            return message.content
        uses = (
            {"type": "tool_use", "id": _block_id(call), "name": call.name, "input": call.arguments}
            for call in message.calls
        )
        if layout:
            return [block or next(uses) for block in layout]
        results = [
            {"type": "tool_result", "tool_use_id": _block_id(result.call), "content": result.text}
            | ({"is_error": True} if result.failed else {})
            for result in message.results
        ]
        text = [{"type": "text", "text": message.content}] if message.content else []
        return [*results, *text, *uses]


def _layout(blocks: list[_Block]) -> list[Any] | None:
    """Signed thoughts go back unchanged and in their order. None stands for the next call."""
    if not any(block.type in _THOUGHTS for block in blocks):
        return None
    return [
        None if block.type == "tool_use" else msgspec.to_builtins(block)
        for block in blocks
        if block.type in (*_THOUGHTS, "tool_use") or block.text.strip()
    ]


def _block_id(call: ToolCall) -> str:
    """After an escalation, a call may bear another provider's id."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.id)


def _with_tools(request: Request, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Cached twice: the tools and system prompt for other fires, and all of it for next turn."""
    content = messages[-1]["content"]
    *before, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ],
        "system": [{"type": "text", "text": request.instructions, **_CACHED}],
        "messages": [*messages[:-1], {"role": "user", "content": [*before, last | _CACHED]}],
    }


def _enforceable(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Anthropic allows only the properties that are listed, which would empty an open object."""
    if schema is None or any(map(_is_open, subschemas(schema))):
        return None
    try:
        return anthropic.transform_schema(schema)
    except (ValueError, TypeError):
        return None


def _is_open(schema: dict[str, Any]) -> bool:
    listed = schema.get("properties", {})
    return describes_object(schema) and (
        not listed
        or schema.get("additionalProperties", False) is not False
        or "patternProperties" in schema
        or not listed.keys() >= set(schema.get("required", ()))
    )
