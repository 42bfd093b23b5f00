"""Take secrets out of a JSON value, in the spellings in which servers and programs echo them."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from html.entities import codepoint2name
from typing import Any

import msgspec

from workbench.core.values import MAX_DEPTH

REDACTED = "[redacted]"

# Anything shorter turns up inside ordinary words and numbers, which scrubbing would ruin.
_SHORTEST_MATCHED_ANYWHERE = 4
_SHORTEST_BASE64_FRAGMENT = 8
_PLAIN_RUN = re.compile("[A-Za-z0-9]+")
_NUMBER = re.compile(r"[+-]?[0-9]{1,300}(\.[0-9]+)?")
_BACKSLASH_LETTERS = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}


def scrub(value: Any, secrets: Iterable[str]) -> Any:
    """`value` with each secret replaced by REDACTED, in keys too. `value` is left as it was."""
    wanted = frozenset(secret.strip() for secret in secrets) - {""}
    return _scrubber(wanted).scrub(value) if wanted else value


class _Form:
    """One text to look for, however its punctuation is escaped."""

    def __init__(self, text: str) -> None:
        self._text = text
        # No escaping changes letters and digits, so a text without this run needs no search.
        self.clue: str = max(_PLAIN_RUN.findall(text), key=len, default="")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        pattern = "".join(map(_any_spelling, self._text))
        if len(self._text) < _SHORTEST_MATCHED_ANYWHERE:
            pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
        return re.compile(pattern)


class _Scrubber:
    def __init__(self, secrets: frozenset[str]) -> None:
        texts = secrets.union(*map(_base64_forms, secrets))
        self._forms = [_Form(text) for text in texts]
        # Read as a number, a secret loses its leading zeros, and as a float its last digits.
        self._numbers = {
            number
            for secret in filter(_NUMBER.fullmatch, secrets)
            for number in (float(secret), float(secret) if "." in secret else int(secret))
        }

    def scrub(self, value: Any) -> Any:
        forms = self._forms
        # Nearly every value is clean, and one pass over its JSON shows that without a walk.
        with suppress(TypeError, ValueError, RecursionError):
            whole = msgspec.json.encode(value)
            forms = [form for form in forms if form.clue.encode() in whole]
        return self._walk(value, forms, 0) if forms or self._numbers else value

    def _walk(self, value: Any, forms: list[_Form], depth: int) -> Any:
        # No token may nest this deep, and going on would overflow the stack.
        if depth > 2 * MAX_DEPTH:
            return REDACTED
        if isinstance(value, str):
            return _redact(value, forms)
        if isinstance(value, list | tuple):
            return [self._walk(item, forms, depth + 1) for item in value]
        if isinstance(value, dict):
            clean: dict[Any, Any] = {}
            for key, item in value.items():
                name = self._walk(key, forms, depth)
                if name in clean:
                    name = f"{name} {len(clean) + 1}"
                clean[name] = self._walk(item, forms, depth + 1)
            return clean
        if isinstance(value, int | float) and not isinstance(value, bool):
            digits = str(value)
            if value in self._numbers or _redact(digits, forms) != digits:
                return REDACTED
        return value


_scrubber = lru_cache(maxsize=256)(_Scrubber)


def _redact(text: str, forms: list[_Form]) -> str:
    # Find everything first: replacing one secret could break up another that overlaps it.
    spans = [
        match.span() for form in forms if form.clue in text for match in form.pattern.finditer(text)
    ]
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += text[done:start], REDACTED
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _base64_forms(secret: str) -> Iterator[str]:
    if len(secret) < _SHORTEST_MATCHED_ANYWHERE:
        return
    raw = _utf8(secret)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield (alone := encode(raw).decode())
        yield alone.rstrip("=")
        # Inside a longer message it starts at one of three offsets, and shares its end digits.
        for offset in range(3):
            first, last = (8 * offset + 5) // 6, 8 * (offset + len(raw)) // 6
            if last - first >= _SHORTEST_BASE64_FRAGMENT:
                yield encode(bytes(offset) + raw)[first:last].decode()


@lru_cache(maxsize=1024)
def _any_spelling(character: str) -> str:
    """A pattern for the character as itself, or escaped for a URL, JSON, a repr or HTML."""
    if _PLAIN_RUN.match(character):
        return character
    code, raw = ord(character), _utf8(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    slashes = r"\\{1,4}"
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in raw),
        "".join(f"{slashes}u{unit}" for unit in units),
        "".join(f"{slashes}x{byte:02x}" for byte in raw),
        f"&#0*{code};",
        f"&#x0*{code:x};",
    ]
    if name := "apos" if character == "'" else codepoint2name.get(code):
        escapes.append(f"&{name};")
    spellings = [f"(?i:{'|'.join(escapes)})", re.escape(character)]
    if character in "\"'/\\" or character in _BACKSLASH_LETTERS:
        spellings.insert(0, slashes + re.escape(_BACKSLASH_LETTERS.get(character, character)))
    if character in " +":
        # Forms write a space as a plus, and servers read a plus as a space.
        spellings += "[ +]", "%2[0bB]"
    if len(raw) > 1:
        # Servers read the bytes of a header as Latin-1.
        spellings.append(re.escape(raw.decode("latin-1")))
    return f"(?:{'|'.join(spellings)})"
