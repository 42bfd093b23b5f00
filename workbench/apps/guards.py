"""What must still be true when an action writes."""

from typing import Any

from workbench.apps import finding
from workbench.apps.finding import Finder
from workbench.apps.inputs import refuse_fields
from workbench.apps.manifest import Action, Allowed, Comparison, Gate, Guard, Manifest, operand
from workbench.core.values import Data, encode, iso, shorten
from workbench.errors import Refused
from workbench.language import equal
from workbench.nets.lookups import Found
from workbench.runner import Call

_MISSING = object()


def _shown(value: Any) -> str:
    return shorten(encode(value), 120)


def unmet(allowed: Allowed, data: Data) -> str | None:
    """The first field that has none of its allowed values."""
    fields = (f for f, values in allowed.items() if not any(equal(data.get(f), v) for v in values))
    return next(fields, None)


def _value(side: Any, sides: dict[str, Data]) -> Any:
    named = operand(side)
    return sides[named[0]].get(named[1], _MISSING) if named else side


def _holds(test: Comparison, sides: dict[str, Data]) -> bool:
    """Nothing holds of a missing field, or leaving one out would pass every notEquals."""
    left, right = _value(test.left, sides), _value(test.right, sides)
    if left is _MISSING or right is _MISSING:
        return False
    if test.operator in ("equals", "notEquals"):
        return equal(left, right) == (test.operator == "equals")
    return type(right) is list and any(equal(left, v) for v in right) == (test.operator == "in")


class Guards:
    """Those of one action, for one input."""

    def __init__(
        self, call: Call, app: Manifest, action: Action, record: Data, find: Finder
    ) -> None:
        self._call, self._app, self._action = call, app, action
        self._record, self._find = record, find

    def _refused(self, guard: str, why: str, **facts: Any) -> Refused:
        name = self._action.name
        return Refused(f"{name} was not done: {why}", action=name, guard=guard, **facts)

    def _matches(self, role: str, key: str) -> list[Found]:
        if self._record.get(key) is None:
            refuse_fields(self._action, [(key, "it is required.")])
        return self._find(self._call, self._app.place(role), key, self._record[key])

    def newest(self, role: str, key: str, guard: str = "exists") -> Found:
        if not (found := self._matches(role, key)):
            why = f"no token in {role!r} has the {key} {_shown(self._record[key])}. Look again."
            raise self._refused(guard, why, role=role, field=key)
        return found[-1]

    def require(self, guard: Guard, *, partial: bool = False) -> None:
        """With `partial`, it skips the comparisons whose input is still to come."""
        role, key, record = guard.role, guard.match_key, self._record
        about = f"the token in {role!r} with the {key} {_shown(record.get(key))}"
        target: Data = {}
        if guard.exists:
            target = self.newest(role, key)[0].data
            if field := unmet(guard.where, target):
                allowed = guard.where[field]
                why = f"{about} must have its {field} among {_shown(allowed)}."
                if self._call.principal.sees(self._app.place(role)):
                    why += f" It has {_shown(target.get(field))}."
                raise self._refused("where", why, role=role, field=field, allowed=allowed)
        elif any(not unmet(guard.where, token.data) for token, _ in self._matches(role, key)):
            raise self._refused("unique", f"{about} exists already.", role=role, field=key)
        for test in guard.compare:
            named = filter(None, map(operand, (test.left, test.right)))
            later = partial and any(s == "input" and f not in record for s, f in named)
            if not (later or _holds(test, {"input": record, "target": target})):
                why = f"{test.left} {test.operator} {test.right} does not hold for {about}."
                raise self._refused("compare", why, role=role, comparison=test.model_dump())

    def undecided(self, gate: Gate) -> Found:
        """The token that the person saw, if it still waits for a decision."""
        tx, record = self._call.tx, self._record
        wrong = [
            (name, "give the whole number that the token's meta showed.")
            for name in ("token", "version")
            if type(record.get(name)) is not int or not 0 < record[name] < 2**62
        ]
        refuse_fields(self._action, wrong)
        decisions, number = self._matches(self._action.target_role, "token"), record["token"]
        if not (found := finding.by_id(tx, self._app.place(gate.role), [number])):
            why = f"token {number} does not wait here. It may be decided already, or have expired."
            raise self._refused("undecided", why, token=number)
        token = found[0][0]
        for decision, _ in decisions:
            if decision.data.get("version") == token.version:
                why = f"{decision.author} has decided on token {number} already."
                raise self._refused("undecided", why, token=number)
        if token.version != record["version"]:
            why = f"token {number} has changed since you saw it. Read it again, then decide."
            raise self._refused("version", why, token=number, version=token.version)
        if gate.expires_ms:
            end = token.extras().get("created", token.at) + gate.expires_ms / 1000
            if tx.now >= end:
                raise self._refused(
                    "expiry", f"token {number} expired at {iso(end)}.", token=number
                )
        return found[0]
