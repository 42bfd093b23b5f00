"""Who may do an action, and the tokens that it writes."""

import re
from collections.abc import Container
from dataclasses import replace

from workbench.apps import finding
from workbench.apps.guards import Guards, unmet
from workbench.apps.inputs import record_of, refuse_fields
from workbench.apps.manifest import PLACEHOLDER, Action, Command, Gate, Manifest
from workbench.core.values import Data
from workbench.engine import tokens, trust
from workbench.errors import Refused
from workbench.language import as_text, equal
from workbench.nets.lookups import Found
from workbench.operations.principal import is_person
from workbench.runner import Call


def authorize(call: Call, app: Manifest, action: Action, by_program: bool) -> None:
    principal, written = call.principal, [app.place(role) for role in action.written]
    principal.require("act", action.name)
    principal.require_places(written, writing=True)
    if principal.apps is not None:
        offered = app.application.permissions.actions
        if offered is not None and action.name not in offered:
            raise Refused(f"{app.name!r} does not offer its users {action.name}. Ask its owner.")
        # A guard may consult a store that the application does not show.
        principal = replace(principal, apps=None, reads=None).within(call.tx)
    principal.require_places(map(app.place, action.consulted), writing=False)
    decides = action.gate or any(trust.holds_decisions(call.tx, place) for place in written)
    if decides and (by_program or not is_person(call.actor)):
        raise Refused(f"{action.name} is a decision, which only a person can make. Ask one to.")


class Act:
    def __init__(self, call: Call, app: Manifest, action: Action, given: Data) -> None:
        self._call, self._app, self._action = call, app, action
        self._record = record_of(call, app, action, given)
        self._guards = Guards(call, app, action, self._record, finding.in_writer)
        self._updated: list[int] = []

    def perform(self) -> Data:
        action, record = self._action, self._record
        if action.guard:
            self._guards.require(action.guard)
        if action.gate:
            self._correct(action.gate, self._guards.undecided(action.gate))
        for effect in (effect for effect in action.effects if not unmet(effect.when, record)):
            found = self._guards.newest(effect.update_role, effect.match_key, "effect")
            copied = {to: record[of] for to, of in effect.set_from_input.items() if of in record}
            self._update(effect.update_role, found, effect.set | copied)
        self._require_fit(action.target_role, record, None)
        target = self._app.place(action.target_role)
        written = {target: record}
        if action.command:
            # In one place they are one token, as a command lane would fail on the record alone.
            place = self._app.place(action.command.role)
            written[place] = written.get(place, {}) | self._command(action.command)
        call = self._call
        ids = [tokens.put(call.tx, to, [data], call.actor)[0] for to, data in written.items()]
        return {"token": ids[0], "place": target, "data": written[target], "updated": self._updated}

    def _correct(self, gate: Gate, found: Found) -> None:
        """In the token itself, where crystallizing looks for corrections."""
        token, fields = found[0], self._record.get("fields", {}) if gate.edit else {}
        if type(fields) is not dict or not fields.keys() <= set(gate.edit):
            refuse_fields(self._action, [("fields", f"give an object with some of {gate.edit}.")])
        changes = {f: v for f, v in fields.items() if not equal(token.data.get(f), v)}
        if changes:
            self._update(gate.role, found, changes)
            self._record["version"] = token.version + 1

    def _update(self, role: str, found: Found, changes: Data) -> None:
        [token] = tokens.refuse_claimed([found], "changed")
        self._require_fit(role, token.data | changes, changes)
        tokens.update(self._call.tx, [(token, token.data | changes)], self._call.actor)
        self._updated.append(token.id)

    def _require_fit(self, role: str, data: Data, only: Container[str] | None) -> None:
        """A token that a lane left malformed can still have its other fields changed."""
        if checker := self._app.store(role).checker:
            problems = checker.problems_by_field(data)
            ours = (p for p in problems if only is None or p[0].partition(".")[0] in only)
            refuse_fields(self._action, ours)

    def _command(self, command: Command) -> Data:
        scope = {f"input.{name}": value for name, value in self._record.items()}
        scope |= {"modelId": self._call.runner.store.name, "action": self._action.name}
        scope["application"] = self._app.name
        missing = (
            name.removeprefix("input.") for name in command.placeholders if name not in scope
        )
        refuse_fields(self._action, ((name, "it is required.") for name in missing))

        def value(placeholder: re.Match[str]) -> str:
            return as_text(scope[placeholder[1]])

        args: Data = {
            "toolId": command.tool_id,
            "argv": [PLACEHOLDER.sub(value, word) for word in command.argv],
            "env": {name: PLACEHOLDER.sub(value, text) for name, text in command.env.items()},
        }
        args |= {"timeoutMs": command.timeout_ms} if command.timeout_ms else {}
        return command.model_dump(include={"executor", "command", "expect"}) | {"args": args}
