"""A tool that is an HTTP service, as the http action that calls it."""

from typing import Any

from workbench.core.inscription import Inscription, Preset
from workbench.kinds.http import HttpAction
from workbench.kinds.http.fields import CREDENTIALS
from workbench.language import NOW, Scope, compile_template
from workbench.tools.definitions import Service

INPUT = "input"


def service_action(service: Service, lane: Inscription) -> HttpAction:
    """It has the lane's id and emit rules, and reads the call's input as `input.data`."""
    request = service.request
    method = str(request.get("method") or "").upper()
    sends_input = method in ("POST", "PUT", "PATCH") or not (method or _reads_input(request))
    if sends_input and "body" not in request:
        request = request | {"body": f"${{{INPUT}.data}}"}
    fields = {
        "presets": {INPUT: Preset.model_construct(place_id=INPUT)},
        "action": request,
        "allow_hosts": service.allow_hosts,
        "idempotent": lane.idempotent or service.idempotent,
        "timeout_ms": lane.timeout_ms or round(service.seconds * 1000),
    }
    return HttpAction(lane.model_copy(update=fields))


def with_input(scope: Scope, given: Any) -> dict[str, Any]:
    return {NOW: scope[NOW], INPUT: {"data": given}}


def _reads_input(request: dict[str, Any]) -> bool:
    return INPUT in compile_template(request, (INPUT, CREDENTIALS)).references
