"""A local HTTP server that speaks one provider's documented replies and errors.

    with LlmServer("anthropic", answer=lambda call: "hello") as server:
        model.use_llm("anthropic:claude-haiku-5-5", base_url=server.url)

For a benchmark, `python -m tests.llm.servers PROVIDER DELAY` serves from a process of its own,
and prints its URL.
"""

import asyncio
import inspect
import itertools
import json
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field

PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions", "ollama": "/api/chat"}
_ids = itertools.count()


@dataclass
class Call:
    """A request that the server received."""

    headers: dict
    body: dict

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)

    @property
    def prompt(self):
        return next(m["content"] for m in self.body["messages"] if m["role"] == "user")

    @property
    def system(self):
        first = self.body["messages"][0]
        return first["content"] if first["role"] == "system" else self.body.get("system", "")

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def is_probe(self):
        return self.prompt == "Say OK."


@dataclass
class Say:
    """A reply. `input_tokens` leaves out the cache tokens."""

    text: str
    ending: str = "complete"  # or "cut_off" or "refusal"
    input_tokens: int = 100
    output_tokens: int = 20
    cache_read: int = 0
    cache_write: int = 0
    calls: list = field(default_factory=list)
    """Tool calls, each a name and its arguments."""


@dataclass
class Fail:
    """One of ERRORS, in the provider's own form."""

    error: str
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Any other response. With no status, the server hangs up."""

    status: int | None
    body: object = ""
    headers: dict = field(default_factory=dict)


# Each is a status, a type or code, and a message, in which {key} and {llm} are filled in.
ERRORS = {
    "anthropic": {
        "bad_key": (401, "authentication_error", "invalid x-api-key"),
        "forbidden": (403, "permission_error", "Your API key may not use this resource."),
        "unknown_llm": (404, "not_found_error", "model: {llm}"),
        "no_credit": (400, "invalid_request_error", "Your credit balance is too low."),
        "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
        "too_long": (400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
        "bad_request": (400, "invalid_request_error", "messages: roles must alternate"),
        "broken": (500, "api_error", "Internal server error"),
        "overloaded": (529, "overloaded_error", "Overloaded"),
    },
    "openai": {
        "bad_key": (401, "invalid_api_key", "Incorrect API key provided: {key}."),
        "forbidden": (403, "unsupported_country_region_territory", "Region not supported"),
        "unknown_llm": (404, "model_not_found", "The model `{llm}` does not exist."),
        "no_credit": (429, "insufficient_quota", "You exceeded your current quota."),
        "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for {llm}."),
        "too_long": (400, "context_length_exceeded", "The maximum context length is 8 tokens."),
        "bad_request": (400, "invalid_value", "Invalid value for 'messages'."),
        "broken": (500, "server_error", "The server had an error processing your request."),
        "overloaded": (503, "server_error", "The engine is currently overloaded."),
    },
    "ollama": {
        "bad_key": (401, "", "unauthorized"),
        "forbidden": (403, "", "this model requires a subscription"),
        "unknown_llm": (404, "", "model '{llm}' not found"),
        "no_credit": (402, "", "payment required"),
        "rate_limit": (429, "", "too many requests"),
        "too_long": (400, "", "the input length exceeds the context length"),
        "bad_request": (400, "", "invalid role"),
        "broken": (500, "", "model runner has unexpectedly stopped"),
        "overloaded": (503, "", "server busy, please try again"),
    },
}


def _error_body(provider, kind, message):
    if provider == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_1"}
    if provider == "openai":
        return {"error": {"message": message, "type": "error", "param": None, "code": kind}}
    return {"error": message}


def _anthropic_reply(say, llm):
    endings = {"complete": "end_turn", "cut_off": "max_tokens", "refusal": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": llm,
        "content": [
            {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"},
            {"type": "text", "text": say.text},
            *(
                {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": arguments}
                for name, arguments in say.calls
            ),
        ],
        "stop_reason": endings[say.ending],
        "stop_sequence": None,
        "usage": {
            "input_tokens": say.input_tokens,
            "output_tokens": say.output_tokens,
            "cache_read_input_tokens": say.cache_read,
            "cache_creation_input_tokens": say.cache_write,
        },
    }


def _openai_reply(say, llm):
    message = {"role": "assistant", "content": None, "refusal": None}
    message["refusal" if say.ending == "refusal" else "content"] = say.text
    finish = "length" if say.ending == "cut_off" else "stop"
    if say.calls:
        message["reasoning_content"] = "Let me see."
        message["tool_calls"] = [
            {
                "id": f"call.{next(_ids)}",
                "type": "function",
                "function": {"name": name, "arguments": it if type(it) is str else json.dumps(it)},
                "extra_content": {"google": {"thought_signature": "c2ln"}},
            }
            for name, it in say.calls
        ]
    prompt_tokens = say.input_tokens + say.cache_read + say.cache_write
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": llm,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": say.output_tokens,
            "total_tokens": prompt_tokens + say.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": say.cache_read,
                "cache_write_tokens": say.cache_write,
            },
        },
    }


def _ollama_reply(say, llm):
    calls = [{"function": {"name": name, "arguments": it}} for name, it in say.calls]
    tools = {"thinking": "Let me see.", "tool_calls": calls} if calls else {}
    return {
        "model": llm,
        "created_at": "2026-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": say.text, **tools},
        "done": True,
        "done_reason": "length" if say.ending == "cut_off" else "stop",
        "prompt_eval_count": say.input_tokens,
        "eval_count": say.output_tokens,
    }


_REPLIES = {"anthropic": _anthropic_reply, "openai": _openai_reply, "ollama": _ollama_reply}


class LlmServer:
    """`answer(call)` gives text, JSON, a Say, a Fail or a Raw, and may be async.

    With a `key`, any other key is rejected. Both may be changed while the server runs.
    """

    def __init__(self, provider, answer=lambda call: "OK", *, key=None, delay=0.0, record=True):
        self.provider, self.answer, self.key, self.delay = provider, answer, key, delay
        self.calls = []
        self._record = record
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._listening.wait(30), "The server did not start."
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    @property
    def prompts(self):
        """Every prompt that came, probes left out."""
        return [call.prompt for call in self.calls if not call.is_probe]

    async def _serve(self):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=2048)
        self.port = server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}" + ("/v1" if self.provider == "openai" else "")
        self._listening.set()
        await self._stopping.wait()
        server.close()

    async def _talk(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, v in (line.split(":", 1) for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                if start.split()[:2] == ["POST", PATHS[self.provider]]:
                    response = await self._respond(Call(headers, json.loads(body)))
                else:
                    response = Raw(404, "404 page not found")
                if response.status is None:
                    break
                writer.write(_encode(response))
        writer.close()

    async def _respond(self, call):
        if self._record:
            self.calls.append(call)
        await asyncio.sleep(self.delay)
        answer = self.answer(call) if self.key in (None, call.key) else Fail("bad_key")
        if inspect.isawaitable(answer):
            answer = await answer
        llm = call.body["model"]
        if isinstance(answer, Raw):
            return answer
        if isinstance(answer, Fail):
            status, kind, message = ERRORS[self.provider][answer.error]
            body = _error_body(self.provider, kind, message.format(key=call.key, llm=llm))
            return Raw(status, body, answer.headers)
        if not isinstance(answer, Say):
            answer = Say(answer if isinstance(answer, str) else json.dumps(answer))
        return Raw(200, _REPLIES[self.provider](answer, llm))


def _encode(response):
    is_text = isinstance(response.body, str)
    body = (response.body if is_text else json.dumps(response.body)).encode()
    headers = {
        "content-type": "text/html" if is_text else "application/json",
        "content-length": len(body),
        **response.headers,
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {response.status} Status\r\n{head}\r\n".encode() + body


if __name__ == "__main__":
    sorted_ticket = {"category": "billing", "confidence": 0.9}
    provider, delay = sys.argv[1], float(sys.argv[2])
    with LlmServer(provider, lambda call: sorted_ticket, delay=delay, record=False) as server:
        print(server.url, flush=True)
        threading.Event().wait()
