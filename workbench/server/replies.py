"""JSON in and out, and errors as HTTP."""

from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from workbench.core.values import decode, encode
from workbench.errors import KINDS, Invalid, WorkbenchError

_STATUS = {"Invalid": 400, "NotFound": 404, "Timeout": 408, "Refused": 409, "StorageError": 503}
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, {**_HEADERS, **(headers or {})}, "application/json")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    kind = next((name for name, code in _STATUS.items() if code == status), "Refused")
    return reply({"error": kind, "message": message, "facts": {}}, status, headers)


def error_reply(error: WorkbenchError) -> Response:
    kind = next((name for name, known in KINDS.items() if isinstance(error, known)), "Refused")
    status = 403 if "right" in error.facts else _STATUS[kind]
    return reply({"error": kind, "message": str(error), "facts": error.facts}, status)


async def json_body(request: Request) -> Any:
    """None for an empty body."""
    body = await request.body()
    try:
        return decode(body) if body.strip() else None
    except ValueError as error:
        raise Invalid(f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise Invalid("The body nests too deep. Flatten it.") from None
