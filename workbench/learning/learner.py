"""From a lane's history to a free path and its evidence."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.learning import refusals
from workbench.learning.answers import decisions_in, left_out_by
from workbench.learning.bound import RISK, Claim, certify, tally, thresholds
from workbench.learning.choosing import choose
from workbench.learning.describing import describe
from workbench.learning.embedding import encoder, model_for
from workbench.learning.familiar import familiar_with
from workbench.learning.fitting import Lesson
from workbench.learning.inputs import Field, key_of, survey, telling
from workbench.learning.layout import Layout, without
from workbench.learning.path import FreePath, Stored, correction_keys
from workbench.learning.results import (
    Data,
    Example,
    Learned,
    Mistake,
    NothingLearned,
    Point,
    RouteOf,
    check_agreement,
)
from workbench.learning.trials import Trial, corrected, fewest_cases, trials_for
from workbench.learning.values import Path, dotted

_CURVE_POINTS = 50
_MOST_RECHECKED = 2000


def learn(
    examples: Sequence[Example],
    route_of: RouteOf,
    agreement: float,
    fields: Collection[str] | None,
    embeddings: bool | str | None,
    seed: int,
) -> Learned:
    check_agreement(agreement)
    inputs = survey([example.input for example in examples])
    history = corrected(examples)
    trials, claim = trials_for(history, inputs, seed), Claim(agreement)
    trials.sort(key=lambda trial: -len(trial.cases))
    # Two trials are two chances of a false claim, so each gets half the risk.
    shared = Claim(agreement, RISK / 2)
    if len(trials) > 1 and len(trials[1].cases) >= fewest_cases(shared):
        claim = shared
    else:
        del trials[1:]
    if (more := fewest_cases(claim) - len(trials[0].cases)) > 0:
        raise refusals.too_little(trials[0], len(history), more, claim)

    left_out = left_out_by(fields, history)
    if (model := model_for(embeddings)) and embeddings:
        encoder(model)  # What was asked for by name must be there, whichever form wins.
    corrections = [example for example in examples if example.corrected]
    learner = _Learner(history, corrections, inputs, route_of, claim, left_out, model)
    found, refused = [], []
    for trial in trials:
        try:
            # The products are many and small: on a busy machine, BLAS threads only wait.
            with threadpool_limits(1, "blas"):
                found.append(learner.attempt(trial))
        except NothingLearned as refusal:
            refused.append(refusal)
    if not found:
        raise refused[0]
    return max(found, key=lambda learned: learned.coverage + 0.03 * (learned.over == "inputs"))


@dataclass
class _Learner:
    history: list[Example]
    corrections: list[Example]
    inputs: list[Field]
    route_of: RouteOf
    claim: Claim
    left_out: list[Path]
    model: str | None

    def attempt(self, trial: Trial) -> Learned:
        trained, held_out = trial.split(self.claim)
        taught = [self.history[index] for index in trained]
        given = [example.input for example in taught]
        sources = [field.path for field in self.inputs]
        decisions = decisions_in(taught, sources, self.left_out, self.route_of)
        if decisions.unlearnable:
            reason = "the LLM keeps giving new values, as with free prose, and none is made up"
            raise refusals.unlearnable(decisions.unlearnable, decisions, reason)
        fair = np.array([not example.biased for example in taught])
        lesson = Lesson(
            given, decisions.outcomes, fair, decisions.parts, trial.fields, self.claim.agreement
        )
        fit, hope = choose(lesson, len(held_out), self.claim, self.model)
        familiar = familiar_with(given, self.inputs, fit.reads)
        stored = Stored(fit.form, 0.0, decisions.layout, familiar, telling(self.inputs))
        if trial.over == "fires":
            stored.only = frozenset(key_of(one, stored.keyed_by) for one in given)
        levels = lesson.fairly(fit.levels)
        steps = thresholds(levels, hope.start)

        # Only now are held-out answers looked at, and the path is tested as it will be loaded.
        path = FreePath(stored.pack())
        guesses = path.guess([self.history[index].input for index in held_out])
        certainties = np.array([certainty for _, certainty in guesses])
        pairs = zip(guesses, held_out, strict=True)
        right = np.array([self._agrees(path, answer, index) for (answer, _), index in pairs])
        if not (proof := certify(certainties, right, steps, self.claim)):
            tested = certainties, right
            raise refusals.unproven(trial, len(self.history), fit, decisions, tested, self.claim)
        stored.threshold, bound = proof

        sure = certainties >= stored.threshold
        coverage = float(sure.mean())
        if trial.over == "inputs":
            stored.doubted, coverage = self._recheck_repeats(path, stored, coverage)
        stored.corrections = self._corrections(decisions.layout)
        marks = thresholds(levels)
        marks = np.union1d(marks[:: len(marks) // _CURVE_POINTS + 1], [marks[-1], stored.threshold])
        return Learned(
            path=stored.pack(),
            form=type(fit.form).__name__.lower(),
            rules=describe(stored),
            coverage=coverage,
            agreement=bound,
            over=trial.over,
            observed=float(right[sure].mean()),
            threshold=stored.threshold,
            trained=len(fit.guesses),
            held_out=len(held_out),
            distinct=trial.distinct,
            fields=decisions.made,
            left_out=list(map(dotted, self.left_out)),
            mistakes=[
                Mistake(index, answer)
                for index, (answer, _), wrong in zip(held_out, guesses, sure & ~right, strict=True)
                if wrong and answer is not None
            ],
            curve=[
                Point(float(mark), float(cases / len(right)), float(1 - wrong / cases))
                for mark, cases, wrong in zip(marks, *tally(certainties, right, marks), strict=True)
                if cases
            ],
        )

    def _agrees(self, path: FreePath, answer: Data | None, index: int) -> bool:
        example = self.history[index]
        return (
            answer is not None
            and path.agrees(answer, example.answer)
            and self.route_of(Example(example.input, answer, "")) == example.route
        )

    def _recheck_repeats(
        self, path: FreePath, stored: Stored, coverage: float
    ) -> tuple[frozenset[str], float]:
        """The repeated inputs to leave to the LLM, and the coverage that then remains.

        The bound counts an input once, so it would hide a mistake on one that is half the traffic.
        """
        alike = defaultdict(list)
        fair = [index for index, example in enumerate(self.history) if not example.biased]
        for index in fair:
            alike[key_of(self.history[index].input, stored.keyed_by)].append(index)
        repeated = [key for key in alike if len(alike[key]) > 1]
        repeated = sorted(repeated, key=lambda key: -len(alike[key]))[:_MOST_RECHECKED]
        firsts = [self.history[alike[key][0]].input for key in repeated]
        verdicts = stored.form.prepare()(firsts)
        doubted, covered = set(), coverage * len(fair)
        for key, first, (outcome, certainty) in zip(repeated, firsts, verdicts, strict=True):
            fires = alike[key]
            covered -= coverage * len(fires)
            if certainty < stored.threshold or not stored.familiar.admits(first):
                continue
            answers = (
                stored.layout.answer(self.history[n].input, outcome, certainty) for n in fires
            )
            agreed = sum(self._agrees(path, *pair) for pair in zip(answers, fires, strict=True))
            if agreed < self.claim.agreement * len(fires):
                doubted.add(key)
            else:
                covered += len(fires)
        return frozenset(doubted), min(coverage, covered / len(fair))

    def _corrections(self, layout: Layout) -> dict[str, Data | None]:
        found: dict[str, Data | None] = {}
        for example in self.corrections:
            answer = without(example.answer, self.left_out)
            # Without a field that is left out, it might go elsewhere than the person sent it.
            arrives = self.route_of(Example(example.input, answer, "")) == example.route
            exact, alike = correction_keys(example.input)
            found[exact] = answer if arrives else None
            # What was copied from one spelling of the input is wrong for another.
            found[alike] = None if layout.copies else found[exact]
        return found
