"""Opening connections: one look-up, checked, and then only to the addresses that it gave."""

import asyncio
import socket
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

import httpcore2

from workbench.core.outcome import Fault
from workbench.kinds.http.hosts import HostGuard

# How long an address may stay silent before the next one gets its turn.
_SECONDS_PER_ADDRESS = 2.0


class Dialer(httpcore2.AsyncNetworkBackend):
    def __init__(self, guard: HostGuard | None, lookups: Executor) -> None:
        self._guard, self._lookups = guard, lookups

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore2.AsyncNetworkStream:
        addresses = await self._resolve(host, port)
        if guard := self._guard:
            addresses = [address for address in addresses if guard.admits(address, port)]
            if not addresses:
                raise Fault(
                    "host_not_allowed",
                    f"The host {host!r} comes from token data, an agent or a redirect, and its "
                    "address is not public. If you trust it, add it to the lane's allowHosts: "
                    f"allow_hosts=[{host!r}].",
                    host=host,
                )
        # Dial addresses, never the name: a second look-up could give one that nobody checked.
        dial = httpcore2.AnyIOBackend().connect_tcp
        for address in addresses[:-1]:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return await dial(address, port, _SECONDS_PER_ADDRESS)
        return await dial(addresses[-1], port, timeout)

    async def _resolve(self, host: str, port: int) -> list[str]:
        look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        try:
            found = await asyncio.get_running_loop().run_in_executor(self._lookups, look_up)
        except (OSError, UnicodeError) as error:
            raise httpcore2.ConnectError(str(error)) from error
        # IPv4 first: a missing IPv4 route fails at once, whereas a broken IPv6 route often hangs.
        found.sort(key=lambda entry: entry[0] != socket.AF_INET)
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))
