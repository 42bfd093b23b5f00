"""A server's life: listen, open the models, run until a signal, and let fires finish."""

import asyncio
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn

from workbench.connection import records
from workbench.connection.gate import KEEP_ALIVE_SECONDS
from workbench.errors import Invalid, Refused
from workbench.server import logs, tracing, tunnel
from workbench.server.app import create_app
from workbench.server.gateway import Gateway, Settings

log = logging.getLogger("workbench.server")


class _Server(uvicorn.Server):
    def __init__(self, gateway: Gateway) -> None:
        config = uvicorn.Config(
            create_app(gateway),
            loop="uvloop",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            # Longer than a client keeps a connection, so that none is closed under a request.
            timeout_keep_alive=2 * KEEP_ALIVE_SECONDS + 15,
            timeout_graceful_shutdown=round(gateway.settings.grace),
        )
        super().__init__(config)
        self._gateway = gateway

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gateway = self._gateway
        gateway.publish()
        verb = "Running" if gateway.settings.run else "Serving, without running,"
        log.info("%s %s at %s", verb, ", ".join(gateway.models) or "no models yet", gateway.url)
        if gateway.public_url != gateway.url:
            log.info("The public URL is %s", gateway.public_url)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn's own would raise the signal again at the end, before the fires had finished.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        yield

    def _stop(self) -> None:
        log.info("Stopping. Fires in flight have %g s to end.", self._gateway.settings.grace)
        self._gateway.wind_down()
        self.force_exit, self.should_exit = self.should_exit, True


def serve(settings: Settings, host: str, port: int, public_url: str | None, tunneled: bool) -> None:
    if public_url and tunneled:
        raise Invalid("A tunnel makes its own public URL. Leave out --public-url or --tunnel.")
    with ExitStack() as stack:
        stack.enter_context(records.alive())
        listener = stack.enter_context(_listen(host, port))
        url = _local_url(listener)
        public_url = public_url and _checked_url(public_url)
        if tunneled:
            public_url = stack.enter_context(tunnel.opened(url))
        gateway = Gateway(settings, url, public_url)
        stack.callback(gateway.close)
        if gateway.clients.set_up():
            log.info("Made the first credentials, in %s", records.credential_path("admin").parent)
        gateway.open_models()
        stack.enter_context(logs.reported(gateway))
        stack.enter_context(tracing.traced(gateway))
        stack.callback(gateway.drain)
        gateway.run_models()
        _Server(gateway).run([listener])
    log.info("Stopped.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise Refused(
            f"Cannot listen on {host}:{port}: {str(error).partition(' (while')[0]}. Choose "
            "another with --port or --host."
        ) from None


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc or {"@", "?", "#"} & set(url):
        raise Invalid("The public URL is where others reach this server, such as https://HOST.")
    return url.rstrip("/")
