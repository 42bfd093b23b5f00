"""A persona: an agent lane with a charter, an inbox, a memory, an outbox and a journal."""

from hashlib import sha256
from typing import Annotated, Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from workbench.core.inscription import Id
from workbench.core.plan import Plan
from workbench.engine import lanes as engine_lanes
from workbench.engine import tokens
from workbench.errors import Invalid, NotFound, Refused, suggest
from workbench.nets import drawing, lanes, places
from workbench.operations import operation
from workbench.runner import Call

Json = dict[str, Any]

DEFAULT_ROLE = "ruc"
DEFAULT_HISTORY = 10
EVERY_PLACE = "*"
MAX_CHARTER = 200_000
MAX_PINNED = 200
PARTS = ("charter", "inbox", "context", "outbox", "journal")

_LANE_OPTIONS = ("allowHosts", "concurrency", "maxVisits", "priority", "retry", "timeoutMs")
_NOT_OPTIONS = ("prompt", "nl", "system", "persona", "autoEmit", "role", "type")
# Whoever asks is taken from the token's author, so nobody can join another's conversation.
_THIS_CONVERSATION = (
    "FROM $ WHERE $.asker == ${input._meta.author} AND "
    '$.conversation == ${default(input.data.conversation, "")} ORDER BY $.ask DESC LIMIT '
)
_JOURNAL_ENTRY = {
    "ask": "${input._meta.id}",
    "asker": "${input._meta.author}",
    "conversation": "${default(input.data.conversation, null)}",
    "message": "${default(input.data.message, input.data)}",
    "answer": "${response.answer}",
}


def _inscription(name: str, role: str, history: int, options: Json) -> Json:
    place = {part: f"{name}-{part}" for part in PARTS}
    place["context"] = options.get("memory", place["context"])

    def shown(part: str, query: str, optional: bool = True) -> Json:
        read = {"placeId": place[part], "arcql": query, "take": "ALL", "consume": False}
        return read | {"optional": optional}

    presets = {
        "input": {"placeId": place["inbox"]},
        "charter": shown("charter", "FROM $", optional=False),
        "context": shown("context", f"FROM $ WHERE $.pinned == true LIMIT {MAX_PINNED}"),
    }
    if history:
        presets["journal"] = shown("journal", f"{_THIS_CONVERSATION}{history}")
    action = {
        "persona": True,
        "role": role,
        "memory": place["context"],
        "system": '${join(pluck(charter, "text"), "\\n\\n")}',
        "prompt": "${default(input.data.message, input.data)}",
    }
    return {
        "id": name,
        "kind": "agent",
        # One fire that waits for a person or a colleague must not hold up the next.
        "mode": "FOREACH",
        "presets": presets,
        "postsets": {part: {"placeId": place[part]} for part in ("outbox", "journal")},
        "action": action | {key: options[key] for key in options if key not in _LANE_OPTIONS},
        "emit": [
            {"to": "outbox", "when": "success", "merge": "input"},
            {"to": "journal", "when": "success", "from": _JOURNAL_ENTRY},
            {"to": "outbox", "when": "error", "merge": "input"},
        ],
    } | {key: options[key] for key in _LANE_OPTIONS if key in options}


def is_persona(plan: Plan) -> bool:
    return plan.kind == "agent" and bool(plan.inscription.action.get("persona"))


def parts_of(plan: Plan) -> dict[str, str | None]:
    """Its places, by their jobs. A lane that was edited since may lack some."""
    named = {alias: preset.place_id for alias, preset in plan.inscription.presets.items()}
    named |= {alias: postset.place_id for alias, postset in plan.inscription.postsets.items()}
    named |= {"inbox": named.get("input", ""), "context": plan.inscription.action.get("memory", "")}
    return {part: named.get(part) or None for part in PARTS}


def _visible(call: Call) -> dict[str, Plan]:
    """To ask a persona, it is enough to see its inbox and its outbox."""
    agents = (lane for lane in call.tx.lanes.current() if lane.wiring.kind == "agent")
    plans = filter(is_persona, (call.tx.plan(lane.id, lane.version) for lane in agents))
    return {
        plan.id: plan
        for plan in plans
        if all((p := parts_of(plan)[end]) and call.principal.sees(p) for end in ("inbox", "outbox"))
    }


def find(call: Call, persona: str) -> Plan:
    if persona not in (known := _visible(call)):
        hint = suggest(persona[:80], known) if known else "Create one by giving it a charter."
        raise NotFound(f"There is no persona {persona[:80]!r}. {hint}", persona=persona)
    return known[persona]


