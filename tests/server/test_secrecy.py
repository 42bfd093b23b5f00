"""One planted secret, and everything that a server keeps, logs or answers."""

import base64
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.commands.stage import until
from tests.mcp_server.agent import over_http
from tests.server.harness import Server

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")

SECRET = 'pl4nted/Zq7+"s3cret"&Xk9wT'
# Its plain parts are the same however it has been quoted or escaped.
TRACES = [b"pl4nted", b"Xk9wT", base64.b64encode(SECRET.encode())[:16]]
PRINTS = 'printf %s "$KEY" > got; echo "$KEY"; echo "$KEY" >&2; printf %s "$KEY" | base64; '
WORKBENCH = [sys.executable, "-m", "workbench.cli"]


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        heard = self.headers["authorization"]
        self.server.heard.append(heard)
        body = json.dumps({"heard": heard, "quoted": quote(heard), heard: "as a key"}).encode()
        self.send_response(int(self.path.strip("/")), heard)
        self.send_header("content-type", "application/json")
        self.send_header("x-heard", heard)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def echo():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def run_lanes(model, url):
    """Each way of using the secret succeeds, fails to an error place, and is parked."""
    auth = {"type": "bearer", "credentialKey": "KEY"}
    emit = """python3 -c 'import json, os; print(json.dumps(
        {"to": "out", "data": {"key": os.environ["KEY"]}}))' > "$WORKBENCH_EMIT" """
    actions = {
        "local": lambda ok: {"command": f"{PRINTS}{emit}; exit {1 - ok}", "executor": "local"},
        "remote": lambda ok: {"command": f"{PRINTS}exit {1 - ok}", "executor": "box"},
        "http": lambda ok: {"http": {"url": f"{url}/{200 if ok else 400}", "auth": auth}},
    }
    for kind, action in actions.items():
        for end, errors in {"succeeds": None, "fails": "failed", "parks": None}.items():
            name = f"{kind}-{end}"
            options = action(end == "succeeds") | ({"errors": errors} if errors else {})
            lane = model.lane(name, reads=f"{name}-in", writes="out", **options)
            lane.set_credentials(KEY=SECRET)
            model[f"{name}-in"].put({})
    until(lambda: "box" in list(model.executors().name))
    model.start()
    model.settle(90)
    assert (model["out"].count(), model["failed"].count()) == (4, 3)
    assert [len(model[f"{kind}-parks"].parked()) for kind in actions] == [1, 1, 1]


def questions(model):
    yield from ((f"history.{verb}", {}) for verb in ("events", "trail", "usage"))
    yield from ((f"model.{verb}", {}) for verb in ("overview", "status", "readiness"))
    for place in ("out", "failed"):
        yield "place.query", {"place": place}
    for lane in model.lanes()["id"]:
        for verb in ("diagnose", "dry_run", "parked", "results", "versions"):
            yield f"lane.{verb}", {"lane": lane}


def ask_everything(server, model, credential):
    """The replies, by where they came from."""
    api, said = f"/api/models/{model.name}", {}
    with server.http(credential=credential) as http:
        for operation, arguments in questions(model):
            reply = http.post(f"{api}/{operation}", json=arguments).raise_for_status()
            said[f"REST {operation} {arguments}"] = reply.text
        for path in (f"{api}/feed?cursor=0", "/metrics"):
            said[path] = http.get(path).raise_for_status().text
    with over_http(server.url, credential) as agent:
        said["MCP"] = str(
            [agent(tool) for tool in ("overview", "readiness", "event_trail")]
            + [agent("query_tokens", place=place) for place in ("out", "failed")]
            + [agent("parked_tokens", lane=f"{kind}-parks") for kind in ("remote", "http")]
        )
    for words in (["tail", "--no-follow", "-n1000", "--json"], ["place", "query", "failed"]):
        command = [*WORKBENCH, *words, "--model", server.url]
        environment = os.environ | {"WORKBENCH_CREDENTIAL": credential}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        said[f"CLI {words[0]}"] = done.stdout + done.stderr
    assert all("[redacted]" in said[door] for door in ("MCP", "CLI tail", "CLI place"))
    return {door: text.encode() for door, text in said.items()}


def contents(folder):
    found = {}
    for file in filter(Path.is_file, folder.rglob("*")):
        if file.suffix == ".xlsx":
            with zipfile.ZipFile(file) as book:
                found[file] = b"".join(map(book.read, book.namelist()))
        else:
            found[file] = file.read_bytes()
    return found


def test_a_secret_that_is_printed_and_echoed_is_in_no_file_log_or_reply(
    tmp_path, echo, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with Server(tmp_path / "home", "model") as server, Path("executor.log").open("wb") as log:
        executor = subprocess.Popen(
            [*WORKBENCH, "executor", "--gateway", server.url],
            env=os.environ | {"WORKBENCH_CREDENTIAL": server.credential("executor", name="box")},
            stdout=log,
            stderr=log,
        )
        try:
            with server.open("model") as model:
                run_lanes(model, f"http://127.0.0.1:{echo.server_port}")
                seen = ask_everything(server, model, server.credential("admin"))
                model.backup("backup.db")
                for ending in ("csv", "jsonl", "xlsx"):
                    for place in ("out", "failed"):
                        model[place].export(f"{place}.{ending}")
        finally:
            executor.terminate()
            executor.wait()
        assert Path("got").read_text() == SECRET
        assert echo.heard == [f"Bearer {SECRET}"] * 3
        Path("got").unlink()
        seen |= contents(tmp_path)  # while the write-ahead log is still there
    assert "A fire failed" in server.log
    assert {"model.db-wal", "backup.db", "executor.log"} <= {Path(name).name for name in seen}
    assert [name for name, held in seen.items() if any(trace in held for trace in TRACES)] == []
