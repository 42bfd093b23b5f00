"""Snapshots, for any thread. Reading never waits for the writer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workbench.engine.catalog import Catalog, Plans
from workbench.engine.transaction import Transaction
from workbench.errors import Refused, StorageError, WorkbenchError
from workbench.store.base import Store
from workbench.store.session import Session

MAX_IDLE_SESSIONS = 4


class Reader:
    def __init__(self, store: Store, plans: Plans) -> None:
        self._store, self._plans = store, plans
        self._idle: list[tuple[Session, Catalog]] = []
        self._closed = False

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        if self._closed:
            raise Refused("This model is closed. Open it again.")
        try:
            session, catalog = self._idle.pop()
        except IndexError:
            session, catalog = self._store.connect(), Catalog(self._plans)
        sound = False
        try:
            with session.transaction(write=False) as (head, now):
                catalog.refresh(session, head[2])
                yield Transaction(session, catalog, head, now)
            sound = True
        except WorkbenchError as error:
            sound = not isinstance(error, StorageError)
            raise
        finally:
            # After an interrupt or a lost connection, nobody knows what state it is in.
            if sound and not self._closed and len(self._idle) < MAX_IDLE_SESSIONS:
                self._idle.append((session, catalog))
            else:
                session.close()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()
