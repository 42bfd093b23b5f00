"""An OpenTelemetry span for each fire, when the standard variables ask for traces."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from workbench.core import events
from workbench.server.activity import followed

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway

log = logging.getLogger("workbench.tracing")


@contextmanager
def traced(gateway: "Gateway") -> Iterator[None]:
    if not _can_export():
        yield
        return
    try:
        from workbench.server.spans import Spans
    except ModuleNotFoundError:
        log.warning("No traces are sent. For those, run in your clone: pip install '.[otel]'")
        yield
        return
    with followed(gateway, events.FIRES, Spans().export):
        yield


def _can_export() -> bool:
    exporter = _variable("TRACES_EXPORTER")
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    if _variable("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return False
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("", "otlp") or protocol not in ("", "http/protobuf"):
        # These variables are often set for a whole machine, so they must not stop the server.
        log.warning(
            "No traces are sent. For those, set OTEL_TRACES_EXPORTER=otlp and "
            "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        )
        return False
    return True


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
