"""An LLM behind a provider's API: paying for its calls, and telling an outage from a fault."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.core.outcome import Outage, Usage
from workbench.llm.endpoint import Endpoint
from workbench.llm.exchange import Message, Payer, Reply, Request
from workbench.llm.rejection import Rejection

if TYPE_CHECKING:
    from workbench.llm.providers.base import Api

# A real call, because an overloaded provider still lists its LLMs. OpenAI takes no fewer tokens.
PROBE = Request((Message("user", "Say OK."),), max_tokens=16)
_PROBE_TIMEOUT = 20.0


@dataclass(frozen=True)
class ServedLLM:
    endpoint: Endpoint

    @property
    def label(self) -> str:
        return self.endpoint.label

    @property
    def identity(self) -> str:
        return f"{self.label} {self.endpoint.address}"

    async def ask(self, request: Request, payer: Payer) -> Reply:
        if self.endpoint.secret:
            payer.conceal(self.endpoint.secret)
        line = await payer.resources.shared(self.endpoint, lambda: _open_line(self.endpoint))
        return await line.ask(request, payer)


class _Line:
    """What all the fires that call one endpoint share."""

    def __init__(self, endpoint: Endpoint) -> None:
        # Slow: this loads an SDK, the price list and the system's certificates.
        from workbench.llm.prices import Tariff

        self._endpoint = endpoint
        self._tariff = Tariff(endpoint)
        provider = import_module(f"workbench.llm.providers.{endpoint.provider}")
        self.api: Api[object] = provider.API(endpoint)
        self._probing = asyncio.Lock()
        self._probed_at = -1.0
        self._probe_rejection: Rejection | None = None

    async def ask(self, request: Request, payer: Payer) -> Reply:
        try:
            return await self._buy(request, payer)
        except Rejection as rejection:
            verdict = (
                rejection.verdict(self._endpoint)
                or await self._find_outage(payer)
                or rejection.as_fault(self._endpoint)
            )
            raise verdict from None

    async def _buy(self, request: Request, payer: Payer, timeout: float | None = None) -> Reply:
        async def call() -> tuple[Reply, Usage]:
            try:
                async with asyncio.timeout(timeout):
                    reply = await self.api.complete(request)
            except TimeoutError:
                raise Rejection("no answer in time") from None
            charged = self._tariff.charge(reply.usage)
            return replace(reply, usage=charged), charged

        return await payer.spend(self._tariff.worst_case(request), call, free=self._tariff.free)

    async def _find_outage(self, payer: Payer) -> Outage | None:
        failed_at = time.monotonic()
        async with self._probing:
            # A probe that ended after this call failed speaks for it too.
            if self._probed_at < failed_at:
                try:
                    await self._buy(PROBE, payer, _PROBE_TIMEOUT)
                    self._probe_rejection = None
                except Rejection as rejection:
                    self._probe_rejection = rejection
                self._probed_at = time.monotonic()
        if self._probe_rejection is None:
            return None
        verdict = self._probe_rejection.verdict(self._endpoint)
        if verdict is None:
            return self._probe_rejection.as_outage(self._endpoint)
        return verdict if isinstance(verdict, Outage) else None


@asynccontextmanager
async def _open_line(endpoint: Endpoint) -> AsyncIterator[_Line]:
    try:
        line = await asyncio.to_thread(_Line, endpoint)
    except Exception as error:
        # Such as a missing SDK, or a proxy or certificate setting that it cannot use.
        raise Outage(
            "no_provider",
            f"The client for {endpoint.label} could not start ({type(error).__name__}: {error}).",
        ) from error
    try:
        yield line
    finally:
        await line.api.close()
