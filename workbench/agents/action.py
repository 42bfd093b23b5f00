"""The agent lane."""

import asyncio
from typing import Any

from msgspec.structs import replace

from workbench.agents import mcp
from workbench.agents.briefing import CONTROL, system_prompt
from workbench.agents.conversation import Conversation
from workbench.agents.journal import Journal
from workbench.agents.loop import Loop
from workbench.agents.offer import Offer, open_offer
from workbench.agents.persona_prompt import PersonaAnswer, with_context
from workbench.agents.roles import FLAG_OF, PROFILES, flag_of
from workbench.agents.spec import MEMORY_TOOLS, AgentSpec
from workbench.agents.toolbox import Workplace
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Outage, Result
from workbench.core.plan import Setup
from workbench.core.spec import parse_spec
from workbench.core.values import encode
from workbench.engine.claims import Suspended
from workbench.errors import Invalid, suggest
from workbench.kinds.llm import compile_prompt, expectation_of
from workbench.kinds.protocol import Action, Fire, Resources
from workbench.llm.choice import Choice
from workbench.llm.endpoint import TIERS
from workbench.llm.exchange import LLM, Message, Request
from workbench.runner.attempt import Attempt


class AgentAction(Action):
    default_timeout = 1800.0
    retries_timeout = False

    def __init__(self, inscription: Inscription) -> None:
        super().__init__(inscription)
        subject = f"Lane {inscription.id!r}, action"
        spec = self.spec = parse_spec(AgentSpec, inscription.action, subject)
        try:
            self._prompt = compile_prompt(spec.template, inscription)
            self._system = compile_prompt(spec.system, inscription)
            self._expectation = expectation_of(spec, inscription)
            self._everyday, self._thinking = _choices(spec)
        except Invalid as error:
            raise Invalid(f"{subject}: {error}", **error.facts) from None
        if spec.persona:
            shaped = spec.json_schema or spec.answer_schema
            self._expectation = PersonaAnswer(self._expectation if shaped else None)
        self.previewable = spec.only_reads
        self.warnings = [
            *mcp.deploy_warnings(inscription.id, spec.mcp, has_flag=spec.role.has("m")),
            *_tools_never_offered(inscription.id, spec),
        ]

    def reaches(self, setup: Setup) -> tuple[str, ...]:
        spec = self.spec
        return (*spec.writes, *spec.require_writes_to, *filter(None, [spec.memory]))

    def lacks(self, resources: Resources) -> Outage | None:
        lane = self.inscription.id
        resources.secrets(lane)  # nothing could be scrubbed while the vault is away
        try:
            self._everyday.resolve(resources)
            self._thinking.resolve(resources)
        except Outage as outage:
            return outage
        return mcp.lacks(lane, self.spec.mcp, resources) if "MCP_CALL" in self.spec.tools else None

    def uses(self, resources: Resources) -> str:
        try:
            return self._everyday.resolve(resources).label
        except Outage:
            return ""

    def describe(self, scope: dict[str, Any]) -> Any:
        spec, request = self.spec, self.opening(scope, Offer(self.spec, []))
        return {
            "prompt": request.messages[0].content,
            "system": request.system,
            "role": str(spec.role),
            "tools": [*sorted(spec.tools), *(tool.name for tool in request.tools)],
            "maxIterations": 1 if spec.one_shot else spec.max_iterations,
        }

    def conversation(self) -> Conversation:
        return Conversation(self.spec, self._expectation)

    def opening(self, scope: dict[str, Any], offer: Offer) -> Request:
        """The request of the first turn. Later ones differ only in their messages."""
        spec, prompt = self.spec, self._prompt.render(scope)
        if spec.persona:
            prompt = with_context(prompt, scope)
        aliases = [alias for alias in self.inscription.presets if alias in scope]
        if aliases and (self._prompt.references | self._system.references).isdisjoint(aliases):
            # A prompt such as "Triage the ticket" would otherwise have nothing to work on.
            inputs = {alias: _data_of(scope[alias]) for alias in aliases}
            prompt += f"\n\nInput tokens: {encode(inputs)}"
        return Request(
            messages=(Message("user", prompt),),
            max_tokens=spec.max_tokens,
            system=system_prompt(spec, self._system.render(scope), offer.notes),
            schema=spec.json_schema if spec.one_shot else None,
            temperature=spec.temperature,
            tools=offer.specs,
        )

    async def perform(self, fire: Fire) -> Result | Suspended:
        assert isinstance(fire, Attempt)
        fire.secrets()
        journal, limit = Journal(fire), fire.claim.plan.timeout
        # The runner's own time-out starts afresh with each attempt.
        worked = journal.bookmark.seconds
        try:
            async with asyncio.timeout(limit - worked if limit and worked else None):
                return await self._work(Workplace(fire, self.spec), journal)
        finally:
            await journal.close()

    async def _work(self, workplace: Workplace, journal: Journal) -> Result | Suspended:
        fire = workplace.fire

        def llm_for(needs_thought: bool) -> LLM:
            return (self._thinking if needs_thought else self._everyday).resolve(fire.resources)

        async with open_offer(workplace) as offer:
            opening = self.opening(fire.scope, offer)
            prompt, system = fire.scrub([opening.messages[0].content, opening.system])
            if not prompt.strip():
                message = "The prompt is empty for this token, so it was not sent."
                raise Fault("empty_prompt", message)
            opening = replace(opening, messages=(Message("user", prompt),), system=system)
            loop = Loop(workplace, offer, journal, self.conversation(), llm_for)
            if self.spec.tools or journal.bookmark.last:
                return await loop.run(opening)

            async def answer() -> Result:
                result = await loop.run(opening)
                assert isinstance(result, Result)
                return result

            # With no tools, its answer depends on nothing that could change after a preview.
            llms = [llm_for(thinking).identity for thinking in (False, True)]
            return await fire.once([llms, opening, fire.claim.plan.fingerprint], answer)


