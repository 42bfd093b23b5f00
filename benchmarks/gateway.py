"""Puts over REST, beside a bare FastAPI route on the same server stack."""

import asyncio
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import uvloop

from benchmarks.harness import beside, expect, seconds, table
from benchmarks.workload import make_ticket
from tests.server.harness import Server

SECONDS = 3
CONNECTIONS = (1, 32)


def bare_route() -> None:
    import uvicorn
    from fastapi import FastAPI

    app = FastAPI()

    @app.post("/put")
    async def put(token: dict[str, Any]) -> dict[str, Any]:
        return {"ids": [token["id"]], "skipped": 0}

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()


async def _load(port: int, path: str, bearer: str, connections: int) -> int:
    """Raw sockets, since an HTTP client in Python would be slower than either server."""
    body = msgspec.json.encode(make_ticket(1))
    request = (
        f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {bearer}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    ).encode() + body
    deadline = time.monotonic() + SECONDS

    async def one_by_one() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answered = 0
        while time.monotonic() < deadline:
            writer.write(request)
            expect((await reader.readuntil(b'"skipped":0}'))[:12], b"HTTP/1.1 200")
            answered += 1
        writer.close()
        return answered

    loads = asyncio.gather(*(one_by_one() for _ in range(connections)))
    return sum(await asyncio.wait_for(loads, 10 * SECONDS))


def run(rounds: int) -> None:
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "home"), "m", options=["--rate=1000000"]) as server,
        beside(bare_route) as bare,
        server.open("m") as model,
        server.http("writer") as client,
    ):
        bare_port, place = int(bare.stdout.readline()), model.add_place("in")
        granted = client.post("/api/token", data={"grant_type": "client_credentials"})
        bearer, path = granted.json()["access_token"], "/api/models/m/places/in/tokens"
        for connections in CONNECTIONS:
            ours, theirs, before = [], [], place.count()
            for _ in range(rounds):
                ours.append(uvloop.run(_load(server.port, path, bearer, connections)))
                theirs.append(uvloop.run(_load(bare_port, "/put", bearer, connections)))
            expect(place.count() - before, sum(ours))
            rates = (f"{median(counts) / SECONDS:,.0f}" for counts in (ours, theirs))
            rows.append((connections, *rates, f"{median(ours) / median(theirs):.2f}"))
        header = ["Connections", "Puts/s", "Bare route, requests/s", "Ratio"]
        table("One token a request over REST, committed", header, rows)

        tickets = [make_ticket(number) for number in range(100_000)]
        bulk = model.add_place("bulk")
        calls = {
            "`count()`": (bulk.count, 200),
            "`put` of one token": (lambda: place.put(tickets[0]), 200),
            "`put` of 100,000 tokens": (lambda: bulk.put(tickets), 1),
            "`tokens()` of 100,000": (bulk.tokens, 1),
        }
        rows = [
            (name, f"{median(seconds(call) for _ in range(times)) * 1000:,.1f}")
            for name, (call, times) in calls.items()
        ]
        table("A notebook on a remote model", ["Call", "ms"], rows)
