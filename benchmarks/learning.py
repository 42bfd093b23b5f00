"""How much traffic a learned free path takes, how fast, and whether its bound holds.

    python -m benchmarks.learning FOLDER

FOLDER holds CSV files with a text in the first column and its label in the second, such as
Banking77 (Casanueva et al., 2020). The labels stand in for an LLM's answers.
"""

import argparse
import csv
import json
import statistics
import time
from pathlib import Path
from random import Random

from sklearn.datasets import load_digits

from benchmarks.harness import table
from tests.learning.worlds import WORLDS, audits_until_alarm, learned_from, simulate, tickets
from workbench.learning import FreePath, NothingLearned

COLUMNS = ["Shuffle", "Form", "Sure, held out", "Sure, new", "Agreement, new"]
COLUMNS += ["CPU seconds to learn", "Answers a CPU second", "MB"]


def _labelled_texts(folder: Path) -> list[tuple[dict, dict]]:
    rows = []
    for path in sorted(folder.glob("*.csv"), reverse=True):
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows += list(csv.reader(file))[1:]
    if not rows:
        raise SystemExit(f"{folder} holds no CSV file with rows.")
    return [({"text": row[0]}, {"label": row[1]}) for row in rows]


def _digits() -> list[tuple[dict, dict]]:
    """Numbers, not text: Alpaydin and Kaynak's handwritten digits, which scikit-learn ships."""
    images, labels = load_digits(return_X_y=True)
    return [
        ({f"pixel{n}": value for n, value in enumerate(image)}, {"label": label})
        for image, label in zip(images.tolist(), labels.tolist(), strict=True)
    ]


def _measure(pairs: list, fires: int, shuffle: int, **options: object) -> list[object]:
    pairs = Random(shuffle).sample(pairs, len(pairs))
    began = time.process_time()
    try:
        learned = learned_from(pairs[:fires], **options)
    except NothingLearned as refusal:
        return [shuffle, refusal.facts["why"], *[""] * (len(COLUMNS) - 2)]
    learning = time.process_time() - began
    path, new = FreePath(learned.path), pairs[fires:]
    began = time.process_time()
    answers = path.answer([given for given, _ in new])
    answering = time.process_time() - began
    right = [mine == theirs for mine, (_, theirs) in zip(answers, new, strict=True) if mine]
    return [
        shuffle,
        learned.form,
        f"{learned.coverage:.1%}",
        f"{len(right) / len(new):.1%}",
        f"{statistics.fmean(right):.2%}",
        f"{learning:.0f}",
        f"{len(new) / answering:,.0f}",
        f"{len(json.dumps(learned.path)) / 1e6:.1f}",
    ]


def texts(options: argparse.Namespace, embeddings: bool = False) -> None:
    pairs = _labelled_texts(options.folder)
    fires = min(10_000, len(pairs) * 4 // 5)
    table(
        f"{options.folder.name}, {fires:,} fires, at 98%{', with embeddings' * embeddings}",
        COLUMNS,
        (_measure(pairs, fires, n, embeddings=embeddings) for n in range(options.shuffles)),
    )


def digits(options: argparse.Namespace) -> None:
    rows = (_measure(_digits(), 1400, n) for n in range(options.shuffles))
    table("Digits, 1,400 fires, at 98%", COLUMNS, rows)


def bound(options: argparse.Namespace) -> None:
    def row(world) -> list[object]:
        claims = [c for seed in range(options.runs) if (c := simulate(world, seed, 2000, 0.98))]
        return [world.__name__, len(claims), sum(truth < claimed for claimed, truth in claims)]

    def proposes(seed: int) -> bool:
        random = Random(seed)
        labels = range(random.choice([2, 3, 20]))
        pairs = [({"text": x}, {"label": random.choice(labels)}) for x, _ in tickets(500, seed)]
        try:
            return bool(learned_from(pairs))
        except NothingLearned:
            return False

    title = f"{options.runs} simulations of each world, at 98%; 5% of bounds may fail"
    table(title, ["World", "Proposals", "Bounds that fail"], map(row, WORLDS))
    table("Random labels", ["Proposals"], [[sum(map(proposes, range(options.runs)))]])


def audits(options: argparse.Namespace) -> None:
    def row(before: float, after: float) -> list[object]:
        alarms = [audits_until_alarm(seed, before, after, 2000) for seed in range(options.runs)]
        late = sorted(alarm for alarm in alarms if alarm is not None and alarm > 0)
        early = sum(alarm is not None for alarm in alarms) - len(late)
        return [before, after, early, len(late), statistics.median_high(late) if late else ""]

    table(
        f"The monitor at 98%, {options.runs} runs with a change after 2,000 audits",
        ["Agreement before", "After", "Alarms before", "Alarms after", "Median audits to alarm"],
        [row(0.98, 0.98), *(row(0.985, after) for after in (0.95, 0.9, 0.5, 0.0))],
    )


SECTIONS = {
    "texts": texts,
    "embeddings": lambda options: texts(options, embeddings=True),
    "digits": digits,
    "bound": bound,
    "audits": audits,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--shuffles", type=int, default=5)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.only:
        SECTIONS[name](arguments)
