"""Approvals and reviews: a person's action writes a decision, and a lane joins it to its token."""

from typing import Any

from workbench.apps import installed
from workbench.core.values import Data
from workbench.engine import lanes, tokens, trust
from workbench.errors import Invalid, Refused
from workbench.nets.lanes import deploy
from workbench.nets.short_form import duration_of, inscription_of
from workbench.operations import WritablePlace, operation
from workbench.operations.principal import APP
from workbench.runner import Call

_ITS_DECISION = "$.token == ${item._meta.id} AND $.version == ${item._meta.version}"
_OVERDUE = "$.expiresMs <= 1000 * (seconds(now()) - seconds(${item._meta.created}))"
_SEEN = {
    "token": {"type": "integer", "description": "The id of the token."},
    "version": {"type": "integer", "description": "The version of it that you saw."},
    "note": {"type": "string"},
}
_SWEEP_SECONDS = (0.25, 60)


class _Builder:
    def __init__(self, call: Call, place: str, origin: str) -> None:
        self._call, self._place, self._origin = call, place, origin
        self._decisions, self._changed = f"{place}-decisions", False

    def install(self, title: str, outputs: dict[str, str], actions: list[Data]) -> dict[str, str]:
        call, name = self._call, self._place
        stores = {"pending": name, "decisions": self._decisions} | outputs
        if len(set(stores.values())) < len(stores):
            raise Invalid(f"Give each of {', '.join(stores)} its own place, not {stores}.")
        before = call.tx.setting(APP + name)
        if before and before["manifest"].get("tags") != [title.lower()]:
            raise Refused(f"There is another application {name!r}. Remove it first.")
        listed = [{"role": role, "placeId": place} for role, place in stores.items()]
        manifest = {"name": name, "displayName": f"{title}: {name}", "tags": [title.lower()]}
        added = installed.install(
            call, manifest | {"application": {"stores": listed, "actions": actions}}
        )
        self._changed = added["outcome"] != "unchanged"
        self.close(self._decisions)
        return added

    def close(self, *places: str) -> None:
        for place in places:
            trust.mark_decisions(self._call.tx, place, True, self._call.actor)

    def lane(self, job: str, keywords: Data, **fields: Any) -> None:
        call, name = self._call, f"{self._place}-{job}"
        inscription = inscription_of(name, keywords) | {"metadata": {"app": self._place}} | fields
        if call.tx.lanes.peek(name) and not self._has_made(name):
            raise Refused(f"The lane {name!r} is in the way. Remove it, or give it another id.")
        deploy(call, inscription, force=self._changed, start=True, origin=self._origin)

    def drop(self, job: str) -> None:
        tx, name = self._call.tx, f"{self._place}-{job}"
        if tx.lanes.peek(name) and self._has_made(name):
            lanes.remove(tx, tx.lane(name), self._call.actor)

    def _has_made(self, lane: str) -> bool:
        plans = lanes.every_version(self._call.tx, lane)
        return any(plan.document.get("metadata") == {"app": self._place} for plan in plans)

    def mover(self, verdict: str, to: str, result: Data) -> None:
        decision = self._decisions, f'$.verdict == "{verdict}" AND {_ITS_DECISION}'
        reads = {"item": self._place, "decision": decision}
        self.lane(verdict, {"reads": reads, "map": result, "writes": to}, emit=_onto_item(to))

    def expirer(self, to: str, expires_ms: int) -> None:
        """A query can read a token's age only from another preset, so the span is a token too."""
        call, terms, wanted = self._call, f"{self._place}-expiry", {"expiresMs": expires_ms}
        call.principal.require_places([terms], writing=True)
        tokens.add_place(call.tx, terms, call.actor)
        call.tx.flush()
        if not (kept := [token for token, _ in tokens.scan(call.tx.session, terms)]):
            tokens.put(call.tx, terms, [wanted], call.actor)
        elif kept[0].data != wanted:
            tokens.update(call.tx, [(kept[0], wanted)], call.actor)
        self.close(terms)
        reads = {
            "item": self._place,
            "decision": {"place": self._decisions, "query": _ITS_DECISION, "absent": True},
        }
        keywords = {"reads": reads, "watches": {"expiry": (terms, _OVERDUE)}, "writes": to}
        every = min(max(expires_ms / 10_000, _SWEEP_SECONDS[0]), _SWEEP_SECONDS[1])
        result = {"rejection": {"verdict": "expired", "createdAt": "${now()}"}}
        keywords |= {"map": result, "schedule": every, "mode": "FOREACH"}
        self.lane("expire", keywords, emit=_onto_item(to))


def _onto_item(to: str) -> list[Data]:
    return [{"to": to, "when": "success", "merge": "item"}]


def _decision(verdict: str, description: str, gate: Data, **inputs: Data) -> Data:
    schema = {"type": "object", "required": ["token", "version"], "properties": _SEEN | inputs}
    return {
        "name": verdict,
        "targetRole": "decisions",
        "description": description,
        "inputSchema": schema,
        "defaults": {"verdict": verdict},
        "gate": {"role": "pending"} | gate,
    }


def _milliseconds(expires: str | float) -> int:
    seconds = duration_of(expires) if isinstance(expires, str) else expires
    if seconds is None or not 0.001 <= seconds < 1e10:
        raise Invalid(f'expires is {expires!r}. Give a span such as "2d" or "90m", or seconds.')
    return round(seconds * 1000)


@operation("app.add_approval", "admin")
def add_approval(
    call: Call,
    place: WritablePlace,
    approved: WritablePlace,
    rejected: str | None = None,
    expires: str | float | None = None,
    webhook: str | None = None,
    origin: str = lanes.THIS_PROCESS,
) -> dict[str, str]:
    """Have a person approve or reject each token of a place. The application takes its name."""
    builder, rejected = _Builder(call, place, origin), rejected or f"{place}-rejected"
    gate = {} if expires is None else {"expiresMs": _milliseconds(expires)}
    actions = [_decision("approve", "Let it go on.", gate), _decision("reject", "Stop it.", gate)]
    added = builder.install("Approval", {"approved": approved, "rejected": rejected}, actions)
    builder.close(approved, rejected)
    builder.mover("approve", approved, {})
    builder.mover("reject", rejected, {"rejection": "${decision.data}"})
    if gate:
        builder.expirer(rejected, gate["expiresMs"])
    else:
        builder.drop("expire")
    if webhook:
        # The error place is no store, which hides this lane and its URL from the approvers.
        body = {"text": f"Token ${{input._meta.id}} waits for approval in {place}."}
        body |= {"app": place, "token": "${input._meta.id}", "version": "${input._meta.version}"}
        keywords = {"watches": place, "http": webhook, "body": body}
        builder.lane("announce", keywords | {"errors": f"{place}-unannounced"})
    else:
        builder.drop("announce")
    return added


@operation("app.add_review", "admin")
def add_review(
    call: Call,
    place: WritablePlace,
    writes: WritablePlace,
    edit: list[str] | None = None,
    origin: str = lanes.THIS_PROCESS,
) -> dict[str, str]:
    """Have a person correct some fields of each token of a place, and pass it on."""
    builder, editable = _Builder(call, place, origin), edit or []
    fields: Data = {"type": "object", "additionalProperties": False}
    fields |= {"properties": {name: {} for name in editable}}
    action = _decision("submit", "Correct it, and pass it on.", {"edit": editable}, fields=fields)
    added = builder.install("Review", {"reviewed": writes}, [action])
    builder.mover("submit", writes, {})
    return added
