"""Regular expressions, bounded in size and time because a token may supply one."""

import re
from functools import lru_cache
from typing import Any

from workbench.language.values import EvaluationError, as_text, wrong_type

_TIMEOUT_SECONDS = 0.25
_MAX_LENGTH = 10_000
_MAX_EXPANSION = 20_000
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{[\s0]*+([0-9]++)[^{}]*+\}|\S", re.DOTALL)


def _expansion(pattern: str) -> int:
    """Roughly the compiled size. `regex` unrolls counted repeats, and compiling has no time-out."""
    groups, last = [0], 0
    for piece in _PIECE.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
            continue
        if count := piece[1]:
            groups[-1] -= last
            last = min(last * max(1, int(count[:12])), _MAX_EXPANSION + 1)
        else:
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    import regex

    if len(pattern) > _MAX_LENGTH or _expansion(pattern) > _MAX_EXPANSION:
        raise EvaluationError(
            "The regex is too large. Shorten it, or lower its repeat counts.", code="bad_regex"
        )
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, KeyError, OverflowError) as error:
        raise EvaluationError(f"The regex is not valid: {error}.", code="bad_regex") from None


def match(value: Any, pattern: Any) -> str:
    """Group 1 of the first match, else the whole match, else empty text."""
    if not isinstance(pattern, str):
        raise wrong_type("match() needs its regex as text", pattern)
    compiled = compile_pattern(pattern)
    try:
        # Keep the GIL, or other threads' work would count towards the time-out.
        found = compiled.search(as_text(value), timeout=_TIMEOUT_SECONDS, concurrent=False)
    except (TimeoutError, MemoryError):
        raise EvaluationError(
            f"match() gave up after {_TIMEOUT_SECONDS} s. Simplify the regex: "
            "nested repeats such as (a+)+ are the usual cause.",
            code="regex_timeout",
        ) from None
    if found is None:
        return ""
    text: str = found[1] if compiled.groups and found[1] is not None else found[0]
    return text
