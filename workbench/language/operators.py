"""What the operators mean."""

import math
import operator
from collections.abc import Callable
from typing import Any

from workbench.language.values import NUMBERS, EvaluationError, equal, wrong_type

# About 4,200 digits: Python refuses to write much longer integers as text.
_MAX_BITS = 14_000

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def need_number(user: str, value: Any) -> Any:
    if type(value) in NUMBERS:
        return value
    advice = ""
    if isinstance(value, str):
        advice = "Convert it with number()."
        if user == "+":
            advice += " To join text, put placeholders side by side: ${a}${b}."
    elif value is None:
        advice = "Give it a fallback with default()."
    raise wrong_type(f"{user} needs a number", value, advice)


def calculate(operation: Callable[..., Any], *operands: Any) -> Any:
    """Run a numeric operation, and let only a number that JSON can hold come out."""
    try:
        result = operation(*operands)
    except ZeroDivisionError:
        raise EvaluationError(
            "Division by zero. Guard it with if(divisor == 0, a, b).", code="division_by_zero"
        ) from None
    except OverflowError:
        result = math.inf
    if type(result) is int:
        if result.bit_length() > _MAX_BITS:
            raise EvaluationError("The result has over 4,200 digits.", code="too_large")
    elif not math.isfinite(result):
        raise EvaluationError("The result is not a finite number.", code="non_finite")
    return result


def _arithmetic(symbol: str, operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        return calculate(operation, need_number(symbol, left), need_number(symbol, right))

    return apply


def _divide(left: float, right: float) -> float:
    exact = type(left) is int and type(right) is int and left % right == 0
    return left // right if exact else left / right


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def apply(left: Any, right: Any) -> bool:
        if type(left) in NUMBERS:
            return type(right) in NUMBERS and compare(left, right)
        return isinstance(left, str) and isinstance(right, str) and compare(left, right)

    return apply


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return part in whole and (isinstance(part, str) or any(equal(x, part) for x in whole))
    return isinstance(whole, (str, dict)) and isinstance(part, str) and part in whole


def need_truth(value: Any) -> bool:
    """Catches `${a OR b}` written as a fallback, which would otherwise quietly give false."""
    if value is None or isinstance(value, bool):
        return value is True
    raise wrong_type("AND, OR and NOT need true or false", value, "For a fallback, use default().")


OPERATORS: dict[str, Callable[..., Any]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    **{symbol: _ordering(compare) for symbol, compare in ORDERINGS.items()},
    "@>": _contains,
    "@": lambda part, whole: _contains(whole, part),
    "@()": lambda part, one: _contains(one if isinstance(one, list) else [one], part),
    "+": _arithmetic("+", operator.add),
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul),
    "/": _arithmetic("/", _divide),
    "%": _arithmetic("%", operator.mod),
    "-x": lambda value: -need_number("-", value),
    "[]": lambda *items: list(items),
}
