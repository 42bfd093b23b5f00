"""Adding, reading and using applications."""

from contextlib import suppress
from typing import Any

from workbench.apps import finding, installed
from workbench.apps.acting import Act, authorize
from workbench.apps.guards import Guards
from workbench.apps.inputs import stamps
from workbench.apps.manifest import Action, Manifest
from workbench.core.tokens import Token
from workbench.core.values import Data
from workbench.errors import NotFound, Refused
from workbench.operations import Serial, operation
from workbench.operations.principal import APP
from workbench.runner import Call


@operation("app.add", "design")
def add(call: Call, manifest: dict[str, Any]) -> dict[str, str]:
    """Add an application and its places, or replace the manifest of the one with that name."""
    return installed.install(call, manifest)


@operation("app.remove", "design")
def remove(call: Call, app: str) -> None:
    """Remove an application. Its places, tokens and lanes stay."""
    installed.find(call, app)
    call.tx.change_setting(APP + app, None, call.actor)


@operation("app.list", "read")
def list_apps(call: Call) -> list[dict[str, Any]]:
    """The applications, each with the places of its stores and the names of its actions."""
    return [
        {
            "name": app.name,
            "title": app.display_name or app.name,
            "description": app.description,
            "stores": {store.role: store.place_id for store in app.application.stores},
            "actions": [action.name for action in app.application.actions],
        }
        for app in (installed.find(call, name) for name in installed.documents(call))
    ]


@operation("app.manifest", "read")
def manifest_of(call: Call, app: str) -> dict[str, Any]:
    """An application's manifest: its stores, and each action's input schema, guard and effects."""
    installed.find(call, app)
    return installed.documents(call)[app]


@operation("app.act", "act")
def act(
    call: Call,
    app: str,
    action: str,
    input: dict[str, Any] | None = None,
    by_program: bool = False,
) -> dict[str, Any]:
    """Do an application's action: its guard, its token and its effects, all or none."""
    manifest = installed.find(call, app)
    chosen = manifest.action(action)
    authorize(call, manifest, chosen, by_program)
    return Act(call, manifest, chosen, input or {}).perform()


@operation("app.available", "read")
def available(
    call: Call, app: str, role: str, token: Serial, by_program: bool = False
) -> dict[str, Data]:
    """The actions whose guards hold for a token, each with the input that names that token."""
    manifest = installed.find(call, app)
    place = manifest.place(role)
    call.principal.require_places([place], writing=False)
    if not (found := finding.by_id(call.tx, place, [token])):
        raise NotFound(f"There is no token {token} in {place!r}. Look again.", token=token)
    offered = {}
    for action in manifest.application.actions:
        with suppress(Refused):
            authorize(call, manifest, action, by_program)
            if naming := _naming(call, manifest, action, role, found[0][0]):
                offered[action.name] = naming
    return offered


def _naming(call: Call, app: Manifest, action: Action, role: str, token: Token) -> Data | None:
    """None if the action is not about this token. Raises if a guard fails."""
    guard, gate = action.guard, action.gate
    keys = {effect.match_key for effect in action.effects if effect.update_role == role}
    keys |= {guard.match_key} if guard and guard.exists and guard.role == role else set()
    naming = {key: token.data.get(key) for key in (*keys, *([guard.match_key] if guard else ()))}
    if None in naming.values() or (gate and gate.role != role):
        return None
    naming |= {"token": token.id, "version": token.version} if gate else {}
    fixed = {name: value for name, value in action.defaults.items() if name not in action.fields}
    record = fixed | naming | stamps(call, app, action, {})
    guards = Guards(call, app, action, record, finding.in_snapshot)
    if any(guards.newest(role, key)[0].id != token.id for key in keys):
        return None
    if guard:
        guards.require(guard, partial=True)
    if gate:
        guards.undecided(gate)
    return naming
