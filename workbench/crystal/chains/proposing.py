"""From an agent's transcripts to a backtested chain, or the reason why there is none."""

import math
from collections import Counter

from workbench.agents.bounds import Bounds, principal_of
from workbench.agents.powers import spec_of
from workbench.agents.transcripts import require_sees_transcripts
from workbench.core.plan import Plan
from workbench.core.values import Data
from workbench.crystal.chains.explaining import FEWEST_ALIKE
from workbench.crystal.chains.mining import Chain, divergence, mine
from workbench.crystal.chains.replay import replay
from workbench.crystal.chains.runs import CATALOG, CREATE, MOST_FIRES, Run, runs_of
from workbench.crystal.chains.wiring import Wirer
from workbench.crystal.savings import spending
from workbench.engine import lanes, trust
from workbench.engine.flow import listed_in
from workbench.errors import Invalid, Refused, counted
from workbench.nets.chains import lanes_of
from workbench.operations.principal import ACCESS
from workbench.runner import Call
from workbench.tools.catalog import PREFIX

LEARNED_SHARE = 1 / 3
"""The oldest fires give the chain, and the others test it."""


def find_chain(call: Call, agent: Plan, agreement: float) -> Data:
    """The report of a chain, with the `inscription` and the lanes `beside` it to propose."""
    require_sees_transcripts(call)
    try:
        return _find(call, agent, agreement)
    except (Refused, Invalid) as why:
        facts = why.facts | {"lane": agent.id}
        raise Refused(f"The agent {agent.id!r} was not crystallized. {why}", **facts) from None


def _find(call: Call, agent: Plan, agreement: float) -> Data:
    from workbench.learning.bound import Claim

    tx, claim = call.tx, Claim(agreement)
    if why := _obstacle(call, agent):
        raise Refused(why)
    runs = runs_of(tx, agent.id, lanes.same_versions(tx, agent.id))
    cut = int(len(runs) * LEARNED_SHARE)
    if cut < FEWEST_ALIKE:
        raise _too_little(runs, claim.fewest_cases / (1 - LEARNED_SHARE), agreement)
    chain = mine(runs[:cut])
    _require_within_powers(call, agent, chain)
    inscription, beside = Wirer(agent).wire(chain)
    tested = replay(agent, [Plan(one, 0, tx.catalog.plans.kinds) for one in beside], runs[cut:])
    sure, wrong = tested["sure"], tested["sure"] - tested["agreed"]
    if not sure:
        raise Refused(
            f"None of its newest {tested['fires']:,} fires is like the {cut:,} before them, so no "
            "chain could be tested. Let it run until its inputs have settled."
        )
    if (bound := claim.lower_bound(sure, wrong)) < agreement:
        for cases in range(sure + 1, MOST_FIRES) if wrong < sure * (1 - agreement) else ():
            if claim.lower_bound(cases, round(cases * wrong / sure)) >= agreement:
                raise _too_little(runs, len(runs) * cases / sure, agreement)
        raise _unsteady(runs, tested, bound)
    return {
        "inscription": inscription,
        "beside": beside,
        "extent": runs[-1].fire.id,
        "through": tx.last_event,
        "coverage": sure / tested["fires"],
        "agreement": bound,
        "observed": tested["agreed"] / sure,
        "lessons": cut,
        "held_out": tested["fires"],
        "wrong": wrong,
        "mistakes": tested["mistakes"],
        "rules": [f"{link.tool} {link.target}" for link in chain.links] + ["DONE"],
        "spent": spending(run.fire for run in runs),
        "llm": runs[-1].fire.details().get("usage", {}).get("llm", ""),
    }


def _obstacle(call: Call, agent: Plan) -> str | None:
    steps, spec = list(agent.presets.steps.values()), spec_of(agent)
    if lanes_of(agent):
        return "It has a chain, and sees only what that leaves. Roll the chain back first."
    if len(steps) != 1 or steps[0].many or not steps[0].consumes or steps[0].optional:
        return "A chain stands in for a lane that consumes one token and reads no other."
    if agent.inscription.schedule or spec.persona:
        return "A chain cannot stand in for a scheduled lane or a persona."
    if maker := trust.maker_of(call.tx, agent.id, agent.version):
        return f"The agent {maker!r} made it, and an approval would free it of that one's bounds."
    if call.runner.resources.secrets(agent.id):
        return "It has credentials, so its transcripts are scrubbed and may not be what it sent."
    return None


def _require_within_powers(call: Call, agent: Plan, chain: Chain) -> None:
    """History shows what the agent was allowed then, which may be more than it is now."""
    tx = call.tx
    bounds = Bounds(Call(principal_of(tx, agent).within(tx), call.runner, tx), [agent])
    places = [
        *(preset.place_id for preset in agent.inscription.presets.values()),
        *listed_in(agent),
    ]
    for link in chain.links:
        if link.tool == CREATE:
            bounds.require_open(link.target)
            places.append(link.target)
        elif link.tool in CATALOG:
            bounds.require_tool(link.target, link.arguments["args"])
            if call.runner.resources.secrets(PREFIX + link.target):
                raise Refused(f"{link.tool} {link.target} uses credentials, which no lane is lent.")
    for place in places:
        if (tx.setting(ACCESS) or {}).get(place, {}).get("readers") is not None:
            raise Refused(f"Only some may read {place!r}, and the chain's places would show it.")


def _too_little(runs: list[Run], needed: float, agreement: float) -> Refused:
    more = max(math.ceil(needed) - len(runs), 1)
    return Refused(
        f"It has fired on {counted(len(runs), 'different input')}, too few to prove "
        f"{agreement * 100:g}% agreement. Let it handle about {more:,} more, or ask for less.",
        more=more,
    )


def _unsteady(runs: list[Run], tested: Data, bound: float) -> Refused:
    ways = Counter(mistake["free"]["did"] for mistake in tested["mistakes"])
    listed = ", ".join(f"{way} in {count:,}" for way, count in ways.most_common(3))
    tokens = ", ".join(str(mistake["token"]) for mistake in tested["mistakes"][:3])
    differed = f" It had {listed}, as for the tokens {tokens}." * bool(ways)
    return Refused(
        f"Its likeliest chain did as the agent did in {tested['agreed']:,} of {tested['sure']:,} "
        f"test fires, which proves only {bound:.1%} agreement.{differed} {divergence(runs)}".strip()
    )
