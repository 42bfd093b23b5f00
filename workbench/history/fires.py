"""A lane's fires, with the tokens that each read and wrote."""

from typing import Annotated, Any

from pydantic import Field

from workbench.core.events import FIRES, Event
from workbench.core.tokens import Token
from workbench.engine.lanes import result_of
from workbench.engine.tokens import read_versions
from workbench.errors import NotFound
from workbench.history.tables import MAX_PAGE, PAGE_BYTES, page_of_events
from workbench.operations import LaneId, Serial, operation
from workbench.runner import Call

FIRES_PER_READ = 256


@operation("lane.history", "read")
def history(
    call: Call,
    lane: LaneId,
    since: float | None = None,
    until: float | None = None,
    version: Serial | None = None,
    after: Serial = 0,
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 20,
) -> dict[str, Any]:
    """A page of a lane's fires, oldest first, each with its inputs, outputs and cost.

    `since` and `until` are seconds since 1970. While `next` is set, pass it as `after`.
    """
    tx, rows, size = call.tx, list[dict[str, Any]](), 0
    wanted = {"lane": lane, "version": version, "since": since, "until": until}
    fires, more = page_of_events(call, after, limit, types=list(FIRES), **wanted)
    if version is not None and not 1 <= version <= (newest := tx.lanes[lane].version):
        raise NotFound(f"Lane {lane!r} has versions 1 to {newest}, not {version}.")
    while len(rows) < len(fires) and size < PAGE_BYTES:
        some = fires[len(rows) : len(rows) + FIRES_PER_READ]
        seqs = {seq for fire in some for seq in (*fire.read(), *fire.produced())}
        seqs.update(fire.result for fire in some if not fire.outputs)
        read = read_versions(tx.session, seqs)
        size += sum(len(token.text) for token in read.values())
        rows += (_row(call, fire, read) for fire in some)
    following = rows[-1]["id"] if more or len(rows) < len(fires) else None
    return {"fires": rows, "next": following, "latest": tx.last_event}


def _row(call: Call, fire: Event, read: dict[int, Token]) -> dict[str, Any]:
    steps, bound = call.tx.plan(fire.lane, fire.version).presets.steps, fire.bound()

    def data(seqs: int | list[int] | None) -> Any:
        if isinstance(seqs, list):
            return [read[seq].data for seq in seqs]
        return seqs and read[seqs].data

    outputs = [read[seq] for seq in fire.produced()]
    return {
        "id": fire.id,
        "at": fire.at,
        "type": fire.type,
        "actor": fire.actor,
        "version": fire.version,
        "token": fire.token,
        "duration": fire.duration,
        "detail": fire.details() or None,
        "inputs": {alias: data(bound.get(alias)) for alias, s in steps.items() if not s.absent},
        "outputs": [{"id": t.id, "place": t.place, "data": t.data} for t in outputs],
        "result": result_of(read[fire.result]).value if fire.result and not outputs else None,
    }
