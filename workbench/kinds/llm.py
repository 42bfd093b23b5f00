"""The llm lane: fill in a prompt, ask, and repair the answer if the lane cannot use it."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import Field, model_validator

from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.routing import CONDITION, ERROR, Router, Rule
from workbench.core.spec import Spec, parse_spec
from workbench.errors import Invalid
from workbench.kinds.protocol import Action, Fire, Resources
from workbench.language import Text, compile_template, compile_text
from workbench.llm.answer import MAX_REPAIRS, AnswerSchema, BadAnswer, Check, Expectation
from workbench.llm.choice import Choice
from workbench.llm.exchange import LLM, Message, Reply, Request
from workbench.llm.reading import excerpt, without_reasoning

_KEPT_OF_A_BAD_REPLY = 2000

_LONE_PATH = re.compile(r"@(\w+\.data\b[\w.\[\]]*)")
_VIEWS_OF_TEXT = ("text", "raw", "meta")


class PromptSpec(Spec):
    """What llm and agent lanes have in common."""

    prompt: str | None = None
    nl: str | None = None
    system: str = ""
    model: str | None = None
    group: str | None = None
    tier: str | None = None
    max_tokens: int = Field(4096, ge=1, le=1_000_000)
    temperature: float | None = Field(None, ge=0, le=2)
    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    answer_schema: AnswerSchema | None = None
    repairs: int | None = Field(None, ge=0, le=MAX_REPAIRS)

    @model_validator(mode="after")
    def _one_prompt(self) -> "PromptSpec":
        if self.prompt and self.nl:
            raise ValueError("'prompt' and 'nl' mean the same. Give one of them.")
        if not self.template.strip():
            raise ValueError("it needs a 'prompt', such as \"Summarise: ${input.data.text}\".")
        return self

    @property
    def template(self) -> str:
        path = _LONE_PATH.fullmatch(self.nl or "")
        return f"${{{path[1]}}}" if path else self.prompt or self.nl or ""

    def allowed_repairs(self, default: int) -> int:
        retries = self.answer_schema.retries if self.answer_schema else None
        return next(count for count in (self.repairs, retries, default) if count is not None)


class LlmAction(Action):
    default_timeout = 240.0

    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        subject = f"Lane {inscription.id!r}, action"
        spec = self._spec = parse_spec(PromptSpec, inscription.action, subject)
        needs_json = _needs_json(inscription)
        self._demands = {"json": needs_json, "shape": inscription.action.get("answerSchema")}
        try:
            self._choice = Choice(spec.model, spec.tier, spec.group)
            self._prompt = compile_prompt(spec.template, inscription)
            self._system = compile_prompt(spec.system, inscription)
            self._expectation = expectation_of(spec, inscription)
        except Invalid as error:
            raise Invalid(f"{subject}: {error}", **error.facts) from None

    def lacks(self, resources: Resources) -> Outage | None:
        try:
            self._choice.resolve(resources)
        except Outage as outage:
            return outage
        return None

    def uses(self, resources: Resources) -> str:
        try:
            return self._choice.resolve(resources).label
        except Outage:
            return ""

    def describe(self, scope: dict[str, Any]) -> Any:
        sent = msgspec.to_builtins(self.request(scope))
        return {"prompt": sent.pop("messages")[0]["content"], **sent}

    async def perform(self, fire: Fire) -> Result:
        llm = self.llm(fire.resources)
        request = self.request(fire.scope)
        if not request.messages[0].content.strip():
            raise Fault("empty_prompt", "The prompt is empty for this token, so it was not sent.")
        purchase = self.purchase(llm, request)
        return await fire.once(purchase, lambda: self._converse(llm, request, fire))

    def llm(self, resources: Resources) -> LLM:
        """Raises Outage when nothing here can answer."""
        return self._choice.resolve(resources)

    def purchase(self, llm: LLM, request: Request) -> dict[str, Any]:
        """Equal whenever one answer would serve both."""
        # An answer that would do for a laxer version of the lane may not do for this one.
        return {"llm": llm.identity, "request": msgspec.to_builtins(request), **self._demands}

    def request(self, scope: dict[str, Any]) -> Request:
        return Request(
            messages=(Message("user", self._prompt.render(scope)),),
            max_tokens=self._spec.max_tokens,
            system=self._system.render(scope),
            schema=self._spec.json_schema,
            temperature=self._spec.temperature,
        )

    async def _converse(self, llm: LLM, request: Request, fire: Fire) -> Result:
        repairs = 0
        while True:
            reply = await llm.ask(request, fire)
            require_whole_reply(reply, llm.label, request.max_tokens)
            if reply.tool_calls:
                problem = f"called the tool {reply.tool_calls[0].name!r}"
                message = f"{llm.label} {problem}, but an llm lane offers none."
                raise _fault("tool_call", message, reply, llm.label)
            text = without_reasoning(reply.text)
            try:
                value = self._expectation.read(text)
            except BadAnswer as bad:
                if repairs == self._spec.allowed_repairs(1):
                    raise _unusable(bad, reply, llm, repairs) from None
                request = _repair(request, text, bad)
                repairs += 1
            else:
                return Result(value, text, {"llm": llm.label, "repairs": repairs})


def compile_prompt(template: str, inscription: Inscription) -> Text:
    aliases = inscription.presets
    if "credentials" in template:
        read = compile_text(template, [*aliases, "credentials"]).references
        if "credentials" in read - aliases.keys():
            raise Invalid(
                "a prompt cannot use ${credentials...}, because the LLM would see the secret. "
                "Use it in an http or command lane."
            )
    return compile_text(template, aliases, missing=inscription.missing)


def expectation_of(spec: PromptSpec, inscription: Inscription) -> Expectation:
    return Expectation(
        _checks(spec),
        needs_json=_needs_json(inscription),
        asks_for_json="json" in f"{spec.template} {spec.system}".lower(),
    )


def _checks(spec: PromptSpec) -> list[Check]:
    checks: list[Check] = [spec.answer_schema.problems] if spec.answer_schema else []
    if spec.json_schema is not None:
        from workbench.llm.schema import JsonSchema

        try:
            checks.append(JsonSchema(spec.json_schema).problems)
        except Invalid as error:
            raise Invalid(f"schema: {error}") from None
    return checks


def _needs_json(inscription: Inscription) -> bool:
    """Whether an emit rule would find nothing to read in a plain text."""
    rules = Router(inscription).rules
    return any(_reads_json(rule, inscription) for rule in rules if rule.when != ERROR)


def _reads_json(rule: Rule, inscription: Inscription) -> bool:
    if rule.source in (None, "@response", "@result"):
        return rule.fan_out or rule.when == CONDITION
    if isinstance(rule.source, str) and rule.source.startswith("@"):
        root, _, path = rule.source[1:].partition(".")
        view = path.partition(".")[0]
        reads_input = root in inscription.presets and view == "data"
        return root in ("response", "result") and not reads_input and view not in _VIEWS_OF_TEXT
    paths = compile_template(rule.source, [*inscription.presets, "response"]).paths
    return any(path[0] == "response" and path[1:] not in ((), ("value",)) for path in paths)


def _repair(request: Request, text: str, bad: BadAnswer) -> Request:
    correction = f"That reply cannot be used: {bad.problem}. Reply again, with only the JSON."
    # Providers reject an empty message.
    turns = Message("assistant", text.strip() or "(nothing)"), Message("user", correction)
    return replace(request, messages=(*request.messages, *turns))


def require_whole_reply(reply: Reply, llm: str, max_tokens: int) -> None:
    if reply.ending == "max_tokens":
        code = "cut_off"
        problem = (
            f"was cut off at maxTokens ({max_tokens:,}). "
            'Raise "maxTokens" in the lane\'s action, or ask for less'
        )
    elif reply.ending == "context_window":
        code, problem = "cut_off", "ran out of context. Shorten the prompt or choose a larger LLM"
    elif reply.ending == "refusal":
        code, problem = "refusal", "refused to answer"
    else:
        return
    raise _fault(code, f"{llm} {problem}.", reply, llm)


def _unusable(bad: BadAnswer, reply: Reply, llm: LLM, repairs: int) -> Fault:
    tried = f" after {repairs} repair{'s' * (repairs > 1)}" if repairs else ""
    message = (
        f"The reply of {llm.label} cannot be used{tried}: {bad.problem}. "
        "Say in the prompt which JSON you want, or allow more 'repairs'."
    )
    return _fault(bad.code, message, reply, llm.label)


def _fault(code: str, message: str, reply: Reply, llm: str) -> Fault:
    return Fault(code, message, llm=llm, reply=excerpt(reply.text, _KEPT_OF_A_BAD_REPLY))
