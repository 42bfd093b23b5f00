"""The applications of a model. Each is a setting, so that history and copies carry it."""

from functools import lru_cache
from typing import Any

from workbench.apps.manifest import Manifest
from workbench.core.spec import parse_spec
from workbench.core.values import decode, encode, encode_given
from workbench.engine import tokens
from workbench.errors import NotFound, Refused, suggest
from workbench.operations.principal import APP
from workbench.runner import Call

_RESERVED = "workbench-"


@lru_cache(maxsize=256)
def _parsed(text: str) -> Manifest:
    return parse_spec(Manifest, decode(text), "The manifest")


def documents(call: Call) -> dict[str, dict[str, Any]]:
    """The manifests that the caller may see, as they were given."""
    tx, principal = call.tx, call.principal
    settings = tx.catalog.settings | tx.changed_settings
    kept = {key.removeprefix(APP): it for key, it in settings.items() if it and key.startswith(APP)}
    return {
        name: app["manifest"]
        for name, app in sorted(kept.items())
        if (
            all(map(principal.sees, app["reads"]))
            if principal.apps is None
            else name in principal.apps
        )
    }


def find(call: Call, name: str) -> Manifest:
    known = documents(call)
    if name not in known:
        hint = suggest(name[:80], known)
        raise NotFound(f"There is no application {name[:80]!r}. {hint}", app=name)
    return _parsed(encode(known[name]))


def install(call: Call, given: dict[str, Any]) -> dict[str, str]:
    tx, text = call.tx, encode_given(given)
    app = _parsed(text)
    stores, readable = app.application.stores, app.application.permissions.read_stores
    before = tx.setting(APP + app.name)
    if before and app.name not in documents(call):
        raise Refused(f"The name {app.name!r} is taken. Choose another.")
    writes = sorted({app.place(role) for it in app.application.actions for role in it.written})
    call.principal.require_places((store.place_id for store in stores), writing=False)
    call.principal.require_places(writes, writing=True)
    if reserved := [place for place in writes if place.startswith(_RESERVED)]:
        raise Refused(f"No action may write to {reserved[0]!r}, which the runtime keeps.")
    for store in stores:
        if not store.external:
            tokens.add_place(tx, store.place_id, call.actor)
        elif store.required:
            tx.place(store.place_id)
    reads = sorted({s.place_id for s in stores if readable is None or s.role in readable})
    kept = {"manifest": decode(text), "reads": reads, "writes": writes}
    kept["decides"] = sorted({app.place(a.target_role) for a in app.application.actions if a.gate})
    tx.change_setting(APP + app.name, kept, call.actor)
    outcome = "unchanged" if kept == before else "changed" if before else "created"
    return {"name": app.name, "outcome": outcome}
