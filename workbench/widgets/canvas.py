"""The live drawing of a model."""

import threading
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from workbench.connection.protocol import Connection
from workbench.widgets import feed

_STATIC = Path(__file__).parent / "static"


class Canvas(anywidget.AnyWidget):
    """Places with their token counts and lanes with their state, for one net or the whole model.

    It follows the model until it is closed, and rests from when its last view is removed until
    it is displayed again.
    """

    _esm = _STATIC / "canvas.js"
    _css = _STATIC / "canvas.css"
    # A number instead of None makes the browser count this widget's views.
    _view_count = traitlets.Int(0).tag(sync=True)

    overview: "traitlets.Dict[str, Any]" = traitlets.Dict().tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)

    def __init__(self, connection: Connection, net: str | None = None) -> None:
        self._connection = connection
        self._net = net
        # ipywidgets holds back notifications while it applies a message from the browser, and
        # can lose a change that another thread makes meanwhile.
        self._lock = threading.RLock()
        super().__init__(overview=feed.read_overview(connection, net))
        feed.subscribe(self, connection, net)

    def show(self, overview: feed.Overview) -> None:
        with self._lock:
            self.overview = overview
            self.problem = ""

    def show_problem(self, problem: str) -> None:
        with self._lock:
            self.problem = problem

    def set_state(self, sync_data: dict[str, Any]) -> None:
        with self._lock:
            super().set_state(sync_data)

    def close(self) -> None:
        feed.unsubscribe(self, self._connection, self._net)
        with self._lock:
            super().close()

    @traitlets.observe("_view_count")
    def _follow_while_viewed(self, change: traitlets.Bunch) -> None:
        follow = feed.subscribe if change.new > 0 else feed.unsubscribe
        follow(self, self._connection, self._net)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        # The browser's count arrives only after the running cell, and any queued ones, have ended.
        feed.subscribe(self, self._connection, self._net)
        return super()._repr_mimebundle_(**kwargs)

    def __repr__(self) -> str:
        places = ", ".join(f"{place['id']}: {place['count']}" for place in self.overview["places"])
        return f"<Canvas of {self.overview['name']!r} ({places or 'empty'})>"
