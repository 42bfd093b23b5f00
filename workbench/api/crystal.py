"""Crystallization: free paths learned from history, and the proposals that people decide on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.api import frames
from workbench.api.handle import Handle
from workbench.api.proposal import Proposal

if TYPE_CHECKING:
    from pandas import DataFrame

_CANDIDATE_COLUMNS = (
    *("lane", "kind", "llm", "fires", "cost_usd", "llm_tokens", "seconds", "could_save_usd"),
    *("prose", "crystallized", "note"),
)
_PROPOSAL_COLUMNS = ["id", "lane", "base", "status", "reason", "author", "at", "decided_by"]


class Crystals(Handle):
    def crystallization_candidates(self) -> "DataFrame":
        """A row for each lane that could get a free path, with the most to save first."""
        frame = frames.table(self._call("crystal.candidates"), _CANDIDATE_COLUMNS)
        return frame.astype({"could_save_usd": "float64"})

    def propose(self, inscription: Mapping[str, Any], reason: str = "") -> Proposal:
        """Propose a lane, or a new version of one. Nothing changes until a person approves it."""
        return self.proposal(
            self._call("proposal.add", inscription=inscription, reason=reason)["id"]
        )

    def proposals(self, lane: str | None = None) -> "DataFrame":
        """A row for each proposed change, oldest first."""
        rows = self._call("proposal.list", lane=lane)
        return frames.table(rows, _PROPOSAL_COLUMNS, times=["at"])[_PROPOSAL_COLUMNS]

    def proposal(self, id: int) -> Proposal:
        """One proposed change, to read and decide on."""
        return Proposal(self.connection, self._call("crystal.show", proposal=id))
