"""Source text: its limits, its placeholders and escapes, and errors that point into it."""

import re

from workbench.errors import Invalid

MAX_BYTES = 64 * 1024
MAX_DEPTH = 100
ESCAPE_ADVICE = "For a literal ${, write \\${."

QUOTED = r""""(?:[^"\\]++|\\[\s\S])*+"|'(?:[^'\\]++|\\[\s\S])*+'"""
_INSIDE_PLACEHOLDER = re.compile(QUOTED + r"""|`[^`]*+`|[{}"'`]""")
_ESCAPE = re.compile(r"""((?:\\u[0-9a-fA-F]{4})+)|\\([\\"'/nrtf])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_CONTEXT = 60


def invalid_at(source: str, at: int, message: str) -> Invalid:
    """An error that shows the part of the source around `at`, with a caret under it."""
    before = source[max(0, at - _CONTEXT) : at].rpartition("\n")[2]
    after = source[at : at + _CONTEXT].partition("\n")[0]
    line = (before + after).replace("\t", " ")
    return Invalid(f"{message}\n  {line}\n  {' ' * len(before)}^", position=at)


def check_size(source: str) -> None:
    if len(source) > MAX_BYTES or len(source.encode("utf-8", "surrogatepass")) > MAX_BYTES:
        raise Invalid(
            f"The expression that starts {source[:30]!r} is over the limit of 64 KiB. "
            "Put long values in a token, and refer to them there.",
            limit=MAX_BYTES,
        )


def split_placeholders(text: str) -> list[str]:
    """Plain text at even positions, and each `${…}` as written at odd ones."""
    pieces: list[str] = []
    plain: list[str] = []
    done = 0
    while (start := text.find("${", done)) >= 0:
        before = text[done:start]
        backslashes = len(before) - len(before.rstrip("\\"))
        plain.append(before[: len(before) - backslashes + backslashes // 2])
        if backslashes % 2:
            plain.append("${")
            done = start + 2
        else:
            done = _end_of_placeholder(text, start)
            pieces += "".join(plain), text[start:done]
            plain = []
    return [*pieces, "".join([*plain, text[done:]])]


def _end_of_placeholder(text: str, start: int) -> int:
    depth = 0
    for found in _INSIDE_PLACEHOLDER.finditer(text, start):
        mark = found.group()
        if mark in ('"', "'", "`"):
            raise invalid_at(text, found.start(), f"This quote is never closed. {ESCAPE_ADVICE}")
        depth += (mark == "{") - (mark == "}")
        if depth == 0:
            return found.end()
        if found.end() - start > MAX_BYTES:
            check_size(text[start : found.end()])
    raise invalid_at(text, start, f"This placeholder has no closing }}. {ESCAPE_ADVICE}")


def unescape(raw: str) -> str:
    r"""A string literal's value. Other escapes, such as a regex's \d and \b, stay as written."""
    return _ESCAPE.sub(_unescaped, raw)


def _unescaped(escape: re.Match[str]) -> str:
    if units := escape[1]:
        return bytes.fromhex(units.replace("\\u", "")).decode("utf-16-be", "surrogatepass")
    return _CONTROLS.get(escape[2], escape[2])
