"""The tokens in the body of a webhook's delivery."""

import json
import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl

from msgspec import DecodeError
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from workbench.core.values import Data, decode
from workbench.errors import Invalid

MAX_ITEMS = 10_000
MAX_UNPACKED_BYTES = 32 * 2**20

_FORM = "application/x-www-form-urlencoded"
_JSON_LINES = ("ndjson", "jsonl", "jsonlines")


async def read_items(headers: Headers, body: bytes) -> list[Data]:
    """One item for each element of a JSON array, and one for any other body."""
    declared = Message()
    declared["content-type"] = headers.get("content-type", "")
    kind, charset = declared.get_content_type(), declared.get_content_charset()
    body = _unpacked(body, headers.get("content-encoding", "").lower())
    if kind == "multipart/form-data":
        value = await _multipart(headers, body)
    else:
        value = _value(_text(body, charset), kind, charset)
    values = value if isinstance(value, list) else [value]
    _require_few(len(values), "items")
    return [item if isinstance(item, dict) else {"value": item} for item in values]


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding not in ("gzip", "deflate"):
        return body
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
    with suppress(zlib.error):
        unpacked = unpacker.decompress(body, MAX_UNPACKED_BYTES)
        if unpacker.eof and not unpacker.unused_data:
            return unpacked
    raise Invalid(
        f"The body is not one whole {encoding} stream of at most {MAX_UNPACKED_BYTES >> 20} MiB. "
        "Send less at once, or send it uncompressed."
    )


def _text(body: bytes, charset: str | None) -> str:
    # Windows PowerShell sends its own code page, and does not say so.
    for encoding in (charset, json.detect_encoding(body), "cp1252"):
        with suppress(LookupError, ValueError):
            if encoding and "\0" not in (text := body.decode(encoding)):
                return text.removeprefix("\ufeff")
    raise Invalid("The body is not text. Send JSON, a form or plain text, in UTF-8.")


def _value(text: str, kind: str, charset: str | None) -> Any:
    if not text.strip():
        return {}
    if kind.endswith(_JSON_LINES):
        lines = [line for line in text.split("\n") if line.strip()]
        _require_few(len(lines), "items")
        return [_json(line) for line in lines]
    # `curl -d` calls JSON a form, and some services call it text.
    looks_like_json = text.lstrip().startswith(("{", "["))
    if kind.endswith("json") or (looks_like_json and kind == _FORM):
        return _json(text)
    if looks_like_json:
        with suppress(Invalid):
            return _json(text)
    if kind == _FORM and "=" in text:
        _require_few(text.count("&") + 1, "fields")
        return _form(_pairs(text.rstrip("\r\n"), charset))
    return {"text": text}


def _json(text: str) -> Any:
    try:
        return decode(text)
    except (DecodeError, ValueError, RecursionError) as error:
        raise Invalid(
            f"The body cannot be read as JSON ({error}). Correct it, or send it as text/plain."
        ) from None


def _pairs(text: str, charset: str | None) -> list[tuple[str, str]]:
    with suppress(LookupError, ValueError):
        return parse_qsl(text, True, encoding=charset or "utf-8", errors="strict")
    return parse_qsl(text, True, encoding="cp1252")


async def _multipart(headers: Headers, body: bytes) -> Any:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(headers, stream(), max_fields=MAX_ITEMS, max_part_size=len(body))
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Invalid(f"The form cannot be read ({error}). Correct it, or send JSON.") from None
    pairs: list[tuple[str, Any]] = []
    for name, part in form.multi_items():
        if isinstance(part, str):
            pairs.append((name, part))
        else:
            about = {"filename": part.filename, "content_type": part.content_type}
            pairs.append((name, about | {"base64": b64encode(await part.read()).decode()}))
    await form.close()
    # The parser drops a part that is cut off, and says nothing.
    if not body.rstrip().endswith(b"--"):
        raise Invalid("The form is cut off: it has no closing boundary. Send it again.")
    return _form(pairs)


def _form(pairs: Iterable[tuple[str, Any]]) -> Any:
    gathered = defaultdict(list)
    for name, value in pairs:
        gathered[name].append(value)
    fields = {name: values if len(values) > 1 else values[0] for name, values in gathered.items()}
    # This is how GitHub sends JSON by default.
    if list(fields) == ["payload"] and isinstance(fields["payload"], str):
        with suppress(Invalid):
            if isinstance(payload := _json(fields["payload"]), dict | list):
                return payload
    return fields


def _require_few(count: int, what: str) -> None:
    if count > MAX_ITEMS:
        raise Invalid(
            f"A delivery holds at most {MAX_ITEMS:,} {what}, but this one has {count:,}. Split it."
        )
