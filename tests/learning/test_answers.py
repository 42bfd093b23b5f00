from random import Random

import pytest

from tests.learning.worlds import FILLER, anywhere, history, learned_from, tickets
from workbench.errors import Invalid
from workbench.learning import Example, FreePath, NothingLearned, learn

PARCEL = "please help with my parcel tracking today"


def by_confidence(example):
    return "done" if example.answer.get("confidence", 0) >= 0.8 else "review"


def test_several_fields_are_learned_from_text_and_other_inputs():
    random = Random(0)

    def pair(text, topic, tier):
        answer = {"topic": topic, "route": {"urgent": tier == "gold"}, "tags": [topic, "mail"]}
        given = {"subject": "about my " + random.choice(FILLER), "body": text, "tier": tier}
        return given, answer | ({"ledger": 7} if topic == "billing" else {})

    learned = learned_from(pair(*t, random.choice(["gold", "free"])) for t in tickets(900))

    fresh = [pair(*t, random.choice(["gold", "free"])) for t in tickets(200, seed=1)]
    answers = FreePath(learned.path).answer([given for given, _ in fresh])
    assert sum(a == truth for a, (_, truth) in zip(answers, fresh, strict=True)) >= 190


def test_prose_is_named_and_never_made_up():
    random = Random(0)
    pairs = [
        ({"text": text}, {"topic": topic, "reply": " ".join(random.sample(FILLER, 8))})
        for text, topic in tickets(500)
    ]

    with pytest.raises(NothingLearned, match=r"'reply' cannot .* fields=\['topic'\]") as refusal:
        learned_from(pairs)
    assert refusal.value.facts == {"why": "unlearnable_fields", "fields": ["reply"]}

    learned = learned_from(pairs, fields=["topic"])
    path = FreePath(learned.path)
    assert learned.left_out == ["reply"]
    assert path.answer([{"text": PARCEL}]) == [{"topic": "delivery"}]
    assert path.agrees({"topic": "a"}, {"topic": "a", "reply": "Hello"})
    assert not path.agrees({"topic": "a"}, {"topic": "b", "reply": "Hello"})
    with pytest.raises(Invalid, match="Did you mean 'topic'"):
        learned_from(pairs, fields=["topics"])


@pytest.mark.parametrize(
    "name, value", [("mood", lambda r: r.choice("abc")), ("refund", Random.random)]
)
def test_a_field_that_the_input_does_not_tell_is_named(name, value):
    random = Random(0)

    with pytest.raises(NothingLearned) as refusal:
        learned_from(({"text": x}, {"topic": y, name: value(random)}) for x, y in tickets(600))

    assert refusal.value.facts["fields"] == [name]


def test_its_own_score_keeps_the_route_that_the_llm_would_take():
    random = Random(0)

    def confidence(topic):
        return round(random.uniform(*((0.3, 0.7) if topic == "account" else (0.85, 1))), 2)

    pairs = [({"text": x}, {"topic": y, "confidence": confidence(y)}) for x, y in tickets(600)]
    learned = learned_from(pairs, by_confidence)

    assert learned.fields == {"topic": "label", "confidence": "score"}
    texts = [PARCEL, "please reset my password again today"]
    sure, doubtful = FreePath(learned.path).answer([{"text": text} for text in texts])
    assert 0.8 <= sure["confidence"] <= 1
    assert doubtful["confidence"] < 0.8


def test_its_score_is_its_own_certainty_on_the_scale_of_the_lane():
    pairs = [({"text": x}, {"topic": y, "confidence": 70}) for x, y in tickets(500)]

    (answer,) = FreePath(learned_from(pairs).path).answer([{"text": PARCEL}])

    assert answer["confidence"] in range(90, 101)


def test_it_is_not_sure_where_only_the_route_is_in_doubt():
    random = Random(0)
    pairs = [
        ({"text": x}, {"topic": y, "confidence": random.uniform(0.6 if y == "account" else 0.9, 1)})
        for x, y in tickets(900)
    ]
    path = FreePath(learned_from(pairs, by_confidence).path)

    sure, unsure = path.answer([{"text": PARCEL}, {"text": "please reset my password today"}])
    assert sure["topic"] == "delivery"
    assert unsure is None


def test_a_route_that_needs_a_field_left_out_is_not_certified():
    pairs = [({"text": x}, {"topic": y, "confidence": 0.9}) for x, y in tickets(400)]

    with pytest.raises(NothingLearned, match="left out"):
        learned_from(pairs, by_confidence, fields=["topic"])


def test_the_latest_correction_overrides_the_llm():
    examples = history(
        ({"text": x}, {"topic": y}) for x, y in [*tickets(500), (PARCEL, "delivery")]
    )
    for position, topic in ((10, "account"), (20, "legal")):
        examples.insert(position, Example({"text": PARCEL}, {"topic": topic}, "out", True))

    path = FreePath(learn(examples, anywhere, embeddings=False).path)

    assert path.answer([{"text": PARCEL}, {"text": PARCEL.upper()}]) == [{"topic": "legal"}] * 2
    assert path.corrected({"text": PARCEL})
    assert not path.corrected(examples[0].input)
