"""Running an operation whose arguments are checked, and running it only once."""

from hashlib import sha256
from typing import Any

from workbench.core.values import canonical, decode, encode
from workbench.errors import Invalid, Refused
from workbench.operations.registry import Context, Operation
from workbench.store import schema, statements

MAX_KEY_LENGTH = 200


def run(step: Operation, call: Context[Any], arguments: dict[str, Any]) -> Any:
    step.authorize(call, arguments)
    return step.run(call, arguments)


def run_once(step: Operation, call: Context[Any], arguments: dict[str, Any], key: str) -> Any:
    if not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
        raise Invalid(f"An idempotency key is 1 to {MAX_KEY_LENGTH} printable characters.")
    tx, scoped = call.tx, f"{call.actor} {key}"
    try:
        fingerprint = sha256(canonical([step.name, arguments])).hexdigest()
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"The arguments of {step.name} must be JSON: {error}.") from None
    if earlier := tx.session.row(statements.read_request, of_key=scoped):
        if earlier[0] != fingerprint:
            raise Refused(f"The key {key!r} was used for another request. Use a new key.", key=key)
        return decode(earlier[1])
    result = run(step, call, arguments)
    tx.session.insert(schema.requests, [(scoped, tx.now, fingerprint, encode(result))])
    tx.wrote = True
    return result
