"""Recording an agent's steps, each as an event, and reading them back.

An event tells only what sort of step it was. What was said is kept as the event's result, so that
the feed stays light, and shows nothing that a tool has read.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.agents.steps import Began, Briefed, Called, Replied, Step
from workbench.core import events
from workbench.core.events import Event
from workbench.core.outcome import Usage
from workbench.core.tokens import LANE_AUTHOR, tokens_of
from workbench.core.values import encode, shorten
from workbench.engine import claims
from workbench.engine.claims import Claim
from workbench.engine.recorder import add_totals
from workbench.engine.state import Progress, Totals
from workbench.engine.tokens import read_versions
from workbench.engine.transaction import Transaction
from workbench.runner.attempt import Attempt
from workbench.store import statements
from workbench.store.session import Session

# The arguments that say which outside tool a call went to.
_NAMING_ARGUMENTS = ("server", "tool")


class Bookmark(Struct, omit_defaults=True):
    """An agent's checkpoint. Each event names the one before it, so this never grows."""

    last: int = 0
    seconds: float = 0.0
    """How long its attempts have worked."""
    waiting: int | None = None
    """The position of the call that suspended it."""


def bookmark_of(progress: Progress) -> Bookmark:
    return msgspec.convert(progress.saved or {}, Bookmark)


def append(
    tx: Transaction, claim: Claim, steps: Sequence[Step], usage: Usage | None, seconds: float
) -> Progress | None:
    """Record steps with what they cost. None if the attempt has lost its claim."""
    plan = claim.plan
    if usage:  # the money is spent either way
        add_totals(tx.lanes[plan.id], plan, Totals(usage=usage))
    row = tx.session.row(statements.read_claims, attempts=[claim.attempt])
    if row is None:
        return None
    progress = claims.progress_of(row)
    transcript, last = progress.transcript or tx.last_event + 1, bookmark_of(progress).last
    first, author = plan.presets.first, LANE_AUTHOR + plan.id
    inputs = tokens_of(claim.binding.get(first.alias, [])) if first else []
    about = (author, plan.id, plan.version, first.place if first else "")
    for step in steps:
        kind, facts = _outline(step)
        detail = encode({"transcript": transcript, "previous": last, **facts})
        said = tx.keep(0, 1, "", author, "", "", "", encode(step), {}).seq
        last = tx.last_event = tx.last_event + 1
        token, took = inputs[0].id if inputs else 0, getattr(step, "seconds", 0.0)
        tx.events.append((last, tx.now, kind, *about, token, "", 0, 0, said, took, detail))
    progress = replace(
        progress,
        transcript=transcript,
        saved=msgspec.to_builtins(Bookmark(last, seconds)),
        usage=progress.usage + usage if usage else progress.usage,
        awaits=None,
        woken_by=None,
    )
    tx.session.run(statements.save_progress, of_attempt=claim.attempt, progress=encode(progress))
    return progress


def _outline(step: Step) -> tuple[str, dict[str, Any]]:
    match step:
        case Briefed():
            return events.AGENT_PROMPT, {}
        case Replied():
            used = step.reply.usage
            cost = {"llm": used.llm, "tokens": used.tokens, "cost_usd": used.cost_usd}
            return events.AGENT_TURN, {"turn": step.turn, **cost}
        case Began():
            return events.AGENT_EFFECT, {"turn": step.turn}
        case Called():
            facts = {"turn": step.turn, "tool": shorten(step.tool, 100), "ok": not step.cause}
            named = [step.arguments.get(name) for name in _NAMING_ARGUMENTS]
            target = shorten("/".join(name for name in named if isinstance(name, str)), 200)
            more = {"target": target, "cause": step.cause}
            return events.AGENT_TOOL, facts | {name: text for name, text in more.items() if text}


def steps_of(session: Session, recorded: Sequence[Event]) -> list[Step]:
    said = read_versions(session, [event.result for event in recorded])
    return [msgspec.convert(said[event.result].data, Step) for event in recorded]


def read_back(session: Session, last: int) -> list[Step]:
    return steps_of(session, claims.transcript_to(session, last))


class Journal:
    """The record that one attempt on a runner keeps."""

    def __init__(self, fire: Attempt) -> None:
        self._fire, self._clock = fire, asyncio.get_running_loop().time
        self._began = self._clock() - self.bookmark.seconds
        self._latest: Future[Progress | None] | None = None

    @property
    def bookmark(self) -> Bookmark:
        return bookmark_of(self._fire.claim.progress)

    @property
    def seconds(self) -> float:
        return self._clock() - self._began

    async def record(self, *steps: Step) -> None:
        """Raises Refused if the attempt has lost its claim."""
        fire, claim, seconds = self._fire, self._fire.claim, self.seconds
        if fire.preview:
            return
        usage, fire.usage = fire.usage, None

        def committed(done: "Future[Progress | None]") -> None:
            # On the writer's thread, so that no report of this attempt can carry an older one.
            if done.exception():
                fire.usage = usage + fire.usage if usage and fire.usage else usage or fire.usage
            else:
                claim.progress = done.result() or claim.progress

        writer = fire.services.writer
        self._latest = writer.submit(lambda tx: append(tx, claim, steps, usage, seconds))
        self._latest.add_done_callback(committed)
        if await asyncio.shield(asyncio.wrap_future(self._latest)) is None:
            raise claims.fenced(claim.attempt)

    async def close(self) -> None:
        """A time-out must not report the attempt ahead of the step that it interrupted."""
        if self._latest and not self._latest.done():
            with suppress(Exception):
                await asyncio.shield(asyncio.wrap_future(self._latest))
