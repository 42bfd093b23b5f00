"""One test's lane and places, in a model that tests share."""

import time
import uuid
from pathlib import Path

import psutil

from tests.contract.stage import data

# It says that it has begun, and ends when the test says so.
GATED = "echo $$ >> began; until [ -e go ]; do sleep 0.05; done; echo finished"


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.03)
    return found


def pids_in(path, count=1):
    path = Path(path)
    until(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [int(pid) for pid in path.read_text().split()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Stage:
    def __init__(self, model):
        self.model, self.id = model, uuid.uuid4().hex[:8]
        self.inbox, self.out, self.failed, self.side = (
            model.add_place(f"{name}-{self.id}") for name in ("in", "out", "failed", "side")
        )

    def wait_for_executor(self):
        until(lambda: self.model.connection.call("model.executors"))

    def lane(self, command, **options):
        options = {"reads": self.inbox, "writes": self.out, "errors": self.failed} | options
        return self.model.lane(self.id, command=command, **options)

    def run(self, command, token=None, secrets=None, **options):
        """The one token that the lane makes of this one, be it a result or an error."""
        lane = self.lane(command, **options)
        lane.set_credentials(**secrets or {})
        self.inbox.put(token or {})
        lane.start()
        self.model.settle(90)
        [made] = data(self.out) + data(self.failed)
        self.out.delete("FROM $"), self.failed.delete("FROM $")
        return made

    def clear(self):
        if self.id in self.model:
            self.model[self.id].stop().cancel()
            self.model[self.id].remove()
