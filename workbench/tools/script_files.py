"""Reading a script from a file, and telling what runs it."""

import codecs
import re
import tokenize
from io import BytesIO
from pathlib import Path

from workbench.errors import Invalid
from workbench.tools.definitions import MAX_DEFINITION_BYTES

_RUNTIMES = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".js": "node",
    ".cjs": "node",
    ".mjs": "node",
    ".rb": "ruby",
    ".pl": "perl",
    ".r": "Rscript",
}
_SHEBANG = re.compile(r"\ufeff?#!\s*(?:\S*/env\s+(?:-S\s+)?)?(\S+)")


def read_script(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_DEFINITION_BYTES + 1)
    except OSError as error:
        raise Invalid(f"The script {path} cannot be read: {error.strerror}. Check it.") from None
    if len(content) > MAX_DEFINITION_BYTES:
        raise Invalid(f"The script {path} is over the limit of 1 MiB. Install it as a package.")
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16")
        return content.decode(tokenize.detect_encoding(BytesIO(content).readline)[0])
    except (UnicodeDecodeError, SyntaxError):
        # A wrong guess at the encoding would change what the script does.
        raise Invalid(f"The script {path} is not UTF-8 text. Save it as UTF-8.") from None


def refuse_file_name(source: str) -> None:
    """`job.py` is also valid Python, which would fail only when it runs."""
    if re.fullmatch(r"\S+", source) and Path(source).suffix.lower() in _RUNTIMES:
        raise Invalid(
            f"{source!r} looks like a file's name, but text is taken for the script itself. Write "
            f"pathlib.Path({source!r})."
        )


def runtime_of(source: str, suffix: str = "") -> str:
    if shebang := _SHEBANG.match(source):
        # Only the executor's own Python is sure to exist there.
        return (
            "python" if re.fullmatch(r"(/usr(/local)?/bin/)?python3?", shebang[1]) else shebang[1]
        )
    return _RUNTIMES.get(suffix.lower(), "python")
