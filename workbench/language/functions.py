"""The functions that expressions can call."""

import math
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any
from urllib.parse import quote

from workbench.language.operators import calculate, need_number
from workbench.language.paths import ENVELOPE, MISSING, OnMissing, child, follow
from workbench.language.patterns import match
from workbench.language.values import (
    NUMBERS,
    EvaluationError,
    TokenList,
    as_json,
    as_text,
    wrong_type,
)

_MAX_TEXT = 64 * 2**20
_MAX_PLACES = 300
_WHOLE = re.compile(r"[+-]?[0-9]{1,4000}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_ROUNDING = Context(prec=5000, rounding=ROUND_HALF_UP)


@dataclass(frozen=True, slots=True)
class Function:
    usage: str
    fewest: int
    most: float
    run: Callable[..., Any] | None = None
    """None when the compiler decides which arguments to evaluate."""
    plucks: bool = False
    """It reads a field of each item, so `run` first takes what to do about a missing one."""


def timestamp(epoch_seconds: float) -> str:
    """Always the same width, so that timestamps compare as text."""
    moment = datetime.fromtimestamp(epoch_seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _seconds(text: Any) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise wrong_type("seconds() needs a time such as 2030-01-31T09:30Z", text) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _check_length(length: int) -> None:
    if length > _MAX_TEXT:
        raise EvaluationError("The result would be over 64 MiB of text.", code="too_large")


def _escaping(escape: Callable[[Any], str]) -> Callable[[Any], str]:
    """Escaping can multiply a text's length each time that it is nested."""

    def run(value: Any) -> str:
        text = escape(value)
        _check_length(len(text))
        return text

    return run


def _urlencode(value: Any) -> str:
    return quote(as_text(value), safe="", errors="surrogatepass")


def _quote(value: Any) -> str:
    return shlex.quote(as_text(value))


def _on_text(change: Callable[[str], str]) -> Callable[[Any], str | None]:
    return lambda value: None if value is None else change(as_text(value))


def _len(value: Any) -> int:
    if not isinstance(value, (str, list, dict)):
        raise wrong_type("len() needs text, a list or an object", value)
    return len(value)


def _number(value: Any) -> Any:
    if value is None or type(value) in NUMBERS:
        return value
    if not isinstance(value, str):
        raise wrong_type("number() needs text or a number", value)
    if not (text := value.strip()):
        return None
    if not _DECIMAL.fullmatch(text):
        raise wrong_type("number() needs digits such as 42 or -1.5", value, "It is not a number.")
    return calculate(int if _WHOLE.fullmatch(text) else float, text)


def _round(value: Any, places: Any = 0) -> Any:
    """Halves go away from zero, as in a spreadsheet."""
    need_number("round()", value)
    if type(places) is not int or abs(places) > _MAX_PLACES:
        raise wrong_type(f"round() needs a whole number of places, up to {_MAX_PLACES}", places)
    exact = Decimal(repr(calculate(abs, value)))
    rounded = exact.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
    magnitude = calculate(int if places <= 0 or type(value) is int else float, rounded)
    return -magnitude if value < 0 and magnitude else magnitude


def _need_list(user: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise wrong_type(f"{user} needs a list", value)
    return value


def _pluck(on_missing: OnMissing, items: Any, field: Any) -> list[Any]:
    _need_list("Reading a field of each item", items)
    if not isinstance(field, str):
        raise wrong_type("The field's name must be text", field)
    tokens = type(items) is TokenList
    steps = field.split(".")
    if tokens and not (len(steps) > 1 and steps[0] in ENVELOPE):
        steps.insert(0, "data")
    values = []
    for position, item in enumerate(items):
        # A column may really be called "a.b", so the whole name goes first.
        value = child(item["data"] if tokens else item, field)
        if value is MISSING and (value := follow(item, steps)) is MISSING:
            value = on_missing({"list": items}, ["list", position, *steps])
        values.append(value)
    return values


def _filled(values: list[Any]) -> list[Any]:
    return [value for value in values if value is not None and value != ""]


def _sum(on_missing: OnMissing, items: Any, *field: Any) -> Any:
    values = _pluck(on_missing, items, *field) if field else _need_list("sum()", items)
    numbers = [need_number("sum()", value) for value in _filled(values)]
    return calculate(math.fsum if float in map(type, numbers) else sum, numbers)


def _extreme(pick: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    user = f"{pick.__name__}()"

    def run(on_missing: OnMissing, first: Any, *others: Any) -> Any:
        if not others:
            values = _filled(_need_list(user, first))
        elif isinstance(first, list) and len(others) == 1:
            values = _filled(_pluck(on_missing, first, *others))
        else:
            values = _filled([first, *others])
        if not all(isinstance(value, str) for value in values):
            values = [need_number(user, value) for value in values]
        return pick(values) if values else None

    return run


def _join(items: Any, separator: Any = ", ") -> str:
    texts, between = list(map(as_text, _need_list("join()", items))), as_text(separator)
    _check_length(sum(map(len, texts)) + len(between) * (len(texts) - 1))
    return between.join(texts)


def _merge(*objects: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for fields in _filled([*objects]):
        if not isinstance(fields, dict):
            raise wrong_type("merge() needs objects", fields)
        merged |= fields
    return merged


FUNCTIONS = {
    function.usage.partition("(")[0]: function
    for function in (
        Function("now()", 0, 0),
        Function("seconds(time)", 1, 1, _seconds),
        Function("default(value, fallback, ...)", 2, math.inf),
        Function("if(condition, then, otherwise)", 3, 3),
        Function("match(value, regex)", 2, 2, match),
        Function("json(value)", 1, 1, _escaping(as_json)),
        Function("urlencode(value)", 1, 1, _escaping(_urlencode)),
        Function("quote(value)", 1, 1, _escaping(_quote)),
        Function("lower(text)", 1, 1, _on_text(str.lower)),
        Function("upper(text)", 1, 1, _on_text(str.upper)),
        Function("trim(text)", 1, 1, _on_text(str.strip)),
        Function("string(value)", 1, 1, as_text),
        Function("number(text)", 1, 1, _number),
        Function("len(value)", 1, 1, _len),
        Function("abs(number)", 1, 1, lambda value: abs(need_number("abs()", value))),
        Function("round(number, places?)", 1, 2, _round),
        Function("sum(list, field?)", 1, 2, _sum, plucks=True),
        Function("min(list, field?) or min(a, b, ...)", 1, math.inf, _extreme(min), plucks=True),
        Function("max(list, field?) or max(a, b, ...)", 1, math.inf, _extreme(max), plucks=True),
        Function("pluck(list, field)", 2, 2, _pluck, plucks=True),
        Function("join(list, separator?)", 1, 2, _join),
        Function("merge(object, ...)", 1, math.inf, _merge),
    )
}
