"""Writing fields and values as ArcQL."""

import json
import re
from typing import Any

from workbench.learning.values import Path

# Inside quotes, ${ would begin a placeholder, and \b is left alone for regexes.
_NEEDS_CODE = re.compile(r"\\.|\$\{")
_CODES = {"${": "\\u0024{", "\\b": "\\u0008"}


def literal(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _NEEDS_CODE.sub(lambda found: _CODES.get(found[0], found[0]), text)


def field(path: Path) -> str:
    return "$" + "".join(
        f".{name}" if name.isascii() and name.isidentifier() else f"[{literal(name)}]"
        for name in path
    )
