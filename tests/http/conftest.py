"""Local servers, and a resolver under which no name can lead anywhere but to them."""

import asyncio
import json
import os
import socket
import threading
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from workbench.core.inscription import Inscription
from workbench.kinds.http import HttpAction


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: bytes
    client: tuple

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qsl(urlsplit(self.target).query, keep_blank_values=True)

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.command, self.path, headers, body, self.client_address)
        self.server.requests.append(request)
        reply = self.server.respond(request)
        if reply is None:
            self.close_connection = True
            return
        status, content, headers = (*reply, {})[:3]
        if not isinstance(content, str | bytes):
            content, headers = json.dumps(content), {"Content-Type": "application/json", **headers}
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`respond(request)` gives (status, body[, headers]), or None to hang up."""

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        self.closing = threading.Event()
        self.replies((200, {"ok": True}))

    def replies(self, *replies):
        """Give these in turn, and the last one from then on."""
        queue = list(replies)
        self.respond = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]

    def stall(self, request):
        self.closing.wait()

    @property
    def only_request(self):
        (request,) = self.requests
        return request


@pytest.fixture
def serve():
    servers = []

    def start(tls=None):
        servers.append(server := Server(tls))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that were resolved. Each gives 127.0.0.1, except that *.invalid gives nothing."""
    names = []

    def resolve(host, port, *_, **__):
        names.append(host)
        if str(host).endswith(".invalid"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return names


class Bench:
    """Makes single attempts at an action, playing the runner's part of the protocol."""

    idempotency_key = "key-1"

    def __init__(self, loop):
        self.loop, self.stack, self.clients = loop, AsyncExitStack(), {}
        self.credentials, self.concealed = {}, []
        self.resources = self

    def secrets(self, lane=None):
        return self.credentials

    def conceal(self, secret):
        self.concealed.append(secret)

    async def shared(self, key, create):
        if key not in self.clients:
            self.clients[key] = await self.stack.enter_async_context(create())
        return self.clients[key]

    def action(self, url, emit=None, **fields):
        lane = {"id": "call", "presets": {"input": {"placeId": "in"}}, "emit": emit}
        action = {"type": "http", "url": url, **fields}
        return HttpAction(Inscription.model_validate({**lane, "action": action}))

    def attempt(self, url, data=None, **fields):
        self.scope = {"input": {"data": data or {}, "_meta": {}}}
        return self.loop.run(self.action(url, **fields).perform(self))

    def attempts_at_once(self, count, url, **fields):
        async def all_of_them():
            return await asyncio.gather(*(action.perform(self) for _ in range(count)))

        action, self.scope = self.action(url, **fields), {}
        return self.loop.run(all_of_them())


@pytest.fixture
def bench():
    with asyncio.Runner() as loop:
        yield (bench := Bench(loop))
        loop.run(bench.stack.aclose())
