"""Prometheus metrics. A scrape reads the totals that the models store, so no fire pays for them."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import HistogramMetricFamily
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.connection.protocol import Connection
from workbench.errors import StorageError
from workbench.operations import OPERATIONS

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway

FAMILIES = {
    "workbench_model_up": ("gauge", "1 if the model's database could be read."),
    "workbench_model_paused": ("gauge", "1 while the model is paused."),
    "workbench_place_tokens": ("gauge", "Tokens in the place, claimed and parked ones included."),
    "workbench_lane_state": ("gauge", "1 for the state that the lane is in."),
    "workbench_lane_in_flight": ("gauge", "Fires that have begun and not ended."),
    "workbench_lane_parked": ("gauge", "Tokens that the lane has parked."),
    "workbench_fires": ("counter", "Fires that have ended, failed ones included."),
    "workbench_fire_failures": ("counter", "Fires that failed for good."),
    "workbench_fire_seconds": ("counter", "Time spent in the actions of ended fires."),
    "workbench_llm_calls": ("counter", "Calls to LLMs."),
    "workbench_llm_tokens": ("counter", "LLM tokens. Input includes cached tokens."),
    "workbench_llm_cost_usd": ("counter", "Spending on LLMs. Absent where a price is unknown."),
}
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0)
_DOORS = ("api", "hooks", "mcp", "health", "metrics")
_MODEL_ROUTES = ("events", "feed", "backup")

Sample = tuple[str, dict[str, str], float]

log = logging.getLogger("workbench.requests")


class _Series(NamedTuple):
    model: str
    route: str
    status: str


class _Requests:
    """Touched only on the event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._counts: dict[_Series, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self._seconds: dict[_Series, float] = defaultdict(float)

    def add(self, series: _Series, seconds: float) -> None:
        self._counts[series][bisect_left(BUCKETS, seconds)] += 1
        self._seconds[series] += seconds

    def family(self, models: Container[str]) -> Metric:
        help = "Time until this server began to answer."
        family = HistogramMetricFamily(
            "workbench_http_request_seconds", help, labels=_Series._fields
        )
        bounds = [*map(str, BUCKETS), "+Inf"]
        for series, counts in self._counts.items():
            if series.model in models:
                buckets = list(zip(bounds, accumulate(counts), strict=True))
                family.add_metric(series, buckets, self._seconds[series])
        return family


_requests = _Requests()


class Measured:
    """Counts and times every request. It goes outside the guard, to see what that refuses."""

    def __init__(self, app: ASGIApp, gateway: "Gateway") -> None:
        self._app, self._gateway = app, gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                status, seconds = message["status"], time.perf_counter() - began
                series = _Series(*self._route(scope["path"]), str(status))
                _requests.add(series, seconds)
                level = logging.ERROR if status >= 500 else logging.DEBUG
                if log.isEnabledFor(level):
                    about = series._asdict() | {"seconds": round(seconds, 6)}
                    log.log(level, "A request was answered", extra=about)
            await send(message)

        await self._app(scope, receive, timed)

    def _route(self, path: str) -> tuple[str, str]:
        """Only names that the server knows become labels, so no caller can add series at will."""
        match path.split("/")[1:]:
            case ["api", "models", model, name] if model in self._gateway.models:
                return model, name if name in OPERATIONS or name in _MODEL_ROUTES else "api"
            case ["api", "models", model, "places", *_] if model in self._gateway.models:
                return model, "tokens"
            case ["hooks", model, _] if model in self._gateway.models:
                return model, "hooks"
            case [door, *_] if door in _DOORS:
                return "", door
        return "", "other"


class _Scrape(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def router(gateway: "Gateway") -> APIRouter:
    routes = APIRouter(tags=["monitoring"])

    @routes.get("/metrics", response_class=Response)
    async def metrics(request: Request) -> Response:
        """Prometheus metrics, of the models, lanes and places that the client may see."""
        client = request.state.client
        client.principal.require("read", "/metrics")
        models = {name: gateway.connect(client, name) for name in gateway.names(client)}
        # Requests that named no model are the whole server's, as a model's are all its places'.
        traffic = {*models, ""} if client.models is None else {*models}
        requests = _requests.family(traffic if client.places is None else ())
        text = await run_in_threadpool(_scrape, models, requests)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


def _scrape(models: Mapping[str, Connection], requests: Metric) -> bytes:
    families = {name: Metric(name, help, kind) for name, (kind, help) in FAMILIES.items()}
    for model, connection in models.items():
        for name, labels, value in _samples(connection):
            suffix = "_total" if families[name].type == "counter" else ""
            families[name].add_sample(name + suffix, {"model": model} | labels, value)
    return generate_latest(_Scrape([*families.values(), requests]))


def _samples(connection: Connection) -> Iterator[Sample]:
    try:
        overview, usage = connection.call("model.overview"), connection.call("history.usage")
    except StorageError:
        yield "workbench_model_up", {}, 0
        return
    yield "workbench_model_up", {}, 1
    yield "workbench_model_paused", {}, overview["paused"]
    for place in overview["places"]:
        yield "workbench_place_tokens", {"place": place["id"]}, place["count"]
    for lane in overview["lanes"]:
        labels = {"lane": lane["id"]}
        yield "workbench_lane_state", labels | {"kind": lane["kind"], "state": lane["state"]}, 1
        yield "workbench_lane_in_flight", labels, lane["in_flight"]
        yield "workbench_lane_parked", labels, lane["parked"]
    for row in usage:
        labels = {"lane": row["lane"]}
        yield "workbench_fires", labels, row["fires"]
        yield "workbench_fire_failures", labels, row["failures"]
        yield "workbench_fire_seconds", labels, row["seconds"]
        # A counter must be seen at zero, or rate() misses its first calls.
        if row["calls"] or row["kind"] in ("llm", "agent"):
            yield "workbench_llm_calls", labels, row["calls"]
            for kind in ("input", "output", "cache_read", "cache_write"):
                yield "workbench_llm_tokens", labels | {"type": kind}, row[f"{kind}_tokens"]
            if row["cost_usd"] is not None:
                yield "workbench_llm_cost_usd", labels, row["cost_usd"]
