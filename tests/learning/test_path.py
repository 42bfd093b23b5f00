import json
import os
import subprocess
import sys
from random import Random

import pytest

from tests.learning.worlds import anywhere, history, learned_from, mixed_texts, tickets
from workbench.errors import Invalid, NotFound
from workbench.learning import FreePath, learn
from workbench.learning.embedding import DEFAULT_MODEL, encoder

PARCEL = {"text": "please help with my parcel tracking today"}


@pytest.fixture(scope="module")
def examples():
    random = Random(0)
    drawn = [mixed_texts(random, 0.01) for _ in range(1000)]
    return history((x, {"topic": "other" if random.random() < p else y}) for x, y, p in drawn)


@pytest.fixture(scope="module")
def learned(examples):
    return learn(examples, anywhere, 0.95, embeddings=False)


def in_a_new_process(script, path):
    done = subprocess.run(
        [sys.executable, "-c", f"import json, sys\npath = json.load(sys.stdin)\n{script}"],
        input=json.dumps(path),
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


def test_the_stored_path_is_the_one_that_was_tested(examples, learned):
    path = FreePath(json.loads(json.dumps(learned.path, sort_keys=True)))

    assert learned.form == "classifier"
    assert learned.mistakes
    for mistake in learned.mistakes:
        assert path.answer([examples[mistake.index].input]) == [mistake.answer]
        assert not path.agrees(mistake.answer, examples[mistake.index].answer)
    sure = learned.coverage * learned.held_out
    assert learned.observed == pytest.approx(1 - len(learned.mistakes) / sure, abs=0.001)
    (point,) = (point for point in learned.curve if point.threshold == learned.threshold)
    assert point.observed == pytest.approx(learned.observed)


def test_learning_again_gives_the_same_path(examples, learned):
    assert learn(examples, anywhere, 0.95, embeddings=False) == learned


def test_inputs_unlike_any_seen_are_not_sure(learned):
    texts = ["", "  \n", "?!", "xqzt vbnm kjhg", "wo ist mein parcel heute", "\ud800", "z" * 10**6]
    odd = [{"text": text} for text in [*texts, None, 7, ["parcel"]]] + [{}, PARCEL | {"new": 1}]
    path = FreePath(learned.path)

    assert path.answer([PARCEL, *odd]) == [{"topic": "delivery"}] + [None] * len(odd)
    assert path.answer([]) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path | {"threshold": 0.1},
        lambda path: {name: value for name, value in path.items() if name != "familiar"},
        lambda path: json.loads(json.dumps(path).replace('"deflated": "e', '"deflated": "f')),
        lambda path: {},
        lambda path: None,
        lambda path: "text",
    ],
)
def test_a_damaged_path_is_refused(learned, damage):
    with pytest.raises(Invalid, match="damaged"):
        FreePath(damage(learned.path))


def test_answering_loads_no_scikit_learn_and_the_monitor_no_numpy(learned):
    script = (
        "from workbench.learning import monitor\nprint('numpy' in sys.modules)\n"
        "from workbench.learning import FreePath\n"
        f"print(FreePath(path).answer([{PARCEL}]), 'sklearn' in sys.modules)"
    )

    assert in_a_new_process(script, learned.path) == "False\n[{'topic': 'delivery'}] False\n"


def test_embeddings_are_used_by_default_and_missed_clearly(examples):
    try:
        encoder(DEFAULT_MODEL)
    except NotFound:
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse(f"The embedding model {DEFAULT_MODEL} could not be downloaded.")
    learned = learn(examples[:400], anywhere, 0.95)

    assert DEFAULT_MODEL in learned.rules[0]
    assert FreePath(learned.path).answer([PARCEL]) == [{"topic": "delivery"}]
    script = (
        "sys.modules['onnxruntime'] = None\nfrom workbench.learning import FreePath\nFreePath(path)"
    )
    assert "pip install '.[embeddings]'" in in_a_new_process(script, learned.path)


def test_a_folder_without_a_model_is_named(tmp_path):
    pairs = [({"text": text}, {"topic": topic}) for text, topic in tickets(300)]

    with pytest.raises(NotFound, match=r"tokenizer\.json"):
        learned_from(pairs, embeddings=str(tmp_path))
