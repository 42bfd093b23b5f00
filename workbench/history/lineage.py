"""Where a token came from."""

from typing import Any

from workbench.core.events import BASELINE, TOKEN_RESTORED, Event
from workbench.core.tokens import Token
from workbench.engine.tokens import read_versions
from workbench.errors import NotFound
from workbench.operations import Serial, operation
from workbench.runner import Call
from workbench.store import statements


@operation("history.lineage", "read")
def lineage(call: Call, token: Serial) -> list[dict[str, Any]]:
    """Every token version that led to this token, oldest first, with the event that made it."""
    session, found, rows = call.tx.session, dict[int, Token](), []

    def visible(seqs: Any) -> dict[int, Token]:
        read = read_versions(session, seqs).items()
        return {seq: t for seq, t in read if t.place and call.principal.sees(t.place)}

    def versions_of(token_id: int) -> list[int]:
        return [token_id, *session.column(statements.later_versions, of_token=token_id)]

    level = {seq: t for seq, t in visible(versions_of(token)).items() if t.id == token}
    if not level:
        raise NotFound(f"There is no token {token}, or its history has been pruned.", token=token)
    while level:
        found |= level
        ids = list({version.event for version in level.values()})
        makers = map(Event._make, session.rows(statements.read_events, ids=ids))
        # A baseline takes the id of the last event that was pruned.
        made_by = {maker.id: maker for maker in makers if maker.type != BASELINE}
        parents: dict[int, list[int]] = {}
        for seq, version in level.items():
            event = made_by.get(version.event)
            parents[seq] = list(event.read()) if event else []
            if event and event.type == TOKEN_RESTORED:
                parents[seq] = [old for old in versions_of(version.id) if old < seq]
        older = visible({seq for seqs in parents.values() for seq in seqs} - found.keys())
        for seq, version in level.items():
            known = (older.get(parent) or found.get(parent) for parent in parents[seq])
            rows.append(
                (seq, _row(version, made_by.get(version.event), [t.id for t in known if t]))
            )
        level = older
    return [row for _, row in sorted(rows, key=lambda numbered: numbered[0])]


def _row(version: Token, event: Event | None, parents: list[int]) -> dict[str, Any]:
    return {
        "token": version.id,
        "version": version.version,
        "place": version.place,
        "at": version.at,
        "event": event.type if event else "pruned",
        "actor": version.author,
        "lane": (event and event.lane) or None,
        "lane_version": (event and event.version) or None,
        "parents": parents,
        "data": version.data,
    }
