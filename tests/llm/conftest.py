import os
import socket
from contextlib import ExitStack

import pytest

from tests.llm.servers import LlmServer

# It needs a server that someone has started: see docs/llms.md.
collect_ignore = [] if os.environ.get("WORKBENCH_TEST_OLLAMA") else ["test_real_server.py"]


@pytest.fixture(autouse=True)
def open_ports(monkeypatch):
    """The only ports that a test may connect to, so that none can reach a real provider."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    allowed, strays = set(), []
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def require(allow, target):
        if not allow:
            strays.append(target)
            raise OSError(f"Tests may not reach {target}.")

    def guarded_connect(self, address):
        require(address[0] == "127.0.0.1" and address[1] in allowed, address)
        return connect(self, address)

    def guarded_resolve(host, *args, **kwargs):
        require(host in ("127.0.0.1", b"127.0.0.1"), host)
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_resolve)
    yield allowed
    assert not strays


@pytest.fixture
def serve(open_ports):
    """Start an LlmServer that lasts until the test ends."""
    with ExitStack() as servers:

        def start(*args, **kwargs):
            server = servers.enter_context(LlmServer(*args, **kwargs))
            open_ports.add(server.port)
            return server

        yield start


@pytest.fixture(params=["anthropic", "openai", "ollama"])
def provider(request):
    return request.param
