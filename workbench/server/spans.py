"""Fires as OpenTelemetry spans. They hold names and numbers, and nothing from a token."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from workbench.core import events
from workbench.server.activity import Activity, SpanId

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_USAGE = {
    "llm": "gen_ai.request.model",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cost_usd": "workbench.cost_usd",
}


class Spans:
    """Exports page by page. With no queue, a burst of fires only makes it fall behind."""

    def __init__(self) -> None:
        self._scope = InstrumentationScope("workbench", version("net-workbench"))
        named = Resource.create({"service.name": "net-workbench"})
        self._resource = named.merge(OTELResourceDetector().detect())
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._exporter = OTLPSpanExporter()

    def export(self, model: str, fires: list[Activity]) -> None:
        if spans := list(self._spans(model, fires)):
            self._exporter.export(spans)

    def _spans(self, model: str, fires: list[Activity]) -> Iterator[ReadableSpan]:
        for event, kind, own, causes in fires:
            assert own
            sampling = self._sampler.should_sample(None, own.trace, event.lane)
            if sampling.decision is not Decision.RECORD_AND_SAMPLE:
                continue
            parent = next((cause for cause in causes if cause.trace == own.trace), None)
            failed = event.type != events.FIRE_SUCCEEDED
            yield ReadableSpan(
                f"fire {event.lane}",
                _context(own),
                parent and _context(parent),
                self._resource,
                _attributes(model, kind, event),
                links=[Link(_context(cause)) for cause in causes if cause != parent],
                status=Status(StatusCode.ERROR if failed else StatusCode.UNSET),
                start_time=int((event.at - event.duration) * 1e9),
                end_time=int(event.at * 1e9),
                instrumentation_scope=self._scope,
            )


def _context(span: SpanId) -> SpanContext:
    return SpanContext(span.trace, span.span, is_remote=False, trace_flags=_SAMPLED)


def _attributes(model: str, kind: str, fire: events.Event) -> dict[str, Any]:
    details = fire.details()
    attributes = {
        "workbench.model": model,
        "workbench.lane": fire.lane,
        "workbench.lane.kind": kind,
        "workbench.lane.version": fire.version,
        "workbench.fire": fire.id,
        "workbench.outcome": fire.type.removeprefix("fire."),
        "workbench.attempts": details.get("attempts", 1),
        "workbench.outputs": fire.outputs,
        "workbench.token": fire.token or None,
        "error.type": details.get("cause"),
        **{name: details.get("usage", {}).get(field) for field, name in _USAGE.items()},
    }
    return {name: value for name, value in attributes.items() if value is not None}
