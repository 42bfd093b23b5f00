"""What agents ask people."""

from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.handle import Handle

if TYPE_CHECKING:
    from pandas import DataFrame


class Questions(Handle):
    def questions(self) -> "DataFrame":
        """A row for each question that an agent waits on, oldest first."""
        columns = ("id", "lane", "question", "options", "at")
        return frames.table(self._call("question.list"), columns, times=["at"])

    def answer(self, id: int, answer: Any) -> None:
        """Answer a question, with text or any JSON. Its agent then goes on."""
        self._call("question.answer", question=int(id), answer=answer)
