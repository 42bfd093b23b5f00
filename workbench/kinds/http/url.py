"""A URL template. Where a placeholder stands decides what its value may be."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

from workbench.core.outcome import Fault
from workbench.errors import Invalid
from workbench.kinds.http.fields import (
    Fields,
    Parts,
    lone_placeholder,
    percent_encoded,
    placeholders,
    plain,
    reads_credentials,
    reads_data,
)
from workbench.language import Placeholder, Scope

_Render = Callable[[Scope], str]

# The template is split up as text in which this character stands for each placeholder.
_HOLE = "\0"
_TEMPLATE = re.compile(
    r"(?:(?P<base>\0)|(?P<scheme>https?://)(?P<host>[^/?#]+))(?P<path>[^?#]*)(?P<query>[^#]*).*",
    re.IGNORECASE,
)
# In "https://example.com${path}" the host is complete, so the placeholder is no part of it.
_COMPLETE_HOST = re.compile(r"(localhost|.*\.[^\0]*[^\0.:-]|.+:[0-9]+)(?=\0+$)")
_ORIGIN = re.compile(r"https?://[^/?#]+", re.IGNORECASE)
_HOST_PART = re.compile(r"[\w.-]*(:[0-9]+)?|\[[0-9a-fA-F:.]+\](:[0-9]+)?")
_DOT_SEGMENTS = (".", "..")


class UrlTemplate:
    def __init__(self, source: str, fields: Fields, where: str = "url") -> None:
        if re.match(r"\s*\w+://[^/?#]*@", source):
            raise Invalid(
                f"{where} holds a login. Use auth of type 'basic' with ${{credentials.NAME}}, and "
                "call lane.set_credentials(NAME=...)."
            )
        self.parts = fields.text(source.strip())
        outline = "".join(part if isinstance(part, str) else _HOLE for part in self.parts)
        match = source.strip().isprintable() and _TEMPLATE.fullmatch(outline)
        if not match or (match["base"] and match["path"].startswith(":")):
            raise Invalid(
                f"{where} must be one line that starts with http:// or https:// and a host, or "
                "with a placeholder that gives a URL, such as ${input.data.url}."
            )
        holes = placeholders(self.parts)

        def fill(text: str) -> Parts:
            pieces = filter(None, re.split(f"({_HOLE})", text))
            return [next(holes) if piece == _HOLE else piece for piece in pieces]

        host, path = match["host"] or "", match["path"]
        if complete := _COMPLETE_HOST.match(host):
            host, path = complete[0], host[complete.end() :] + path
        self._scheme = match["scheme"]
        self._start = fill(match["base"] or host)
        first, *segments = map(fill, path.split("/"))
        self._allow_empty = fields.missing == "empty"
        self._path: list[_Render] = [
            partial(_continuation, first),
            *(partial(self._segment, segment) for segment in segments),
        ]
        self._query = fill(match["query"].removeprefix("?"))
        self.host_from_data = reads_data(self._start)

    @property
    def secret_base(self) -> Placeholder | None:
        """The leading placeholder, where a credential is itself the URL."""
        is_secret = not self._scheme and reads_credentials(self._start)
        return lone_placeholder(self._start) if is_secret else None

    def render(self, scope: Scope) -> str:
        start = self._scheme + _host(self._start, scope) if self._scheme else self._base(scope)
        url = start
        for piece in (render(scope) for render in self._path):
            if piece and "?" in url:
                raise _bad_url("The URL has a query already, so no path can be added to it.")
            url = (url.removesuffix("/") if url == start and piece[:1] == "/" else url) + piece
        if _origin(url) != _origin(start):
            raise _bad_url("What follows the host in the URL must start with '/' or '?'.")
        return with_query(url, percent_encoded(self._query, scope))

    def _base(self, scope: Scope) -> str:
        base = plain(self._start, scope).strip().partition("#")[0]
        if not _origin(base):
            raise _bad_url("The URL must start with http:// or https:// and a host.", url=base)
        return base

    def _segment(self, parts: Parts, scope: Scope) -> str:
        segment = percent_encoded(parts, scope)
        # Escaping cannot help here: servers treat %2E%2E as "..", and "/users/" as all users.
        moves = unquote(segment) in _DOT_SEGMENTS or not (segment or self._allow_empty)
        if moves and any(placeholders(parts)):
            raise _bad_url(
                f"A value in the URL's path is {repr(segment) if segment else 'empty'}, which "
                "would address something else. Correct the token."
            )
        return f"/{segment}"


def with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def _origin(url: str) -> str | None:
    match = _ORIGIN.match(url)
    return match[0] if match else None


def _host(parts: Parts, scope: Scope) -> str:
    pieces = [plain([part], scope) for part in parts]
    for part, piece in zip(parts, pieces, strict=True):
        if not isinstance(part, str) and not _HOST_PART.fullmatch(piece):
            raise _bad_url("A value in the URL's host is not a host name.", value=piece)
    return "".join(pieces)


def _continuation(parts: Parts, scope: Scope) -> str:
    """What directly follows the host or the base URL: a whole path, with its slashes."""
    text = plain(parts, scope).partition("#")[0]
    segments = re.split(r"[/\\]", unquote(text.partition("?")[0]))
    if any(segment in _DOT_SEGMENTS for segment in segments):
        raise _bad_url("The path has a '.' or '..' in it, which would address something else.")
    return text


def _bad_url(message: str, **facts: str) -> Fault:
    return Fault("bad_url", message, passing=False, **facts)
