import json
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

import workbench as wb
from tests.server.harness import Server
from workbench.server import tracing

DASHBOARD = Path(__file__).parents[2] / "deploy/grafana/workbench.json"
ODD_PLACE = 'a "quoted\\ place'


class Collector(ThreadingHTTPServer):
    """Takes OTLP, and is also a service that fails."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.bodies = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def spans(self, *lanes):
        return [
            span
            for body in list(self.bodies)
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if not lanes or span.name.removeprefix("fire ") in lanes
        ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.answer(200 if self.path == "/v1/traces" else 404, b"")

    def do_GET(self):
        self.answer(400, f"cannot serve {self.server.url}{self.path}".encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def eventually(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def greet(m):
    m.use_llm(wb.MockLLM(lambda *_: "Hello"))
    lane = m.lane("greet", reads="in", llm="Greet ${input.data.name}", writes="out")
    m["in"].put({"name": "you"})
    lane.fire()
    return m.usage().iloc[0]


@pytest.fixture(scope="module")
def collector():
    with Collector() as started:
        yield started


@pytest.fixture(scope="module")
def server(tmp_path_factory, collector):
    """It has run three orders through three lanes, the last of which fails."""
    home = tmp_path_factory.mktemp("monitoring") / "home"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "WORKBENCH_VAULT_KEY_FILE": f"{home}.key"}
    started = Server(home, "shop", "other", options=["--json-logs"], env=env)
    with started.at_home(), wb.open("other") as m:
        greet(m)
    with started:
        with started.open("shop") as m:
            m.lane("take", reads="orders", writes="taken")
            m.lane("pack", reads="taken", map={"to": "${input.data.to}"}, writes="packed")
            url = collector.url + "/ship?to=${input.data.to}&key=${credentials.KEY}"
            m.lane("ship", reads="packed", http=url, writes="done").set_credentials(KEY="hush-hush")
            m.lane("write", reads=ODD_PLACE, llm="Say hello", writes="letters")
            m.start()
            m["orders"].put([{"to": "private-address"}] * 3)
        eventually(lambda: len(collector.spans()) == 9 and started.log.count("fire.parked") == 3)
        yield started


def scrape(server, role="reader", **limits):
    with server.http(role, **limits) as web:
        text = web.get("/metrics").raise_for_status().text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def lines(server):
    return [json.loads(line) for line in server.log.split("\n")[:-1]]


def test_metrics_show_what_the_model_has_done(server):
    samples = scrape(server)

    assert value(samples, "workbench_model_up") == 2
    assert value(samples, "workbench_fires_total", lane="pack") == 3
    assert value(samples, "workbench_fire_failures_total", lane="pack") == 0
    assert value(samples, "workbench_fire_failures_total", lane="ship") == 3
    assert value(samples, "workbench_fire_seconds_total", lane="ship") > 0
    assert value(samples, "workbench_lane_parked", lane="ship") == 3
    assert value(samples, "workbench_lane_state", lane="ship", state="failing") == 1
    assert value(samples, "workbench_place_tokens", place="packed") == 3
    assert value(samples, "workbench_llm_calls_total", lane="greet") == 1
    assert value(samples, "workbench_llm_tokens_total", lane="greet", type="output") > 0
    assert ODD_PLACE in {sample.labels.get("place") for sample in samples}


def test_metrics_name_only_what_the_client_may_see(server):
    samples = scrape(server, models=("shop",), places=("orders", "taken"))
    labels = {pair for sample in samples for pair in sample.labels.items()}

    assert {name for label, name in labels if label == "place"} == {"orders", "taken"}
    assert {name for label, name in labels if label == "lane"} == {"take"}
    assert {sample.labels["model"] for sample in scrape(server, models=("other",))} == {"other"}
    for role, status in ((None, 401), ("executor", 403)):
        with server.http(role) as web:
            assert web.get("/metrics").status_code == status


def test_requests_are_counted_and_no_caller_invents_a_label(server):
    with server.http() as web:
        for path in ("/invented", "/api/models/invented/invented", "/api/models/shop/invented"):
            web.post(path)

    samples, name = scrape(server), "workbench_http_request_seconds_count"
    assert value(samples, name, model="shop", route="lane.deploy", status="200") == 4
    assert value(samples, name, route="other", status="401") == 1
    assert "invented" not in str(samples)


def test_the_dashboard_names_only_metrics_that_exist(server):
    named = set(re.findall(r"workbench_\w+", DASHBOARD.read_text()))

    assert named and named <= {sample.name for sample in scrape(server)}


def test_the_fires_of_one_order_form_one_trace(server, collector):
    spans = {span.span_id: span for span in collector.spans("take", "pack", "ship")}

    assert list(Counter(span.trace_id for span in spans.values()).values()) == [3, 3, 3]
    for ship in collector.spans("ship"):
        pack = spans[ship.parent_span_id]
        take = spans[pack.parent_span_id]
        assert (take.name, take.parent_span_id, pack.name) == ("fire take", b"", "fire pack")
        assert take.trace_id == pack.trace_id == ship.trace_id
        assert (ship.status.code, pack.status.code) == (ship.status.STATUS_CODE_ERROR, 0)
        assert ship.end_time_unix_nano > ship.start_time_unix_nano


def test_no_span_holds_token_data_and_no_log_line_a_query_or_secret(server, collector):
    with server.http("reader") as web:
        web.get("/api/models/shop/places/done/tokens?arcql=private-address")

    for told in (b"".join(collector.bodies).decode("latin-1"), server.log):
        assert "ship" in told
        assert "private-address" not in told and "hush-hush" not in told


def test_a_failure_is_logged_with_the_ids_of_its_span_and_a_success_is_not(server, collector):
    failures = [line for line in lines(server) if line.get("event") == "fire.parked"]

    assert {(line["trace_id"], line["span_id"]) for line in failures} == {
        (span.trace_id.hex(), span.span_id.hex()) for span in collector.spans("ship")
    }
    assert all("400" in line["error"] and line["level"] == "error" for line in failures)
    events = {line.get("event") for line in lines(server)}
    assert "lane.started" in events and "fire.succeeded" not in events


def test_a_notebook_s_fires_are_traced_and_logged_too_without_logins_or_queries(server, collector):
    with server.at_home(), wb.open("other") as m:

        @m.lane(reads="jobs", errors="failed", retry=1)
        def fetch(job):
            raise OSError("no answer from\nhttps://me:hunter2@shop.example/a?key=hunter2 today")

        m["jobs"].put({})
        [span] = eventually(lambda: collector.spans("fetch"))

    [line] = eventually(lambda: [it for it in lines(server) if it.get("event") == "fire.failed"])
    assert line["span_id"] == span.span_id.hex()
    assert "https://…@shop.example/a?… today" in line["error"]


def test_a_span_has_its_fire_s_llm_usage(model, own_collector):
    with traced(model):
        used = greet(model)
        [span] = eventually(own_collector.spans)

    attributes = {pair.key: pair.value.int_value for pair in span.attributes}
    assert attributes["gen_ai.usage.output_tokens"] == used.output_tokens > 0


def traced(model):
    return tracing.traced(SimpleNamespace(models={model.name: model.connection}))


@pytest.fixture
def own_collector(monkeypatch):
    with Collector() as started:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", started.url)
        yield started


def test_a_join_continues_one_trace_and_links_to_the_other(address, own_collector):
    with wb.open(**address) as m:
        for side in ("left", "right"):
            m.lane(side, reads=f"{side}-in", writes=f"{side}-out").start()
        m.lane("join", reads={"a": "left-out", "b": "right-out"}, map={"n": 1}, writes="out")
        m["right-in"].put({"before": "tracing"})
        m.settle()
        m["right-out"].delete("FROM $")
        with traced(m):
            m.start()
            m["left-in"].put({})
            m["right-in"].put({})
            m.settle()
            eventually(lambda: own_collector.spans("join"))

    [left], [right], [join] = map(own_collector.spans, ("left", "right", "join"))
    assert (join.trace_id, join.parent_span_id) == (left.trace_id, left.span_id)
    assert [(link.trace_id, link.span_id) for link in join.links] == [
        (right.trace_id, right.span_id)
    ]


def test_sampling_keeps_or_drops_whole_traces(model, own_collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    model.lane("one", reads="a", writes="b").start()
    model.lane("two", reads="b", writes="c").start()

    with traced(model):
        model["a"].put([{}] * 300)
        model.settle()
        eventually(lambda: len(own_collector.bodies) > 1)

    sizes = Counter(span.trace_id for span in own_collector.spans())
    assert set(sizes.values()) == {2} and 75 < len(sizes) < 225


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
    ],
)
def test_nothing_follows_the_fires_unless_traces_are_asked_for(
    model, own_collector, monkeypatch, variables
):
    for name, text in variables.items():
        monkeypatch.setenv(name, text)

    with traced(model):
        assert "workbench-activity" not in {thread.name for thread in threading.enumerate()}
