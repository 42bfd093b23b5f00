"""Hands one call to a `concurrent.futures` executor, or to a Dask client."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Executor
from typing import Any
from uuid import uuid4

from workbench.core.outcome import Outage


class _Task:
    def __init__(self, name: str, call: Callable[[], Any]) -> None:
        self.__name__, self._call, self._id = name, call, uuid4().hex

    def __call__(self) -> Any:
        return self._call()

    def __dask_tokenize__(self) -> str:
        # Dask would otherwise run the calls for equal tokens only once.
        return self._id

    def __reduce__(self) -> tuple[Any, ...]:
        # By value: a worker cannot import a notebook's function, or may hold an older one.
        import cloudpickle  # type: ignore[import-untyped]

        return cloudpickle.loads, (cloudpickle.dumps(self._call),)


def run_on(executor: Executor, name: str, call: Callable[[], Any]) -> Any:
    """Raises what the call raises, or Outage when the executor is gone."""
    try:
        future = executor.submit(_Task(name, call))
    except Exception as error:
        # Dask pickles at once, and a function that cannot travel is no fault of the token either.
        raise _unavailable(name, error) from None
    try:
        return future.result()
    except CancelledError as error:
        raise _unavailable(name, error) from None


def _unavailable(name: str, error: BaseException) -> Outage:
    return Outage(
        "no_executor",
        f"The executor cannot run {name!r} ({type(error).__name__}: {error}). Run the lane's cell "
        "again with one that works.",
    )
