"""A call to a tool net: put a request, and hold no worker until its answer comes."""

import time
from typing import Any
from uuid import uuid4

from workbench.core.outcome import Fault, Result
from workbench.engine.claims import Suspended
from workbench.kinds.protocol import Fire
from workbench.tools.definitions import ToolNet

CORRELATION = "_correlationId"
# The fields that the engine gives every error token.
_ERROR_FIELDS = frozenset({"error", "cause", "lane", "attempts", "inputs"})


def ask(net: ToolNet, given: Any, seconds: float) -> Suspended:
    correlation = uuid4().hex
    request = (given if type(given) is dict else {"value": given}) | {CORRELATION: correlation}
    saved = {"id": correlation, "outbox": net.outbox, "seconds": seconds}
    saved["until"] = time.time() + seconds
    return Suspended(net.outbox, "", saved, correlation, (net.inbox, request), seconds)


def hear(fire: Fire) -> Result | Suspended:
    """Go on with a call, on the terms with which it began."""
    call = fire.saved
    if fire.woken_by is not None:
        # The id was this call's own. What the lane emits goes on under its input's.
        answer = {k: v for k, v in fire.woken_by["data"].items() if k != CORRELATION}
        if _ERROR_FIELDS.issubset(answer):
            message = f"Lane {answer['lane']!r} of the tool net failed: {answer['error']}"
            unknown = {"outcome": "unknown"} if answer.get("outcome") == "unknown" else {}
            raise Fault("tool_error", message, passing=False, **unknown)
        return Result(answer)
    if (left := call["until"] - time.time()) > 1:  # a clock that is set back ends every wait
        return Suspended(call["outbox"], "", call, call["id"], None, left)
    raise Fault(
        "timeout",
        f"No answer with the correlation id {call['id']} reached {call['outbox']!r} within "
        f"{call['seconds']:g} s. Check the lanes that write there, or raise 'timeoutMs'.",
        outcome="unknown",
    )
