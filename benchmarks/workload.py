"""The job that every runtime is given: a ticket goes through five trivial, durable steps."""

from typing import Any

STEPS = 5
Json = dict[str, Any]


def make_ticket(number: int) -> Json:
    body = "The export button returns an error when the report has many rows. " * 3
    return {"id": number, "user": f"user{number}@example.com", "body": body, "hops": 0}


def advance(ticket: Json) -> Json:
    return {**ticket, "hops": ticket["hops"] + 1}


def add_steps(model: Any, kind: str) -> None:
    """Five lanes from place p0 to place p5."""
    template = {field: f"${{input.data.{field}}}" for field in make_ticket(0)}
    template["hops"] = "${input.data.hops + 1}"
    action = {"map": template} if kind == "map" else {"function": advance}
    for step in range(STEPS):
        model.lane(f"step{step}", reads=f"p{step}", writes=f"p{step + 1}", **action).start()
