"""Anthropic's Messages API."""

from typing import Any

import anthropic
import msgspec
from msgspec import Struct

from workbench.core.outcome import Usage
from workbench.llm.exchange import Ending, Reply, Request, estimate_usage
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


class _Block(Struct):
    type: str
    text: str = ""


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
    content: list[_Block]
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
            "messages": msgspec.to_builtins(request.messages),
        }
        if instructions := request.instructions:
            body["system"] = instructions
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
        text = "".join(block.text for block in message.content if block.type == "text")
        usage = message.usage.neutral() if message.usage else estimate_usage(request, text)
        return Reply(text, usage, _ENDINGS.get(message.stop_reason, "complete"))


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
