"""Ollama's chat API, on a server of one's own or in its cloud."""

from collections.abc import Iterator
from typing import Any

import httpx
import ollama

from workbench.core.outcome import Usage
from workbench.llm.exchange import Message, Reply, Request, ToolCall, estimate_usage
from workbench.llm.providers.base import (
    CONNECT_TIMEOUT,
    KEEP_ALIVE,
    Api,
    chat_messages,
    chat_tools,
    schema_option,
    unreachable,
)
from workbench.llm.rejection import Rejection


class API(Api[ollama.AsyncClient]):
    def connect(self) -> ollama.AsyncClient:
        return ollama.AsyncClient(
            self.endpoint.url,
            headers={"authorization": f"Bearer {self.key}"},
            verify=self.tls,
            follow_redirects=False,
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT),
            limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
            event_hooks={"response": [_reject_with_headers]},
        )

    async def disconnect(self, client: ollama.AsyncClient) -> None:
        await client.close()  # type: ignore[no-untyped-call]

    async def send(self, client: ollama.AsyncClient, request: Request) -> Reply:
        try:
            # `chat()` has no way to pass `truncate` and `shift`.
            response = await client._request(
                ollama.ChatResponse, "POST", "/api/chat", json=self._body(request)
            )
        except ConnectionError:
            raise Rejection("no connection") from None
        except httpx.HTTPError as error:
            raise unreachable(error) from None
        except (ValueError, TypeError):
            raise Rejection("its answer is not this API's") from None
        if not response.done:
            raise Rejection("it broke off the reply")
        text = response.message.content or ""
        usage = estimate_usage(request, text)
        if response.eval_count is not None:
            usage = Usage(
                input_tokens=response.prompt_eval_count or 0, output_tokens=response.eval_count
            )
        if response.done_reason != "length":
            made = [call.function for call in response.message.tool_calls or ()]
            calls = tuple(ToolCall(call.name, dict(call.arguments)) for call in made)
            return Reply(text, usage, "complete", calls, response.message.thinking or None)
        at_limit = usage.output_tokens >= request.max_tokens
        return Reply(text, usage, "max_tokens" if at_limit else "context_window")

    def options_refused(self, request: Request, rejection: Rejection) -> Iterator[str | bytes]:
        # It sends this with a 500.
        if request.schema is not None and "invalid JSON schema" in rejection.body:
            yield schema_option(request)

    def _body(self, request: Request) -> dict[str, Any]:
        options: dict[str, float] = {"num_predict": request.max_tokens}
        if request.temperature is not None:
            options["temperature"] = request.temperature
        body = {
            "model": self.endpoint.served_name,
            "messages": chat_messages(request, self._assistant, lambda c: {"tool_name": c.name}),
            "options": options,
            "stream": False,
            # By default it drops what does not fit the context, and answers the rest unasked.
            "truncate": False,
            "shift": False,
        }
        if schema := self.schema(request):
            body["format"] = schema
        if request.tools:
            body["tools"] = chat_tools(request)
        return body

    def _assistant(self, message: Message) -> dict[str, Any]:
        calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in message.calls]
        fields = {"thinking": self.native(message), "tool_calls": calls}
        return {name: value for name, value in fields.items() if value}


async def _reject_with_headers(response: httpx.Response) -> None:
    """The SDK's own error drops the headers, and Retry-After with them."""
    if not response.is_success:
        await response.aread()
        raise Rejection(response.text, response.status_code, response.headers)
