"""The one way in to a model, local or remote."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

if TYPE_CHECKING:
    from workbench.kinds.python import NotebookFunction


class FeedPage(TypedDict):
    events: list[dict[str, Any]]
    cursor: str


class Connection(Protocol):
    name: str

    @property
    def closed(self) -> bool: ...

    def call(
        self,
        operation: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Any:
        """Run an operation. Repeating a write with the same `key` returns its first result.

        A long operation may tell `progress` how many items it has done.
        """

    def follow(
        self, cursor: str | None = None, *, timeout: float = 0, limit: int = 500
    ) -> FeedPage:
        """The events after `cursor`, waiting up to `timeout` seconds for one.

        With no cursor it returns at once, with no events and the cursor of the present.
        """

    def hosting(
        self, inscription: Mapping[str, Any], function: "NotebookFunction"
    ) -> AbstractContextManager[None]:
        """Run this function for the python lane that the block deploys, until closed."""

    def close(self) -> None: ...
