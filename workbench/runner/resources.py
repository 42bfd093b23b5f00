"""What one process has for one open model: functions, mocks, secrets and clients."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

from workbench.engine.catalog import Catalog
from workbench.vault import Vault

T = TypeVar("T")


class LocalResources:
    def __init__(self, catalog: Catalog, vault: Vault, vault_name: str) -> None:
        self.local: dict[Any, Any] = {}
        self.vault, self.vault_name = vault, vault_name
        self._catalog, self._watch = catalog, vault.watch(vault_name)
        self._clients: dict[Any, asyncio.Task[Any]] = {}
        self._open = AsyncExitStack()

    def setting(self, name: str) -> Any:
        return self._catalog.settings.get(name)

    def secrets(self, lane: str) -> Mapping[str, str]:
        """Never waits for a network: the writer and the event loop ask before every claim."""
        return self._watch.get(lane)

    async def shared(self, key: Any, create: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        opening = self._clients.get(key)
        if opening is None or (opening.done() and (opening.cancelled() or opening.exception())):
            opening = asyncio.create_task(self._open.enter_async_context(create()))
            self._clients[key] = opening
        # One fire's time-out must not cancel the client that the others wait for.
        client: T = opening.result() if opening.done() else await asyncio.shield(opening)
        return client

    async def close(self) -> None:
        self._watch.close()
        await self._open.aclose()
