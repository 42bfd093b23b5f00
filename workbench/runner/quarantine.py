"""Runs a fire by itself once it has been present at two crashes, so that a third is its own."""

import time
from collections.abc import Mapping

from workbench.engine.claims import MAX_CRASHES, Claim

# The longest that other work is held up: once for the way to clear, and once for the suspect.
PATIENCE_SECONDS = 10.0


def _is_suspect(claim: Claim) -> bool:
    return claim.progress.crashes >= MAX_CRASHES - 1


class Quarantine:
    """Used on the writer's thread only."""

    def __init__(self, running: Mapping[int, Claim]) -> None:
        self._running = running
        self._clearing_since: float | None = None
        self._admitted_at: float | None = None

    def is_closed(self) -> bool:
        """Whether other fires must wait."""
        if self._admitted_at is not None:
            return time.monotonic() - self._admitted_at < PATIENCE_SECONDS
        if not self._running:
            self._clearing_since = None  # the suspect asks again, unless another runner has it
        since = self._clearing_since
        return since is not None and time.monotonic() - since < PATIENCE_SECONDS

    def admit(self, claimed: list[Claim]) -> bool:
        """Whether a suspect may start now. If not, the way is cleared for it."""
        if self._admitted_at is not None:
            return False
        now = time.monotonic()
        self._clearing_since = self._clearing_since or now
        if (self._running or claimed) and now - self._clearing_since < PATIENCE_SECONDS:
            return False
        self._clearing_since, self._admitted_at = None, now
        return True

    def committed(self) -> None:
        if self._admitted_at is not None and not any(map(_is_suspect, self._running.values())):
            self._admitted_at = None
