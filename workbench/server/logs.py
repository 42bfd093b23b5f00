"""The server's log: one line for each failure and each change in what runs."""

import logging
import os
import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from workbench.core import events
from workbench.core.values import encode, iso
from workbench.errors import Invalid
from workbench.server.activity import Activity, followed

if TYPE_CHECKING:
    from workbench.server.gateway import Gateway

LEVEL_VARIABLE = "WORKBENCH_LOG_LEVEL"

_LEVELS = ("debug", "info", "warning", "error")
_LINES = {
    events.FIRE_SUCCEEDED: (logging.DEBUG, "A fire succeeded"),
    events.LANE_DEPLOYED: (logging.INFO, "A lane was deployed"),
    events.LANE_STARTED: (logging.INFO, "A lane was started"),
    events.LANE_STOPPED: (logging.INFO, "A lane was stopped"),
    events.LANE_REMOVED: (logging.INFO, "A lane was removed"),
    events.SETTING_CHANGED: (logging.INFO, "A setting was changed"),
    events.WEBHOOK_SECRET: (logging.INFO, "A webhook's secret was set"),
    events.TICK_SKIPPED: (logging.WARNING, "A tick was skipped"),
    events.ATTEMPT_ENDED: (logging.WARNING, "An attempt ended without a result"),
    events.FIRE_FAILED: (logging.ERROR, "A fire failed"),
    events.FIRE_PARKED: (logging.ERROR, "A fire failed, and its tokens are parked"),
}
# uvicorn adds a copy of the message with terminal colours.
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_LOGIN = re.compile(r"(?<=://)[^\s/]{1,2000}@")
_QUERY = re.compile(r"(?<=[\w/])\?[^\s\"]+")

log = logging.getLogger("workbench.events")


def configure(json: bool) -> None:
    """Log to standard error. Other libraries give only warnings: their chatter holds URLs."""
    level = os.environ.get(LEVEL_VARIABLE, "").strip().lower() or "info"
    if level not in _LEVELS:
        raise Invalid(f"{LEVEL_VARIABLE} is {level!r}. Choose from {', '.join(_LEVELS)}.")
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if json else _TextLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("workbench").setLevel(level.upper())
    logging.captureWarnings(True)


def reported(gateway: "Gateway") -> AbstractContextManager[None]:
    """Log the models' events, whichever process caused them."""
    types = [kind for kind, (level, _) in _LINES.items() if log.isEnabledFor(level)]
    return followed(gateway, types, _report)


def _report(model: str, page: list[Activity]) -> None:
    for event, _, span, _ in page:
        details = event.details()
        fields = {
            "at": event.at,
            "model": model,
            "event": event.type,
            "event_id": event.id,
            "actor": event.actor,
            "lane": event.lane,
            "version": event.version,
            "token": event.token,
            "setting": event.type == events.SETTING_CHANGED and details["name"],
            "hook": event.type == events.WEBHOOK_SECRET and details["hook"],
            "cause": details.get("cause"),
            "error": details.get("error"),
            "trace_id": span and f"{span.trace:032x}",
            "span_id": span and f"{span.span:016x}",
        }
        log.log(*_LINES[event.type], extra={name: it for name, it in fields.items() if it})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return encode(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        extra = {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS}
        fields = {
            "time": iso(extra.pop("at", record.created)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            extra["exception"] = self.formatException(record.exc_info)
        return {name: _loggable(value) for name, value in (fields | extra).items()}


class _TextLines(_JsonLines):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        del fields["logger"]
        head = [fields.pop("time")[:19] + "Z", fields.pop("level").upper(), fields.pop("message")]
        trace = f"\n{fields.pop('exception')}" if "exception" in fields else ""
        # As JSON, a value cannot start a line of its own.
        return " ".join([*head, *(f"{name}={encode(it)}" for name, it in fields.items())]) + trace


def _loggable(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return value
    text = str(value).encode(errors="replace").decode()
    return _QUERY.sub("?…", _LOGIN.sub("…@", text))
