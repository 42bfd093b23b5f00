"""What the engine needs from a place to keep a model."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from pathlib import Path

from workbench.store.session import Session

COPY = "copy of "
"""Put before the file identity that a backup holds, so that it never passes for the original."""


class Store(ABC):
    name: str
    address: str
    """The same for every way of naming this model, and free of passwords."""
    url: str | None = None
    """For a database server, as it was given: it may hold a password."""
    one_machine: bool
    """Whether every process that opens it can see the others' file locks."""
    lock_folder: Path

    @abstractmethod
    def prepare(self) -> None:
        """Create or migrate the schema. Refuses what is damaged, foreign or too new."""

    @abstractmethod
    def connect(self) -> Session: ...

    @abstractmethod
    def ticks(self) -> AsyncIterator[int]:
        """The commit count, whenever it may have changed."""

    def file_identity(self) -> str:
        """Changes when the model is copied."""
        return self.address

    @abstractmethod
    def reclaim_space(self) -> None:
        """Give the room that deleted rows took back to the file system."""

    @abstractmethod
    def check_integrity(self) -> list[str]:
        """Damage that the database itself can find."""
