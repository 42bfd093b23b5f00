"""Writing to the terminal. Whatever users' text holds, it is shown and never obeyed."""

import re
import sys
from typing import Any

# Control characters, those that reorder a line, and halves of surrogate pairs.
_UNSAFE = r"\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_TEXT, _IN_LINE = re.compile(f"[{_UNSAFE}]"), re.compile(rf"[\n{_UNSAFE}]")
_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+", re.IGNORECASE)


def _escaped(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def one_line(text: str) -> str:
    return text if text.isprintable() else _IN_LINE.sub(_escaped, text)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def say(text: str) -> None:
    """A result, on standard output."""
    encoding = sys.stdout.encoding
    shown = _IN_TEXT.sub(_escaped, text).encode(encoding, "backslashreplace").decode(encoding)
    print(shown, flush=True)


def say_json(*values: Any) -> None:
    """A line for each value, in UTF-8 whatever the locale."""
    from workbench.core.values import encode

    text = "".join(f"{encode(value)}\n" for value in values)
    sys.stdout.buffer.write(_IN_TEXT.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode())
    sys.stdout.buffer.flush()


def tell(message: str) -> None:
    """A note or an error, on standard error. It may quote a mistyped URL."""
    print(_IN_TEXT.sub(_escaped, without_passwords(message)), file=sys.stderr)


def note(message: str) -> None:
    tell(f"Note: {message}")
