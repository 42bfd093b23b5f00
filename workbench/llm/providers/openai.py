"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections.abc import Iterator
from typing import Annotated, Any

import openai
from msgspec import Meta, Struct

from workbench.core.outcome import Usage
from workbench.core.values import encode
from workbench.llm.exchange import Ending, Message, Reply, Request, ToolCall, estimate_usage
from workbench.llm.providers.base import (
    Api,
    chat_messages,
    chat_tools,
    decode_reply,
    describes_object,
    subschemas,
    unreachable,
)
from workbench.llm.rejection import Rejection

_ENDINGS: dict[str | None, Ending] = {"length": "max_tokens", "content_filter": "refusal"}


class _Part(Struct):
    text: str = ""


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None
    extra_content: Any = None
    """Gemini's signature."""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    # Servers that send these refuse the next turn without them.
    reasoning_content: str | None = None
    reasoning_details: Any = None

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall.read(call.function.name, call.function.arguments, call.id or "")
            for call in self.tool_calls or ()
        )

    @property
    def native(self) -> dict[str, Any] | None:
        extras = [call.extra_content for call in self.tool_calls or ()]
        kept = {
            "reasoning_content": self.reasoning_content,
            "reasoning_details": self.reasoning_details,
            "extras": extras if any(extras) else None,
        }
        return {name: value for name, value in kept.items() if value is not None} or None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content)
        return self.content or self.refusal or ""


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Cache(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int
    completion_tokens: int = 0
    total_tokens: int = 0
    prompt_tokens_details: _Cache | None = None

    def neutral(self) -> Usage:
        cache = self.prompt_tokens_details or _Cache()
        return Usage(
            input_tokens=self.prompt_tokens,
            # Some servers count the reasoning that they bill in the total only.
            output_tokens=max(self.completion_tokens, self.total_tokens - self.prompt_tokens),
            cache_read_tokens=cache.cached_tokens or 0,
            cache_write_tokens=cache.cache_write_tokens or 0,
        )


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


class API(Api[openai.AsyncOpenAI]):
    def connect(self) -> openai.AsyncOpenAI:
        options = self.http_options()
        return openai.AsyncOpenAI(
            api_key=self.key,
            base_url=self.endpoint.url,
            max_retries=0,
            timeout=options["timeout"],
            http_client=openai.DefaultAsyncHttpxClient(**options),
        )

    async def disconnect(self, client: openai.AsyncOpenAI) -> None:
        await client.close()

    async def send(self, client: openai.AsyncOpenAI, request: Request) -> Reply:
        try:
            raw = await client.post("/chat/completions", body=self._body(request), cast_to=bytes)
        except openai.APIStatusError as error:
            raise Rejection(
                error.response.text, error.status_code, error.response.headers
            ) from None
        except openai.APIError as error:
            raise unreachable(error.__cause__ or error) from None
        completion = decode_reply(raw, _Completion)
        choice = completion.choices[0]
        if choice.finish_reason == "error":
            raise Rejection("it broke off the reply with an error")
        message, text = choice.message, choice.message.text
        usage = completion.usage.neutral() if completion.usage else estimate_usage(request, text)
        ending = _ENDINGS.get(choice.finish_reason, "complete")
        ending = "refusal" if message.refusal else ending
        return Reply(text, usage, ending, message.calls, message.native)

    def options_refused(self, request: Request, rejection: Rejection) -> Iterator[str | bytes]:
        yield from super().options_refused(request, rejection)
        if request.temperature is not None and rejection.blames("temperature"):
            yield "temperature"
        if rejection.blames("use .?max_completion_tokens"):
            yield "max_tokens"

    def _body(self, request: Request) -> dict[str, Any]:
        # OpenAI has dropped the old name, and some other servers silently ignore the new one.
        old_name = self.takes("max_tokens") and not self.endpoint.official
        body = {
            "model": self.endpoint.name,
            "messages": chat_messages(request, self._assistant, lambda c: {"tool_call_id": c.id}),
            "max_tokens" if old_name else "max_completion_tokens": request.max_tokens,
        }
        if request.tools:
            body["tools"] = chat_tools(request)
        if request.temperature is not None and self.takes("temperature"):
            body["temperature"] = request.temperature
        if schema := self.schema(request):
            form = {"name": "answer", "schema": schema, "strict": _is_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return body

    def _assistant(self, message: Message) -> dict[str, Any]:
        fields = dict(self.native(message) or {})
        extras = fields.pop("extras", None) or [None] * len(message.calls)
        if message.moved:
            fields.pop("reasoning_details", None)
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.arguments)},
            }
            | ({"extra_content": extra} if extra else {})
            for call, extra in zip(message.calls, extras, strict=True)
        ]
        return fields | ({"tool_calls": calls} if calls else {})


def _is_strict(schema: dict[str, Any]) -> bool:
    """OpenAI guarantees a schema only if its objects are closed and have no optional field."""
    return all(
        part.get("additionalProperties") is False
        and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in filter(describes_object, subschemas(schema))
    )
