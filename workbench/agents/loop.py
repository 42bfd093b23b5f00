"""Drives an agent's conversation on a runner: asks the LLM, makes its calls, records each step."""

import asyncio
from collections.abc import Callable
from hashlib import sha256
from itertools import takewhile
from time import perf_counter
from typing import Any

import msgspec
from msgspec.structs import replace

from workbench.agents.conversation import Conversation
from workbench.agents.journal import Journal, read_back
from workbench.agents.offer import Offer
from workbench.agents.steps import Began, Briefed, Called, Replied, Step
from workbench.agents.toolbox import AGAIN, BAD_ARGUMENTS, ToolError, Workplace
from workbench.agents.window import bounded
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.values import canonical, encode_any, shorten
from workbench.engine.claims import Suspended
from workbench.engine.pump import PAUSED
from workbench.errors import Invalid, NotFound, Refused, StorageError, WorkbenchError
from workbench.llm.exchange import LLM, Reply, Request, ToolCall

CALLS_AT_ONCE = 16

_CAUSES = {Invalid: BAD_ARGUMENTS, NotFound: "not_found", Refused: "refused"}
_UNKNOWN = (
    "This call was interrupted, and nobody knows whether it took effect. It was not run again. "
    "Check before you repeat it."
)


class Loop:
    def __init__(
        self,
        workplace: Workplace,
        offer: Offer,
        journal: Journal,
        conversation: Conversation,
        llm_for: Callable[[bool], LLM],
    ) -> None:
        self._workplace, self._fire = workplace, workplace.fire
        self._offer, self._journal, self._conversation = offer, journal, conversation
        self._llm_for = llm_for

    async def run(self, opening: Request) -> Result | Suspended:
        conversation = self._conversation
        if last := self._journal.bookmark.last:
            for step in await self._workplace.read(lambda tx: read_back(tx.session, last)):
                conversation.apply(step)
        prefix = sha256(canonical([opening.system, opening.tools])).hexdigest()[:16]
        conversation.follow(prefix)
        while conversation.ending is None:
            self._yield_to_a_pause()
            if not conversation.pending:
                await self._take_turn(opening, prefix)
            elif suspended := await self._make_calls():
                return suspended
        if isinstance(conversation.ending, Fault):
            raise conversation.ending
        return conversation.ending

    def _yield_to_a_pause(self) -> None:
        """Other fires in flight soon end by themselves, but an agent could write for an hour."""
        fire = self._fire
        exempt = self._workplace.inscription.pause_exempt or fire.claim.progress.by or fire.preview
        if fire.resources.setting(PAUSED) and not exempt:
            raise Outage("paused", "The model is paused. Call resume().")

    async def _record(self, *steps: Step) -> None:
        await self._journal.record(*steps)
        for step in steps:
            self._conversation.apply(step)

    async def _take_turn(self, opening: Request, prefix: str) -> None:
        conversation, began = self._conversation, perf_counter()
        llm, turn = self._llm_for(conversation.needs_thought), conversation.turns
        request = replace(opening, messages=conversation.messages) if turn else opening
        reply = await llm.ask(request, self._fire)
        replied = Replied(turn, self._scrubbed(reply), prefix, perf_counter() - began)
        # Until a reply is paid for, the fire has nothing to keep, and a redeploy may replace it.
        names = [tool.name for tool in opening.tools]
        briefed = [] if turn else [Briefed(opening.messages[0].content, opening.system, names)]
        await self._record(*briefed, replied)

    def _scrubbed(self, reply: Reply) -> Reply:
        scrub = self._fire.scrub
        calls = tuple(
            ToolCall(scrub(call.name), scrub(call.arguments), call.id, scrub(call.garbled))
            for call in reply.tool_calls
        )
        return replace(reply, text=scrub(reply.text), tool_calls=calls, native=scrub(reply.native))

    async def _make_calls(self) -> Suspended | None:
        """The next call, with those after it that may run beside it."""
        pending = self._conversation.pending
        waiting = self._journal.bookmark.waiting
        group = [one for one in pending if one[0] == waiting]
        group = group or list(takewhile(self._overlaps, pending[:CALLS_AT_ONCE])) or pending[:1]
        if len(group) == 1:
            outcomes: list[Any] = [await self._make(*group[0])]
        else:
            # An outage in one call must not lose what the others give.
            making = (self._make(*one) for one in group)
            outcomes = await asyncio.gather(*making, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        for (index, _), outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, Suspended):
                bookmark = replace(self._journal.bookmark, waiting=index)
                return replace(outcome, saved=msgspec.to_builtins(bookmark))
        return None

    def _overlaps(self, pending: tuple[int, ToolCall]) -> bool:
        toolbox = self._offer.toolboxes.get(pending[1].name)
        return toolbox is not None and toolbox.overlaps(pending[1])

    async def _make(self, index: int, call: ToolCall) -> Suspended | None:
        began, cause, wrote = perf_counter(), "", []
        try:
            result = await self._result_of(index, call)
            if isinstance(result, Suspended):
                return result
            if toolbox := self._offer.toolboxes.get(call.name):
                wrote = toolbox.wrote(call, result)
        except StorageError:
            raise
        except ToolError as error:
            cause, result = error.cause, {"error": error.message, **error.facts}
        except WorkbenchError as error:
            known = (name for kind, name in _CAUSES.items() if isinstance(error, kind))
            cause, result = next(known, "tool_error"), {"error": shorten(str(error), 4000)}
        text = encode_any(self._fire.scrub(result | {"cause": cause} if cause else result)).decode()
        text = bounded(text, self._workplace.spec.max_result_chars)
        about = (self._conversation.turns - 1, index, call.name, call.arguments)
        await self._record(Called(*about, text, cause, tuple(wrote), perf_counter() - began))
        return None

    async def _result_of(self, index: int, call: ToolCall) -> Any:
        conversation, fire = self._conversation, self._fire
        self._offer.check(call)
        if (toolbox := self._offer.toolboxes.get(call.name)) is None:
            return conversation.control(call)
        if index == self._journal.bookmark.waiting:
            if (result := toolbox.resumed(call, fire.woken_by)) is not AGAIN:
                return result
        elif not (self._workplace.inscription.idempotent or toolbox.repeatable(call)):
            if index in conversation.begun:
                raise ToolError(_UNKNOWN, "interrupted", outcome="unknown")
            await self._record(Began(conversation.turns - 1, index))
        return await toolbox.call(call, f"{fire.idempotency_key}-{conversation.key_of(index)}")
