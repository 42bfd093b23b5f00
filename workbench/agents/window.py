"""The messages that an agent's LLM is sent, with tool results kept within bounds.

Messages are only ever added, so that providers can cache them. Old results are therefore cut all
at once, and seldom.
"""

from msgspec.structs import replace

from workbench.core.values import encode
from workbench.llm.exchange import Message, ToolResult

_KEPT_OF_AN_OLD_RESULT = 200
_NOT_WORTH_CUTTING = 600


def bounded(text: str, limit: int) -> str:
    """JSON text as it is, or else JSON that holds its start and says that it was cut."""
    if len(text) <= limit:
        return text
    return encode({"truncated": True, "originalLength": len(text), "content": text[:limit]})


class Window:
    def __init__(self, max_old_characters: int) -> None:
        self.messages: list[Message] = []
        self._limit = max_old_characters
        self._uncut: list[int] = []
        self._uncut_characters = 0
        self._moved = 0

    def add(self, message: Message) -> None:
        if message.results and self._uncut_characters > self._limit:
            self._cut_old_results()
        if size := sum(len(result.text) for result in message.results if _is_long(result)):
            self._uncut.append(len(self.messages))
            self._uncut_characters += size
        self.messages.append(message)

    def mark_moved(self) -> None:
        for position in range(self._moved, len(self.messages)):
            if self.messages[position].native:
                self.messages[position] = replace(self.messages[position], moved=True)
        self._moved = len(self.messages)

    def _cut_old_results(self) -> None:
        for position in self._uncut:
            message = self.messages[position]
            self.messages[position] = replace(message, results=tuple(map(_cut, message.results)))
        self._uncut, self._uncut_characters = [], 0
        self.mark_moved()


def _is_long(result: ToolResult) -> bool:
    return len(result.text) > _NOT_WORTH_CUTTING


def _cut(result: ToolResult) -> ToolResult:
    if not _is_long(result):
        return result
    return replace(result, text=bounded(result.text, _KEPT_OF_AN_OLD_RESULT))
