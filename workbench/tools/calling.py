"""Calling a user's function: the same arguments, results and faults in a kernel as in a script."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from workbench.core.outcome import Fault, Result
from workbench.core.values import decode, encode_given, shorten
from workbench.errors import Invalid

# Mistakes in the code or the data, which a second try would only repeat.
_LASTING = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def bound_call(
    function: Callable[..., Any],
    aliases: Sequence[str],
    values: list[Any],
    *,
    by_name: bool,
    frame: bool,
) -> Callable[[], Any]:
    if frame:
        from workbench.files import records_frame

        values = [records_frame(value) if isinstance(value, list) else value for value in values]
    if by_name:
        return partial(function, **dict(zip(aliases, values, strict=True)))
    return partial(function, *values)


def result_of(returned: Any) -> Result:
    try:
        if type(returned) is not dict:
            if hasattr(returned, "iterrows"):
                from workbench.files import frame_records

                returned = frame_records(returned)
            elif hasattr(returned, "to_dict"):
                returned = returned.to_dict()
            if isinstance(returned, list | tuple | Iterator):
                return Result([_token_data(item) for item in returned], each=True)
        return Result(_token_data(returned))
    except Invalid as error:
        raise Fault("bad_result", f"The function's result cannot be a token. {error}") from None


def _token_data(returned: Any) -> Any:
    data = decode(encode_given(returned))
    if type(data) is not dict and data is not None:
        raise Invalid(
            f"It returned a {type(returned).__name__}. Return a dict, a list of dicts, a "
            "DataFrame or None."
        )
    return data


def fault_of(error: BaseException, caller: dict[str, Any]) -> Fault:
    """`caller` holds the globals of the frames that lead up to the user's own."""
    frames = error.__traceback__
    while frames and (
        frames.tb_frame.f_globals is caller or frames.tb_frame.f_globals is globals()
    ):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames, limit=-8))
    return Fault(
        "exception",
        _printable(f"{type(error).__name__}: {error}"),
        passing=not isinstance(error, _LASTING),
        traceback=shorten(_printable(trace), 8000),
    )


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
