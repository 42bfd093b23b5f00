"""From a caller's input to the token that an action writes."""

from collections.abc import Iterable

from workbench.apps.manifest import ACTOR, CREATED_AT, Action, Manifest
from workbench.core.values import Data, decode, encode_given, iso
from workbench.errors import Invalid, suggest
from workbench.runner import Call

_RESERVED = ("actionRequestId", "actionRequestHash")


def refuse_fields(action: Action, problems: Iterable[tuple[str, str]]) -> None:
    if fields := dict(problems):
        listed = "; ".join(f"{name or 'the input'}: {why}" for name, why in [*fields.items()][:5])
        raise Invalid(
            f"{action.name} was not done. Correct its input. {listed}",
            action=action.name,
            fields=fields,
        )


def stamps(call: Call, app: Manifest, action: Action, given: Data) -> Data:
    """The fields that no caller chooses."""
    schema = app.store(action.target_role).token_schema or {}
    named = {*action.fields, *given, *action.defaults, *schema.get("required", ())}
    identities = [ACTOR, *(name for name in app.application.identity_fields if name in named)]
    return dict.fromkeys(identities, call.actor) | {CREATED_AT: iso(call.tx.now)}


def record_of(call: Call, app: Manifest, action: Action, given: Data) -> Data:
    given = decode(encode_given(given))
    fixed, schema = stamps(call, app, action, given), action.input_schema or {}
    given = {name: value for name, value in given.items() if name not in fixed}
    problems = {name: "it is reserved." for name in _RESERVED if name in given}
    # Or whoever may comment on a card could write any token at all.
    if "properties" in schema and not schema.keys() & {"additionalProperties", "patternProperties"}:
        for name in sorted(given.keys() - action.fields):
            problems[name[:80]] = f"there is no such field. {suggest(name[:80], action.fields)}"
    if action.checker:
        implied, required = action.defaults | fixed, schema.get("required", ())
        filled = {name: implied[name] for name in required if name in implied}
        problems = dict(action.checker.problems_by_field(filled | given)) | problems
    refuse_fields(action, problems.items())
    return action.defaults | given | fixed
