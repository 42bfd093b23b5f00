"""Real child processes, and a record of what they did that outlives them."""

import json
import multiprocessing
import os
import signal
import time

PATIENCE_SECONDS = 50

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.faults.preload"])


def until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Still not true after {seconds} s."
        time.sleep(0.01)
    return found


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def forever():
    while True:
        time.sleep(60)


class Journal:
    """A line is one append, so processes can share it and a kill cannot tear it."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def note(self, kind, value=None):
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps([kind, value]).encode() + b"\n")

    def read(self, kind):
        lines = self._path.read_text().split("\n")[:-1]
        return [json.loads(line)[1] for line in lines if line.startswith(f'["{kind}"')]

    def wait(self, kind, count=1):
        until(lambda: len(self.read(kind)) >= count)
        return self.read(kind)


def _enter(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


class Child:
    def __init__(self, function, *arguments, home=None):
        """With a `home` of its own it shares no file locks, as on another machine."""
        environment = dict(os.environ) | ({"WORKBENCH_HOME": str(home)} if home else {})
        self._process = _context.Process(target=_enter, args=(environment, function, arguments))
        self._process.start()
        self.pid = self._process.pid

    @property
    def alive(self):
        return self._process.is_alive()

    def signal(self, number):
        os.kill(self.pid, number)

    def wait(self, seconds=PATIENCE_SECONDS):
        self._process.join(seconds)
        assert not self.alive, f"The child is still running after {seconds} s."
        return self._process.exitcode

    def kill(self):
        """Gives the exit code, which shows whether it had already ended by itself."""
        self._process.kill()
        return self.wait()
