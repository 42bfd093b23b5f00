"""Dividing a history into cases to learn from and cases to be tested on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from workbench.learning.bound import Claim
from workbench.learning.inputs import MOST_KEYS, Field, key_of, of_kind, telling
from workbench.learning.results import Example
from workbench.learning.values import Path, digest, folded

_HELD_OUT = 0.28
_HELD_OUT_AT_MOST = 0.6
_MOST_TRAINED = 20_000
_MOST_HELD_OUT = 10_000
_LEAST_TRAINED = 40


@dataclass
class Trial:
    """One way to count the evidence. Which ones apply depends on the inputs alone."""

    over: str
    cases: list[int]
    """Indices of the fair examples, in random order."""
    biased: list[int]
    distinct: int
    fields: list[Field]
    """Those that a form may read."""

    def split(self, claim: Claim) -> tuple[list[int], list[int]]:
        held_out = held_out_of(len(self.cases), claim)
        trained = self.cases[held_out:] + self.biased
        Random(0).shuffle(trained)
        return trained[:_MOST_TRAINED], self.cases[:held_out]


def held_out_of(cases: int, claim: Claim) -> int:
    """A short history gives more to the test, which can prove nothing with few cases."""
    wanted = max(min(cases * _HELD_OUT, _MOST_HELD_OUT), 5 * claim.fewest_cases)
    return int(min(wanted, cases * _HELD_OUT_AT_MOST))


def fewest_cases(claim: Claim) -> int:
    """With a margin for held-out cases that are unfamiliar."""
    tested = 1.1 * claim.fewest_cases / _HELD_OUT_AT_MOST
    return math.ceil(max(tested, _LEAST_TRAINED / (1 - _HELD_OUT_AT_MOST)))


def corrected(examples: Sequence[Example]) -> list[Example]:
    """The history, with the latest correction in place of every answer to the same input."""
    latest = {digest(folded(e.input)): e for e in examples if e.corrected}
    if not latest:
        return list(examples)
    return [
        replace(e, answer=person.answer, route=person.route, corrected=True)
        if (person := latest.get(digest(folded(e.input))))
        else e
        for e in examples
    ]


def trials_for(examples: Sequence[Example], fields: list[Field], seed: int) -> list[Trial]:
    by_input = _over_inputs(examples, telling(fields), fields, seed)
    if texts := of_kind(fields, "text"):
        # A text that comes again with other details is no new evidence about texts.
        by_text = _over_inputs(examples, texts, fields, seed)
        by_input.fields = [field for field in fields if field.kind != "text"]
        return [by_text, by_input] if by_input.distinct > 1.5 * by_text.distinct else [by_text]
    fair = [index for index, example in enumerate(examples) if not example.biased]
    if by_input.distinct > min(len(fair) / 2, MOST_KEYS):
        return [by_input]
    Random(seed).shuffle(fair)
    biased = [index for index, example in enumerate(examples) if example.biased]
    return [by_input, Trial("fires", fair, biased, by_input.distinct, fields)]


def _over_inputs(
    examples: Sequence[Example], paths: list[Path], fields: list[Field], seed: int
) -> Trial:
    """One fire of each input: any one, since the commonest answer would hide the LLM's noise."""
    alike = defaultdict(list)
    for index, example in enumerate(examples):
        alike[key_of(example.input, paths)].append(index)
    random, trial = Random(seed), Trial("inputs", [], [], len(alike), fields)
    for key in sorted(alike, key=lambda key: digest([seed, key])):
        fair = [index for index in alike[key] if not examples[index].biased]
        (trial.cases if fair else trial.biased).append(random.choice(fair or alike[key]))
    return trial