def _data_of(bound: Any) -> Any:
    return [token["data"] for token in bound] if isinstance(bound, list) else bound["data"]


def _choices(spec: AgentSpec) -> tuple[Choice, Choice]:
    """The LLM for most turns, and the one for hard ones."""
    tier = spec.active_tier if spec.active_tier in TIERS else spec.tier
    model = spec.model
    if spec.llm_mode == "bash":
        provider = "claude-code" if spec.binary == "claude" else "codex"
        model = f"{provider}:{model or 'default'}"

    def choose(named: str | None) -> Choice:
        if named in TIERS:
            return Choice(None, named, spec.group)
        return Choice(named or model, tier, spec.group)

    thinking = choose(spec.thinking_model or spec.tools_model)
    starts_high = spec.active_tier in ("thinking", "high")
    return thinking if starts_high else choose(spec.tools_model), thinking


def _tools_never_offered(lane: str, spec: AgentSpec) -> list[str]:
    warnings = []
    if spec.has_unknown_profile:
        profile = str(spec.capability_profile)[:40]
        warnings.append(
            f"Lane {lane!r} has the unknown capabilityProfile {profile!r}, so it keeps only the "
            f"tools that read, and those in 'allowedTools'. {suggest(profile, PROFILES)}"
        )
    for name in spec.allowed_tools or ():
        flag = flag_of(name)
        if name in MEMORY_TOOLS and not spec.memory:
            why = "it has no 'memory'. Name a place there."
        elif flag is None and name not in (*CONTROL, *MEMORY_TOOLS):
            why = f"there is no such tool. {suggest(name, FLAG_OF)}"
        elif flag and not spec.role.has(flag):
            why = f"its role lacks the {flag!r} flag. Add that to the role."
        else:
            continue
        warnings.append(f"Lane {lane!r} allows the tool {name!r}, but {why}")
    return warnings
