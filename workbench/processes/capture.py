"""Keeps the start and the end of a stream of any length."""

from collections.abc import Collection

from workbench.core.values import encode
from workbench.vault.scrubbing import scrub

LONGEST_SPELLING = 12  # bytes, of one byte of a secret that has been escaped


class Capture:
    def __init__(self, limit: int) -> None:
        self._limit, self.size = limit, 0
        self._head, self._tail = bytearray(), bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._limit // 8]

    def text(self, secrets: Collection[str]) -> tuple[str, bool]:
        """What was written, less secrets, and whether part of it is left out."""
        head = scrub(self._head.decode(errors="replace"), secrets)
        if self.size <= self._limit and _fits(head, self._limit):
            return head, False
        tail = scrub(
            (self._head[-self._limit // 8 :] + self._tail).decode(errors="replace"), secrets
        )
        # Half of a secret that lies across a cut would not have been recognized.
        margin = LONGEST_SPELLING * max((len(secret.encode()) for secret in secrets), default=0)
        head = head[: max(min(len(head) - margin, self._limit // 8), 0)]
        tail = tail[margin:][-self._limit // 16 :]
        return f"{head}\n… [cut from {self.size:,} bytes] …\n{tail}", True


def _fits(text: str, limit: int) -> bool:
    """In JSON a control character takes six bytes, so binary output could outgrow a token."""
    return len(text) * 6 <= limit or len(encode(text).encode()) <= 1.5 * limit
