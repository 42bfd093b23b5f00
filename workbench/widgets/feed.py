"""Keeps canvases live from a background thread, so they move while a cell is busy."""

import threading
import time
from typing import Any, Protocol

from workbench.connection.protocol import Connection

Overview = dict[str, Any]

_LEAST_REST = 0.1
# Not every change of state is an event (an LLM becomes available, a back-off ends).
_LONGEST_WAIT = 1.0
# A large overview is read less often, so that the kernel keeps most of its time for the lanes.
_REST_PER_SECOND_OF_WORK = 4


class Viewer(Protocol):
    def show(self, overview: Overview) -> None: ...

    def show_problem(self, problem: str) -> None: ...


_Subject = tuple[Connection, str | None]
_lock = threading.Lock()
_viewers: dict[_Subject, set[Viewer]] = {}


def read_overview(connection: Connection, net: str | None) -> Overview:
    overview: Overview = connection.call("model.overview", {"net": net})
    return overview


def subscribe(viewer: Viewer, connection: Connection, net: str | None) -> None:
    """All viewers of one net share a thread, which ends with the last of them."""
    with _lock:
        if (connection, net) not in _viewers:
            _viewers[connection, net] = set()
            threading.Thread(
                target=_feed, args=(connection, net), name="workbench-canvas", daemon=True
            ).start()
        _viewers[connection, net].add(viewer)


def unsubscribe(viewer: Viewer, connection: Connection, net: str | None) -> None:
    with _lock:
        _viewers.get((connection, net), set()).discard(viewer)


def _feed(connection: Connection, net: str | None) -> None:
    while True:
        with _lock:
            viewers = list(_viewers[connection, net])
            if connection.closed or not viewers:
                del _viewers[connection, net]
                break
        try:
            # The cursor comes first, or a change made during the read would wake nobody.
            cursor = connection.follow()["cursor"]
            began = time.monotonic()
            overview = read_overview(connection, net)
            for viewer in viewers:
                viewer.show(overview)
            time.sleep(max(_LEAST_REST, (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK))
            connection.follow(cursor, timeout=_LONGEST_WAIT, limit=1)
        except Exception as error:  # No caller to raise to, and a lost database may come back.
            if not connection.closed:
                for viewer in viewers:
                    viewer.show_problem(f"Not live, trying again: {error}")
                time.sleep(_LONGEST_WAIT)
    for viewer in viewers:
        viewer.show_problem("This model is closed. Open it again for a live picture.")
