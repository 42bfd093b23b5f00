from random import Random

import numpy as np
import pytest
from scipy.stats import binom

from tests.learning.worlds import TOPICS, WORLDS, anywhere, history, learned_from, simulate, tickets
from workbench.errors import Invalid
from workbench.learning import Example, FreePath, NothingLearned, learn
from workbench.learning.bound import Claim, certify, outlook, thresholds


def topics(count, seed=0):
    return [({"text": text}, {"topic": topic}) for text, topic in tickets(count, seed)]


def refusal_of(pairs, **options):
    with pytest.raises(NothingLearned) as refusal:
        learned_from(pairs, **options)
    return refusal.value.facts


@pytest.mark.parametrize("floor, slope", [(0.0201, 0), (0, 0.1), (0.012, 0.02)])
def test_choosing_a_threshold_does_not_spoil_the_bound(floor, slope):
    """The chance of a mistake rises evenly as certainty falls, so the truth is known."""
    claim, false_claims, claims = Claim(0.98), 0, 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        certainty = random.uniform(0.5, 1, (2, 3000))
        right = random.random((2, 3000)) > floor + slope * (1 - certainty)
        steps = thresholds(certainty[0], outlook(certainty[0], right[0], 3000, claim).start)
        if proof := certify(certainty[1], right[1], steps, claim):
            claims += 1
            false_claims += 1 - floor - slope * (1 - proof[0]) / 2 < proof[1]

    assert false_claims <= binom.ppf(0.99, 200, 0.05)
    assert claims > 30 or not slope


def test_the_bound_holds_from_history_to_new_traffic():
    runs = [simulate(w, seed, 600, 0.9, probes=400) for w in WORLDS for seed in range(4)]

    claims = [run for run in runs if run]
    assert len(claims) >= 8
    assert sum(truth < bound for bound, truth in claims) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_proposal(seed):
    random = Random(seed)
    labels = list(TOPICS)[: 2 + seed]
    pairs = [(given, {"topic": random.choice(labels)}) for given, _ in topics(500)]

    assert refusal_of(pairs)["why"] == "no_signal"


@pytest.mark.parametrize("count", [0, 1, 30, 200])
def test_too_little_history_says_how_much_more_will_do(count):
    def pairs(size):
        return [({"name": f"n{n}x" + "y" * 9}, {"ok": True}) for n in range(size)]

    facts = refusal_of(pairs(count))

    assert facts["why"] == "too_little_history"
    assert learned_from(pairs(count + facts["needs"])).agreement >= 0.98


def test_a_good_form_that_cannot_be_proven_yet_asks_for_more_history():
    pairs = [
        ({"size": size}, {"ok": n % 80 != 0})
        for n, size in enumerate(Random(0).sample(range(9999), 400))
    ]

    facts = refusal_of(pairs)

    assert facts["why"] == "too_little_history"
    assert facts["needs"] > 400


def test_many_labels_with_few_cases_each_ask_for_more_history():
    random = Random(0)

    def pair(label):
        numbers = random.choices(range(label * 4, label * 4 + 16), k=5)
        words = [f"{chr(97 + n % 26)}{chr(97 + n // 26)}x" for n in numbers]
        return {"text": " ".join(words)}, {"label": label}

    facts = refusal_of(map(pair, random.choices(range(40), k=900)))

    assert facts["why"] == "too_little_history"


def test_repeats_add_nothing_to_the_bound():
    def repeated(pairs):
        spellings = [str, str.upper, str.title, lambda text: f" {text}\n".replace(" ", "  ")]
        again = [(spell(given["text"]), answer) for spell in spellings for given, answer in pairs]
        return [({"id": n, "text": text}, answer) for n, (text, answer) in enumerate(again)]

    assert refusal_of(repeated(topics(150)))["why"] == "too_little_history"
    learned = learned_from(repeated(topics(500)))
    assert (learned.distinct, learned.held_out) == (500, 300)
    assert learned.agreement <= Claim(0.98).lower_bound(300, 0)


def test_a_frequent_input_with_wavering_answers_is_left_to_the_llm():
    often = {"text": "please help with my parcel tracking today"}
    wavering = [(often, {"topic": "billing" if n % 3 == 0 else "delivery"}) for n in range(700)]
    learned = learned_from(topics(700) + wavering)

    assert FreePath(learned.path).answer([often]) == [None]
    assert learned.coverage <= 0.5


def test_biased_examples_teach_but_prove_nothing():
    hard = [Example(given, answer, "out", biased=True) for given, answer in topics(600, seed=1)]

    with pytest.raises(NothingLearned, match="too little history"):
        learn(history(topics(100)) + hard, anywhere, embeddings=False)
    learned = learn(history(topics(400)) + hard, anywhere, embeddings=False)
    assert (learned.held_out, learned.trained) == (240, 760)


@pytest.mark.parametrize("agreement", [1, 1.0, 98, 0.2, float("nan"), "0.98"])
def test_an_agreement_that_is_no_share_is_refused(agreement):
    with pytest.raises(Invalid, match=r"such as 0\.98"):
        learned_from([], agreement=agreement)
