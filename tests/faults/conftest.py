import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.processes import Child, Journal


@pytest.fixture
def size(request):
    """Chooses between the quick form's value and the long form's."""
    return lambda quick, long: long if request.config.getoption("--long") else quick


@pytest.fixture
def rng(request):
    return random.Random(f"{request.config.getoption('--seed')} {request.node.name}")


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


@pytest.fixture
def file_address(tmp_path):
    return {"target": str(tmp_path / "model.db")}


@pytest.fixture
def spawn():
    children = []

    def start(function, *arguments, **options):
        children.append(Child(function, *arguments, **options))
        return children[-1]

    yield start
    for child in children:
        child.kill()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) == length:
            self.server.requests.append(json.loads(body or "{}"))
            self.server.keys.append(self.headers["idempotency-key"])
            self.server.answering.wait()
            self.send_response(self.server.status)
            self.send_header("retry-after", "600")
            self.send_header("content-type", "application/json")
            self.send_header("content-length", "16")
            self.end_headers()
            self.wfile.write(b'{"posted": true}')

    do_PUT = do_GET = do_POST

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Remembers every request. While `answering` is clear, it leaves them hanging."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.requests, self.keys, self.answering = [], [], threading.Event()
        self.answering.set()
        self.status = 200

    def handle_error(self, *_):
        pass  # its clients are killed in mid-request


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def pytest_terminal_summary(terminalreporter):
    totals = {}
    for report in terminalreporter.stats.get("passed", []):
        for name, count in report.user_properties:
            if name.startswith("survived: "):
                totals[name] = totals.get(name, 0) + count
    for name, count in totals.items():
        terminalreporter.write_line(f"{name}: {count:,}")
