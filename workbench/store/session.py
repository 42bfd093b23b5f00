"""One database connection, running compiled statements on the driver itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

from sqlalchemy import ClauseElement, Dialect, Select, Table, Text, cast, func, select
from sqlalchemy.sql.compiler import SQLCompiler

from workbench.core.values import decode, encode
from workbench.errors import StorageError

Row = tuple[Any, ...]
OnConflict = Literal["fail", "ignore", "replace"]
Compiled = WeakKeyDictionary[ClauseElement, tuple[str, dict[str, Any]]]


@lru_cache(maxsize=256)
def _packed(statement: "Select[*Row]", gather: str) -> "Select[*Row]":
    return select(*(cast(getattr(func, gather)(column), Text) for column in statement.subquery().c))


def raise_hidden_interrupt(error: Exception) -> None:
    """A driver that is interrupted can fail to clean up, and raise that failure instead."""
    if isinstance(error.__context__, KeyboardInterrupt):
        raise error.__context__ from None


class Session(ABC):
    """Used by one thread at a time."""

    dialect: Dialect
    driver_error: type[Exception]
    compiled: Compiled
    gather: str
    """The aggregate function that makes a JSON array."""

    def sql(self, statement: ClauseElement, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The statement's text, and all its parameters. A list travels as JSON."""
        known = self.compiled.get(statement)
        if known is None:
            compiler = statement.compile(dialect=self.dialect)
            assert isinstance(compiler, SQLCompiler)
            fixed = {
                name: bind.value for bind, name in compiler.bind_names.items() if not bind.required
            }
            known = self.compiled[statement] = (compiler.string, fixed)
        for name, value in given.items():
            if type(value) is list:
                given[name] = encode(value)
        return known[0], known[1] | given

    @abstractmethod
    def rows(self, statement: ClauseElement, **given: Any) -> list[Row]: ...

    def row(self, statement: ClauseElement, **given: Any) -> Row | None:
        return next(iter(self.rows(statement, **given)), None)

    def column(self, statement: ClauseElement, **given: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **given)]

    def columns(self, statement: "Select[*Row]", **given: Any) -> dict[str, list[Any]]:
        """A large result, column by column. Floats keep 15 digits.

        The database packs each column as JSON, in one step that leaves the GIL to other threads.
        """
        [row] = self.rows(_packed(statement, self.gather), **given)
        names = statement.selected_columns.keys()
        return {name: decode(text or "[]") for name, text in zip(names, row, strict=True)}

    @abstractmethod
    def run(self, statement: ClauseElement, **given: Any) -> None: ...

    @abstractmethod
    def insert(self, table: Table, rows: Sequence[Row], on_conflict: OnConflict = "fail") -> None:
        """Rows give the table's first columns, in order."""

    @abstractmethod
    def begin(self, *, write: bool) -> tuple[Row, float]:
        """Start a snapshot, or take the model's write lock. Gives the head row and the time."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None:
        """End the transaction, if there is one. Never raises."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def explain(self, error: Exception) -> StorageError:
        """The driver's error, as the cause and the next step."""

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[tuple[Row, float]]:
        """Whatever was not committed by the end is rolled back."""
        try:
            yield self.begin(write=write)
        except self.driver_error as error:
            raise_hidden_interrupt(error)
            raise self.explain(error) from error
        finally:
            self.rollback()
