"""An agent's fire, as a fold over its steps: what is to happen next, and how it ends.

It does no I/O, so a runner, a recovery and an outside host all drive it the same way: while there
is no `ending`, make the `pending` calls or else get a reply to `messages`, and `apply` the step.
"""

from collections import Counter
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from workbench.agents.briefing import DONE, FAIL, THINK
from workbench.agents.spec import AgentSpec
from workbench.agents.steps import Began, Briefed, Called, Replied, Step
from workbench.agents.toolbox import BAD_ARGUMENTS, ToolError
from workbench.agents.window import Window
from workbench.core.outcome import Fault, Result, Usage
from workbench.core.values import canonical, decode, encode, shorten
from workbench.errors import counted
from workbench.kinds.llm import require_whole_reply
from workbench.llm.answer import BadAnswer, Expectation
from workbench.llm.exchange import Message, ToolCall, ToolResult
from workbench.llm.reading import without_reasoning

_UNUSABLE_ANSWERS = ("schema", "not_json", "missing_writes", "empty_answer")
_REPEATING = "You made these calls before, and learnt nothing new. Do something else, or end."
_LAST_TURN = "Your next turn is the last: call DONE or FAIL."


class Conversation:
    def __init__(self, spec: AgentSpec, expectation: Expectation) -> None:
        self._spec, self._expectation = spec, expectation
        self._window = Window(spec.max_history_chars)
        self.ending: Result | Fault | None = None
        self.turns = 0
        self.usage = Usage()
        self.needs_thought = False
        """Whether the next turn is one for the thinking LLM."""
        self._troubled = False
        self._prefix = ""
        self._calls: tuple[ToolCall, ...] = ()
        self._digests: list[str] = []
        self._made: dict[int, Called] = {}
        self.begun: set[int] = set()
        """The positions of this turn's calls that must not be started again."""
        self._call_ids: set[str] = set()
        self._asked: Counter[str] = Counter()
        self._occurrences: list[int] = []
        self._known: set[tuple[str, int]] = set()
        self._written: set[str] = set()
        self._answer_repairs = self._garbled_turns = self._stale_turns = 0

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._window.messages)

    @property
    def pending(self) -> list[tuple[int, ToolCall]]:
        """The calls that have no result yet, with their positions. DONE and FAIL come last."""
        waiting = [(i, call) for i, call in enumerate(self._calls) if i not in self._made]
        return sorted(waiting, key=lambda one: one[1].name in (DONE, FAIL))

    @property
    def meta(self) -> dict[str, Any]:
        used = self.usage
        return {
            "llm": used.llm,
            "turns": self.turns,
            "tool_calls": self._asked.total(),
            "repairs": self._answer_repairs,
            "input_tokens": used.input_tokens,
            "output_tokens": used.output_tokens,
            "tokens": used.tokens,
            "cost_usd": used.cost_usd,
        }

    def key_of(self, index: int) -> str:
        """By content and not by turn, so that a fire that starts afresh repeats no write either."""
        return f"{self._digests[index]}-{self._occurrences[index]}"

    def follow(self, prefix: str) -> None:
        """Tools are discovered at each attempt, so a later one may have others."""
        if prefix != self._prefix:
            self._window.mark_moved()
            self._prefix = prefix

    def apply(self, step: Step) -> None:
        try:
            match step:
                case Briefed():
                    self._window.add(Message("user", step.prompt))
                case Replied():
                    self._take_reply(step)
                case Began():
                    self.begun.add(step.index)
                case Called():
                    self._made[step.index] = step
                    self._written.update(step.wrote)
                    if len(self._made) == len(self._calls):
                        self._close_turn()
        except Fault as fault:
            fault.facts |= {"llm": self.usage.llm, "turns": self.turns}
            self.ending = fault

    def control(self, call: ToolCall) -> Any:
        """The result of THINK, DONE or FAIL. Raises ToolError."""
        if call.name == DONE:
            if failed := [made.tool for made in self._made.values() if made.cause]:
                message = f"{failed[0]} failed in this turn. Read its error before you end."
                raise ToolError(message, "not_done")
            self._answer_in(call)
        return {"ok": True}

    def _take_reply(self, step: Replied) -> None:
        reply = step.reply
        self.follow(step.prefix)
        self.turns, self.usage = self.turns + 1, self.usage + reply.usage
        require_whole_reply(reply, self.usage.llm, self._spec.max_tokens)
        self._calls = tuple(map(self._with_own_id, reply.tool_calls))
        self._made, self.begun, self._digests, self._occurrences = {}, set(), [], []
        for call in self._calls:
            digest = sha256(canonical([call.name, call.arguments, call.garbled])).hexdigest()[:24]
            self._asked[digest] += 1
            self._digests.append(digest)
            self._occurrences.append(self._asked[digest])
        # Providers reject an empty message.
        text = reply.text if reply.text.strip() else "" if self._calls else "(nothing)"
        self._window.add(Message("assistant", text, self._calls, (), self.usage.llm, reply.native))
        if not self._calls:
            try:
                self._succeed(*self._answer(without_reasoning(reply.text)))
            except ToolError as unusable:
                self._repair_answer(unusable.cause, unusable.message)
                self._go_on([f"{unusable.message} Try again."])

    def _with_own_id(self, call: ToolCall) -> ToolCall:
        """Some servers give no ids, and others the same ones at every turn."""
        if not call.id or call.id in self._call_ids:
            call = replace(call, id=f"call_{self.turns}_{len(self._call_ids)}")
        self._call_ids.add(call.id)
        return call

    def _answer(self, text: str) -> tuple[Any, str]:
        if missing := [p for p in self._spec.require_writes_to if p not in self._written]:
            message = f"Nothing has been written to {', '.join(map(repr, missing))} yet."
            raise ToolError(message, "missing_writes")
        if not (text.strip() or self._written):
            raise ToolError("The answer is empty.", "empty_answer")
        try:
            return self._expectation.read(text), text
        except BadAnswer as bad:
            raise ToolError(f"The answer cannot be used: {bad.problem}.", bad.code) from None

    def _answer_in(self, done: ToolCall) -> tuple[Any, str]:
        try:
            return self._answer(encode(done.arguments))
        except ToolError as unusable:
            # LLMs often wrap the answer, and one that is a list has to be wrapped.
            for name in ("result", "answer", "summary"):
                if isinstance(inner := done.arguments.get(name), dict | list | str):
                    try:
                        return self._answer(inner if isinstance(inner, str) else encode(inner))
                    except ToolError:
                        continue
            raise unusable from None

    def _succeed(self, value: Any, text: str) -> None:
        self.ending = Result(value, text, self.meta)

    def _close_turn(self) -> None:
        calls, made = self._calls, [self._made[index] for index in range(len(self._calls))]
        for call, one in zip(calls, made, strict=True):
            if call.name == FAIL and not one.cause:
                given = call.arguments.get("reason") or encode(call.arguments)
                raise Fault("gave_up", f"The agent gave up: {shorten(str(given))}")
        for call, one in zip(calls, made, strict=True):
            if call.name == DONE and not one.cause:
                self._succeed(*self._answer_in(call))
                return
        if unusable := [one for one in made if one.tool == DONE and one.cause in _UNUSABLE_ANSWERS]:
            self._repair_answer(unusable[0].cause, _error_of(unusable[0]))
        self._count_garbled(made)
        self._count_stale(made)
        results = [ToolResult(c, m.result, bool(m.cause)) for c, m in zip(calls, made, strict=True)]
        self._go_on([_REPEATING] * bool(self._stale_turns), tuple(results))
        self.needs_thought |= any(call.name == THINK for call in calls)

    def _repair_answer(self, cause: str, problem: str) -> None:
        if self._answer_repairs == self._spec.answer_repairs:
            tried = counted(self._answer_repairs, "repair")
            message = (
                f"{problem} The agent had {tried}. Change the prompt, or allow more 'repairs'."
            )
            raise Fault(cause, message)
        self._answer_repairs += 1
        self._troubled = True

    def _count_garbled(self, made: list[Called]) -> None:
        garbled = [one for one in made if one.cause == BAD_ARGUMENTS]
        self._garbled_turns = self._garbled_turns + 1 if garbled else 0
        self._troubled |= bool(garbled)
        if self._garbled_turns > self._spec.tool_repairs:
            raise Fault(
                "bad_tool_call",
                f"The agent's call of {shorten(garbled[0].tool, 80)} was still wrong after "
                f"{counted(self._spec.tool_repairs, 'repair')}: {_error_of(garbled[0])} Choose a "
                "stronger LLM, or allow more 'toolRepairs'.",
            )

    def _count_stale(self, made: list[Called]) -> None:
        """A read that gives something new is progress. The same write never is."""
        seen = {
            (digest, 0 if one.wrote else hash(one.result))
            for digest, one in zip(self._digests, made, strict=True)
            if one.tool != DONE and one.cause != BAD_ARGUMENTS  # these have bounds of their own
        }
        self._stale_turns = self._stale_turns + 1 if seen and seen <= self._known else 0
        self._known |= seen
        self._troubled |= self._stale_turns > 1
        if self._stale_turns >= self._spec.max_repeats:
            raise Fault(
                "repeating",
                f"The agent was stopped: for {counted(self._stale_turns, 'turn')} it only repeated "
                f"earlier calls, such as {shorten(made[0].tool, 80)}. Change the prompt, or raise "
                "'maxRepeats'.",
            )

    def _go_on(self, notes: list[str], results: tuple[ToolResult, ...] = ()) -> None:
        spec = self._spec
        cap = 1 if spec.one_shot else spec.max_iterations
        left = cap - (self.turns - self._answer_repairs)
        if left <= 0:
            advice = "Leave out 'oneShot'" if spec.one_shot else "Raise 'maxIterations'"
            message = f"The agent had not ended after {counted(cap, 'iteration')}. {advice}"
            raise Fault("max_iterations", f"{message}, or ask for less.")
        if left == 1 and not spec.one_shot:
            notes = [*notes, _LAST_TURN]
        self._window.add(Message("user", " ".join(notes), results=results))
        self.needs_thought = self._troubled


def _error_of(made: Called) -> str:
    return shorten(decode(made.result).get("error", made.result), 600)
