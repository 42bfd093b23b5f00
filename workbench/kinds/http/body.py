"""A body template. Its content type decides how values are escaped."""

import html
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from workbench.errors import Invalid
from workbench.kinds.http.fields import (
    Fields,
    Pairs,
    Parts,
    form_encoded,
    lone_placeholder,
    percent_encoded,
    placeholders,
    plain,
)
from workbench.language import Placeholder, Scope

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
XML = "application/xml"
TEXT = "text/plain; charset=utf-8"

_FORM_OUTLINE = re.compile(r"[\w.%\[\]-]+=[^\s&]*(&[\w.%\[\]-]+=[^\s&]*)*")
_JSON_START = re.compile(r'\s*(\{|\[\s*["{\[\]0-9-])')
_JSON_ESCAPE = re.compile(r"\\.", re.DOTALL)


class BodyTemplate:
    def __init__(self, source: Any, content_type: str | None, fields: Fields) -> None:
        self._declared = content_type
        media = (content_type or "").partition(";")[0].strip().lower()
        self._render: Callable[[Scope], Any]
        self.parts: Parts
        if isinstance(source, str):
            self.parts = fields.text(source)
            self._render = self._compile_text(media)
        elif media == FORM and isinstance(source, dict):
            pairs = Pairs(source, fields)
            self._render, self.parts = pairs.render, pairs.parts
        elif not media or "json" in media:
            render, self.parts = fields.value(source)
            self._render = lambda scope: _json(render(scope))
            self._declared = content_type or JSON
        else:
            raise Invalid(
                f"body is an object, which is sent as JSON or as a form, not as {media}. "
                "Change the Content-Type header, or write the body as text."
            )

    def render(self, scope: Scope) -> tuple[bytes, str]:
        """The content and its type."""
        value = self._render(scope)
        if isinstance(value, str):
            return value.encode(), self._declared or TEXT
        return _json(value).encode(), self._declared or JSON

    def _compile_text(self, media: str) -> Callable[[Scope], Any]:
        parts = self.parts
        if lone := lone_placeholder(parts):
            if not media and lone.function == "json":
                self._declared = JSON
            return partial(_whole_body, lone, media)
        if not media:
            media = self._declared = _guess_type(parts)
        if not any(placeholders(parts)):
            return partial(plain, parts)
        if "json" in media:
            return _compile_json(parts, one_per_line="ndjson" in media or "jsonl" in media)
        if media == FORM:
            return partial(percent_encoded, parts)
        if media.endswith(("xml", "html")):
            return partial(_markup, parts)
        if media.startswith("multipart/"):
            raise Invalid(
                "body is multipart, where a value cannot be escaped. Send JSON or a form instead."
            )
        return partial(plain, parts)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _guess_type(parts: Parts) -> str:
    outline = "".join(part if isinstance(part, str) else "0" for part in parts)
    if _JSON_START.match(outline):
        return JSON
    if outline.lstrip().startswith("<"):
        return XML
    return FORM if _FORM_OUTLINE.fullmatch(outline) else TEXT


def _whole_body(placeholder: Placeholder, media: str, scope: Scope) -> Any:
    value = placeholder.evaluate(scope)
    if media == FORM and isinstance(value, dict):
        return form_encoded(value)
    if "json" in media and isinstance(value, str) and placeholder.function != "json":
        return value if _JSON_START.match(value) else _json(value)
    return value


def _markup(parts: Parts, scope: Scope) -> str:
    return "".join(p if isinstance(p, str) else html.escape(plain([p], scope)) for p in parts)


def _compile_json(parts: Parts, *, one_per_line: bool) -> Callable[[Scope], str]:
    pieces: list[Callable[[Scope], str]] = []
    outline, quoted = "", False
    for part in parts:
        if isinstance(part, str):
            quoted ^= _JSON_ESCAPE.sub("", part).count('"') % 2 == 1
            outline += part
            pieces.append(partial(plain, [part]))
        else:
            # Neither stand-in can finish an escape or a number that the text before it began.
            outline += "?" if quoted else "null"
            pieces.append(partial(_inside_quotes if quoted else _outside_quotes, part))
    try:
        (msgspec.json.Decoder().decode_lines if one_per_line else msgspec.json.decode)(outline)
    except msgspec.DecodeError as error:
        raise Invalid(
            f"body is not JSON once its placeholders are filled ({error}). Correct it, write it "
            "as an object, or give it another Content-Type header."
        ) from None
    return lambda scope: "".join(piece(scope) for piece in pieces)


def _inside_quotes(placeholder: Placeholder, scope: Scope) -> str:
    return _json(plain([placeholder], scope))[1:-1]


def _outside_quotes(placeholder: Placeholder, scope: Scope) -> str:
    value = placeholder.evaluate(scope)
    return value if placeholder.function == "json" and isinstance(value, str) else _json(value)
