"""What the endings of commands come to: a result, or a fault with a typed code."""

import signal
from typing import Any

import msgspec

from workbench.core.command import MAX_EMITTED_BYTES, Ending
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Result
from workbench.core.values import Data, decode, encode, encode_checked, shorten
from workbench.errors import Invalid, suggest

# An error's fields are in its event too, so they are kept short.
ERROR_CHARACTERS = 16_000
_NOT_JSON = object()


class _Emit(msgspec.Struct, forbid_unknown_fields=True):
    to: str
    data: dict[str, Any]


def _parsed(ending: Ending) -> Any:
    try:
        return _NOT_JSON if ending.cut else decode(encode_checked(decode(_unmarked(ending.stdout))))
    except (msgspec.DecodeError, RecursionError, Invalid):
        return _NOT_JSON


def _unmarked(text: str) -> str:
    return text.removeprefix("\ufeff")


def _ends_of(text: str, size: int) -> str:
    if len(text) <= ERROR_CHARACTERS:
        return text
    head, tail = text[: ERROR_CHARACTERS // 4], text[-3 * ERROR_CHARACTERS // 4 :]
    return f"{head}\n… [cut from {size:,} bytes] …\n{tail}"


def fields_of(ending: Ending, *, brief: bool = False) -> Data:
    fields = {
        "success": ending.succeeded,
        "exitCode": ending.exit_code,
        "stdout": _ends_of(ending.stdout, ending.stdout_bytes) if brief else ending.stdout,
        "stderr": _ends_of(ending.stderr, ending.stderr_bytes) if brief else ending.stderr,
        "durationMs": round(ending.seconds * 1000),
    }
    whole = fields["stdout"] is ending.stdout
    if whole and (parsed := _parsed(ending)) is not _NOT_JSON:
        fields["parsedStdout"] = parsed
    return fields | ({"stdoutCut": True} if ending.cut or not whole else {})


def fault_of(
    inscription: Inscription, ending: Ending, *, repeatable: bool = False, **more: Any
) -> Fault:
    facts, again = fields_of(ending, brief=True) | more, repeatable or inscription.idempotent
    if ending.stop in ("not_found", "cannot_start"):
        return Fault(ending.stop, ending.why, **facts)
    if ending.stop:
        if ending.stop == "cancelled" or not again:
            return Fault(ending.stop, ending.why, outcome="unknown", **facts)
        return Fault(ending.stop, ending.why, passing=True, **facts)
    status = ending.exit_code or 0
    code, what = "exit_code", f"exited with status {status}"
    if status < 0:
        known = -status in set(signal.Signals)
        code, what = "signal", f"was ended by {signal.Signals(-status).name if known else -status}"
    last = (ending.stderr.strip() or ending.stdout.strip()).rpartition("\n")[2]
    message = f"The command {what}: {shorten(last, 500)}" if last else f"The command {what}."
    return Fault(code, message, passing=inscription.retry is not None, **facts)


def emits_of(inscription: Inscription, ending: Ending) -> list[tuple[str, Data]]:
    if ending.emitted is None:
        message = f"The command emitted over {MAX_EMITTED_BYTES >> 20} MiB, or no UTF-8 text."
        raise _bad_emit(ending, message)
    aliases = {postset.place_id: alias for alias, postset in inscription.postsets.items()}
    aliases |= {alias: alias for alias in inscription.postsets}
    emits = []
    for number, line in enumerate(_unmarked(ending.emitted).split("\n"), 1):
        if not line.strip():
            continue
        where = f"Line {number} of $WORKBENCH_EMIT"
        try:
            emit = msgspec.json.decode(line, type=_Emit)
        except (msgspec.DecodeError, RecursionError) as error:
            message = f'{where} is not {{"to": PLACE, "data": {{…}}}}: {error}.'
            raise _bad_emit(ending, message) from None
        if emit.to not in aliases:
            message = f"{where} is for {emit.to[:200]!r}, which is no postset of this lane."
            raise _bad_emit(ending, f"{message} {suggest(emit.to[:200], aliases)}")
        emits.append((aliases[emit.to], emit.data))
    return emits


def _bad_emit(ending: Ending, message: str) -> Fault:
    return Fault("bad_emit", message, **fields_of(ending, brief=True) | {"success": False})


def result_of(inscription: Inscription, ending: Ending, output: str = "text") -> Result:
    """With the output "json", stdout is what a function would return."""
    if not ending.succeeded:
        raise fault_of(inscription, ending)
    emits = emits_of(inscription, ending) or None
    if output == "text":
        return Result(fields_of(ending), emits=emits)
    value = _parsed(ending) if ending.stdout.strip() else None
    items = value if type(value) is list else [value]
    if not all(item is None or type(item) is dict for item in items):
        found = "more than a token holds" if ending.cut else "something else"
        message = f"The command must print a JSON object, a list of them or nothing, not {found}."
        raise Fault("bad_result", message, **fields_of(ending, brief=True) | {"success": False})
    return Result(value, each=type(value) is list, emits=emits)


def batch_result(inscription: Inscription, tokens: list[Data], endings: list[Ending]) -> Result:
    """The plain fields are those of the last command, or of the first that failed."""
    failed = [ending for ending in endings if not ending.succeeded]
    # Several outputs are nowhere else, while one is in the plain fields.
    brief = bool(failed) or len(tokens) == 1
    rows = [
        {"id": token.get("id"), "status": _status(ending.succeeded)}
        | fields_of(ending, brief=brief)
        for token, ending in zip(tokens, endings, strict=False)
    ]
    summary: Data = {
        "status": _status(not failed),
        "durationMs": round(sum(ending.seconds for ending in endings) * 1000),
        "batchPrefix": inscription.id,
        "totalCommands": len(tokens),
        "successCount": len(endings) - len(failed),
        "failedCount": len(failed),
        "batchResults": encode(rows),
    }
    if failed:
        cut_short = [ending for ending in failed if ending.stop and ending.exit_code is not None]
        raise fault_of(inscription, (cut_short or failed)[0], **summary)
    emits = [emit for ending in endings for emit in emits_of(inscription, ending)]
    return Result(fields_of(endings[-1]) | summary, emits=emits or None)


def _status(succeeded: bool) -> str:
    return "SUCCESS" if succeeded else "FAILED"
