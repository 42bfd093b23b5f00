"""Dividing a history into cases to learn from and cases to be tested on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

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
    """Indices of examples, in random order."""
    distinct: int
    fields: list[Field]
    """Those that a form may read."""

    def split(self, claim: Claim) -> tuple[list[int], list[int]]:
        held_out = held_out_of(len(self.cases), claim)
        return self.cases[held_out:][:_MOST_TRAINED], self.cases[:held_out]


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
    return [latest.get(digest(folded(e.input)), e) for e in examples] if latest else list(examples)


def trials_for(examples: Sequence[Example], fields: list[Field], seed: int) -> list[Trial]:
    by_input = _once_each(examples, telling(fields), seed)
    if texts := of_kind(fields, "text"):
        # A text that comes again with other details is no new evidence about texts.
        by_text = _once_each(examples, texts, seed)
        trials = [Trial("inputs", by_text, len(by_text), fields)]
        if len(by_input) > 1.5 * len(by_text):
            others = [field for field in fields if field.kind != "text"]
            trials.append(Trial("inputs", by_input, len(by_input), others))
        return trials
    trials = [Trial("inputs", by_input, len(by_input), fields)]
    if len(by_input) <= min(len(examples) / 2, MOST_KEYS):
        fires = list(range(len(examples)))
        Random(seed).shuffle(fires)
        trials.append(Trial("fires", fires, len(by_input), fields))
    return trials


def _once_each(examples: Sequence[Example], paths: list[Path], seed: int) -> list[int]:
    """One fire of each input: any one, since the commonest answer would hide the LLM's noise."""
    alike = defaultdict(list)
    for index, example in enumerate(examples):
        alike[key_of(example.input, paths)].append(index)
    random = Random(seed)
    return [
        random.choice([index for index in alike[key] if examples[index].corrected] or alike[key])
        for key in sorted(alike, key=lambda key: digest([seed, key]))
    ]
