"""Runs a program until standard input closes, which happens however the parent dies."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

PATIENCE_SECONDS = 3


def keep(command: list[str]) -> int:
    program = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_parent() -> None:
        os.read(0, 1)
        program.terminate()
        with suppress(subprocess.TimeoutExpired):
            program.wait(PATIENCE_SECONDS)
        program.kill()

    signal.signal(signal.SIGTERM, lambda *_: program.terminate())
    threading.Thread(target=end_with_parent, daemon=True).start()
    return program.wait()


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
