"""The executors of a model."""

from typing import TYPE_CHECKING

from workbench.api import frames
from workbench.api.handle import Handle

if TYPE_CHECKING:
    from pandas import DataFrame


class Executors(Handle):
    def executors(self) -> "DataFrame":
        """A row for each executor that is connected, with how many commands it is running."""
        columns = ("name", "host", "state", "running", "last_seen")
        return frames.table(self._call("model.executors"), columns, times=["last_seen"])
