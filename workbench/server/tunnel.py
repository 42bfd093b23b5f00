"""A public URL for the server, through the user's own cloudflared."""

import logging
import re
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from workbench.errors import Refused
from workbench.server import tunnel_keeper

STARTING_SECONDS = 45
# When it cannot make a tunnel, its error names api.trycloudflare.com.
_PUBLIC_URL = re.compile(r"https://(?!api\.)[a-z0-9-]+\.trycloudflare\.com(?![\w.-])")

log = logging.getLogger("workbench.tunnel")


class _Output(threading.Thread):
    """Reads to the end, since a program blocks once its pipe is full."""

    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__(name="workbench-tunnel", daemon=True)
        self._lines = lines
        self.last: deque[str] = deque(maxlen=3)
        self.url: str | None = None
        self.decided = threading.Event()
        self.wanted = True

    def run(self) -> None:
        for line in self._lines:
            self.last.append(line.strip())
            if self.url is None and (found := _PUBLIC_URL.search(line)):
                self.url = found[0]
                self.decided.set()
        self.decided.set()
        if self.url and self.wanted:
            log.error("cloudflared has stopped, so %s is gone. Restart the server.", self.url)


@contextmanager
def opened(local_url: str) -> Iterator[str]:
    """The tunnel's URL. It ends with this block, or with this process."""
    program = shutil.which("cloudflared")
    if program is None:
        raise Refused(
            "--tunnel needs cloudflared, which is not on PATH. Install it from Cloudflare, or give "
            "an address that reaches this server with --public-url."
        )
    command = [program, "tunnel", "--no-autoupdate", "--url", local_url]
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", tunnel_keeper.__file__, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        # Ctrl-C is for the server, which still has requests to answer through the tunnel.
        start_new_session=True,
    )
    assert keeper.stdin and keeper.stdout
    output = _Output(keeper.stdout)
    with keeper:
        output.start()
        try:
            in_time = output.decided.wait(STARTING_SECONDS)
            if output.url is None:
                what = "stopped" if in_time else f"ran for {STARTING_SECONDS} s"
                raise Refused(
                    f"cloudflared {what} without giving a URL. Check the network, or serve "
                    f"without --tunnel. It said: {' '.join(output.last) or 'nothing'}"
                )
            yield output.url
        finally:
            output.wanted = False
            keeper.stdin.close()
            output.join()
