"""Progress bars and warnings."""

import sys
import time
import warnings
from typing import Any

from workbench.errors import WorkbenchWarning

QUIET_SECONDS = 0.3


class Bar:
    """Appears only when the work has taken a moment, and only where someone is watching."""

    def __init__(self, title: str, total: int | None = None, unit: str = "rows") -> None:
        self._options = {"desc": title, "unit": f" {unit}", "leave": False}
        self.total, self._began = total, time.monotonic()
        self._bar: Any = None

    def __call__(self, done: int) -> None:
        if self._bar is None:
            watched = "ipykernel" in sys.modules or sys.stderr.isatty()
            if not watched or time.monotonic() - self._began < QUIET_SECONDS:
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self.total, initial=done, **self._options)  # type: ignore[call-overload]
        self._bar.total = self.total
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def warn(message: str) -> None:
    """Warn from the user's own line, every time: a cell that is run again must hear it again."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("workbench."):
        frame = frame.f_back
    warnings.warn_explicit(message, WorkbenchWarning, frame.f_code.co_filename, frame.f_lineno)
