"""Saying why nothing was learned, and what to do next."""

import math

import numpy as np

from workbench.learning.answers import Decisions
from workbench.learning.arrays import Array
from workbench.learning.bound import Claim, outlook, tally, thresholds
from workbench.learning.fitting import Fit
from workbench.learning.results import NothingLearned
from workbench.learning.trials import Trial, held_out_of

_GROWTH = (1.25, 1.5, 2, 3, 4, 6, 10, 20)
_SKILLED = 0.25
_CASES_FOR_AN_ANSWER = 40
"""A rule of thumb: with fewer, a classifier that has begun to learn is still improving."""


def too_little(trial: Trial, fires: int, more: int, claim: Claim) -> NothingLearned:
    have, unit = len(trial.cases), "fires"
    found = f"The history has {fires:,}"
    if have < fires:
        unit = "fires with new inputs"
        found += f" fires, but only {have:,} count, as repeats and hand-picked cases prove nothing"
    return NothingLearned(
        f"There is too little history to prove {claim.agreement * 100:g}% agreement. {found}. "
        f"Let the lane make about {more:,} more {unit}, or ask for a lower agreement.",
        why="too_little_history",
        needs=more,
    )


def unlearnable(names: list[str], decisions: Decisions, reason: str) -> NothingLearned:
    others = [name for name in decisions.made if name not in names]
    advice = "The lane has to keep its LLM."
    if any(decisions.made.get(name) == "score" for name in names):
        advice = "It decides the route, so it cannot be left out. Route on a label instead."
    elif others:
        advice = f"If later steps can do without, learn only the rest: fields={others!r}."
    return NothingLearned(
        f"{' and '.join(map(repr, names))} cannot be learned: {reason}. {advice}",
        why="unlearnable_fields",
        fields=names,
    )


def unproven(
    trial: Trial,
    fires: int,
    fit: Fit,
    decisions: Decisions,
    tested: tuple[Array, Array],
    claim: Claim,
) -> NothingLearned:
    """For a form that failed its test. `tested` is the held-out certainties, and what was right."""
    truth = decisions.outcomes[: len(fit.guesses)]
    certainties, right = tested
    if _best_agreement(certainties, right) > 1 - 4 * (1 - claim.agreement):
        certainties = np.append(certainties, fit.certainties)
        right = np.append(right, fit.guesses == truth)
    best, have = _best_agreement(certainties, right), len(trial.cases)
    skills = _skills(fit, truth, decisions)
    skilled = max(skills.values(), default=0) > _SKILLED
    erratic = [name for name, skill in skills.items() if skill < _SKILLED / 2]
    if skilled and not erratic and (enough := _CASES_FOR_AN_ANSWER * len(decisions.parts)) > have:
        return too_little(trial, fires, max(enough - have, have // 2), claim)
    if best > claim.agreement:
        for growth in _GROWTH:
            held_out = held_out_of(int(have * growth), claim)
            if outlook(certainties, right, held_out, claim).chance >= 0.8:
                return too_little(trial, fires, math.ceil(have * (growth - 1)), claim)
    if skilled and erratic:
        return unlearnable(erratic, decisions, "the input does not tell what the LLM will say")
    found = f"At best, its surest answers agreed {best:.1%} of the time. " if best else ""
    routes = " A route may depend on a field that was left out." * bool(decisions.layout.left_out)
    return NothingLearned(
        f"Nothing in the inputs tells the answer and its route {claim.agreement * 100:g}% of the "
        f"time. {found}More history, a lower agreement, or a prompt that the LLM answers more "
        f"consistently may help.{routes}",
        why="no_signal",
        observed=best,
    )


def _best_agreement(certainties: Array, right: Array) -> float:
    """Of a share of the cases large enough not to be luck."""
    cases, mistakes = tally(certainties, right, thresholds(certainties))
    large = cases >= max(20, len(right) / 10)
    return float((1 - mistakes[large] / cases[large]).max(initial=0))


def _skills(fit: Fit, truth: Array, decisions: Decisions) -> dict[str, float]:
    """For each field, the share that it avoids of the mistakes of giving the commonest value."""
    guessed = fit.guesses >= 0
    if guessed.sum() < 50:
        return {}
    mine, theirs = decisions.parts[fit.guesses[guessed]].T, decisions.parts[truth[guessed]].T
    return {
        name: 1 - ((guess != real).sum() + 5) / (len(real) - np.bincount(real).max() + 5)
        for name, guess, real in zip(decisions.heads, mine, theirs, strict=True)
    }