def _row(call: Call, plan: Plan) -> Json:
    lane, sees = call.tx.lane(plan.id), call.principal.sees
    return {
        "persona": plan.id,
        "description": plan.inscription.description if call.principal.sees_lane(lane) else None,
        "role": plan.inscription.action.get("role"),
        "running": lane.running,
        **{
            part: place if place and sees(place) else None for part, place in parts_of(plan).items()
        },
    }


@operation("persona.list", "read")
def list_personas(call: Call) -> list[Json]:
    """The personas, with their places. `context` is the place that holds one's memories."""
    return [_row(call, plan) for plan in _visible(call).values()]


@operation("persona.inspect", "read")
def inspect(call: Call, persona: str) -> Json:
    """One persona, with its places."""
    return _row(call, find(call, persona))


@operation("persona.create", "design")
def create(
    call: Call,
    persona: Annotated[Id, Field(description="Its name, which is also its lane's and its net's.")],
    charter: Annotated[
        str, Field(max_length=MAX_CHARTER, description="Who it is, and how it is to work.")
    ],
    role: Annotated[
        str,
        Field(
            description="Its flags. By default it reads what may_read lists, asks and delegates."
        ),
    ] = DEFAULT_ROLE,
    description: Annotated[
        str | None, Field(description="For its colleagues. By default, the charter's first line.")
    ] = None,
    history: Annotated[
        int, Field(ge=0, le=100, description="How many earlier exchanges it is shown.")
    ] = DEFAULT_HISTORY,
    options: Annotated[
        Json | None,
        Field(description="Options of an agent lane, such as tier, may_read or may_write."),
    ] = None,
    force: Annotated[
        bool, Field(description="Go back to this, over later changes to its lane or charter.")
    ] = False,
    origin: str = engine_lanes.THIS_PROCESS,
) -> Json:
    """Create and start a persona, or change one: an agent with an inbox, a memory and a journal.

    All of it is made, or none. Giving the same again changes nothing.
    """
    tx = call.tx
    if not (charter := "\n".join(charter.splitlines()).strip()):
        raise Invalid(f"The charter of {persona!r} is empty. Say who it is, and how it is to work.")
    old = tx.lanes.peek(persona)
    if old and not is_persona(tx.plan(persona, old.version)):
        raise Refused(f"{persona!r} is a lane, and no persona. Choose another name.")
    given = {to_camel(key) if "_" in key else key: value for key, value in (options or {}).items()}
    if "reads" in given:
        raise Invalid(
            f"A persona's work comes from '{persona}-inbox': put it there. To let it read other "
            "places, list those in 'may_read'."
        )
    if fixed := given.keys() & _NOT_OPTIONS:
        raise Invalid(f"A persona has no option {min(fixed)!r}. Put instructions in its charter.")
    if "writes" in given:
        raise Invalid(
            f"A persona's answers go to '{persona}-outbox': read them there. To let it write to "
            "closed places, list those in 'may_write'."
        )
    if (granted := given.pop("mayWrite", None)) is not None:
        given["writes"] = [granted] if isinstance(granted, str) else granted
    # Whoever may ask it can get whatever it reads, and its own places hold others' conversations.
    readable = given.pop("mayRead", [])
    if readable not in (EVERY_PLACE, [EVERY_PLACE]):
        given["reads"] = [readable] if isinstance(readable, str) else readable
    digest = sha256(charter.encode(errors="replace")).hexdigest()[:16]
    inscription = _inscription(persona, role, history, given) | {
        "description": description or charter.partition("\n")[0].lstrip("# ")[:200],
        # So a new charter is a new version, and an old notebook cannot undo it unawares.
        "metadata": {"charter": digest},
    }
    outcome = lanes.deploy(call, inscription, force=force, start=True, origin=origin)
    if outcome["outcome"] != "superseded":
        rewritten = _set_charter(call, f"{persona}-charter", charter, digest, force)
        if rewritten and outcome["outcome"] == "unchanged":
            outcome["outcome"] = "changed"
        drawing.draw(call, persona, [persona])
    return inspect(call, persona) | outcome


def _set_charter(call: Call, place: str, text: str, digest: str, force: bool) -> bool:
    """An edit of the token keeps its digest, and so lasts until another charter is given."""
    call.principal.require_places([place], writing=True)
    call.tx.flush()
    given = (token for token, _ in tokens.scan(call.tx.session, place) if "digest" in token.data)
    data, old = {"text": text, "digest": digest}, next(given, None)
    if old is None:
        places.put(call, place, [data])
    elif old.data["digest"] != digest or (force and old.data != data):
        places.update(call, place, data, ids=[old.id], replace=True)
    else:
        return False
    return True
