"""Recall and remember with 100,000 memories, beside SQLite's own full-text index."""

import random
import sqlite3
import statistics
import string
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate, count
from pathlib import Path

import psutil

import workbench as wb
from benchmarks.harness import apart, expect, seconds, table

MEMORIES, WORDS_EACH, VOCABULARY = 100_000, 20, 50_000
_FTS = "SELECT rowid, text FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT 10"


def _corpus() -> tuple[list[str], list[str]]:
    """Made-up words, the commonest first, that are as often used as Zipf's law says."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 10)))
        for _ in range(VOCABULARY)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    texts = (chance.choices(words, cum_weights=weights, k=WORDS_EACH) for _ in range(MEMORIES))
    return words, list(map(" ".join, texts))


def _median(work: Callable[[], object]) -> float:
    return statistics.median(seconds(work) for _ in range(21)) * 1000


def first_recall(path: str) -> list[float]:
    with wb.open(path) as model:
        before = psutil.Process().memory_info().rss
        took = seconds(lambda: model.connection.call("memory.recall", {"query": "anything"}))
        return [took * 1000, (psutil.Process().memory_info().rss - before) / 2**20]


def _rows(folder: Path) -> Iterator[list[str]]:
    (words, texts), fresh = _corpus(), count()
    with wb.open(folder / "model.db") as model, closing(sqlite3.connect(":memory:")) as peer:
        memory = model.memory()
        memory.remember(texts[0])
        model["memory"].put([{"text": text} for text in texts[1:]])
        peer.execute("CREATE VIRTUAL TABLE notes USING fts5(text)")
        built = seconds(lambda: peer.executemany("INSERT INTO notes VALUES (?)", zip(texts)))
        peer.commit()
        took, grown = apart(first_recall, str(folder / "model.db"))
        yield [f"First recall in a process (+{grown:.0f} MB)", f"{took:.0f}", f"{built * 1e3:.0f}"]
        expect(memory.recall(texts[777])["text"][0], texts[777])

        def recall(query: str) -> object:
            return model.connection.call("memory.recall", {"query": query})

        queries = {"A rare word": [5000], "A question": [0, 2, 9, 40, 300, 2500, 9000]}
        for name, ranks in queries.items():
            asked = [words[rank] for rank in ranks]
            ours = _median(lambda asked=asked: recall(" ".join(asked)))
            theirs = _median(lambda a=asked: peer.execute(_FTS, [" OR ".join(a)]).fetchall())
            yield [name, f"{ours:.1f}", f"{theirs:.1f}"]
        ours_alone = {
            "A rare word, as a DataFrame": lambda: memory.recall(words[5000]),
            "Remember": lambda: memory.remember(f"note {next(fresh)}"),
            "Remember, then recall": lambda: recall(str(memory.remember(f"note {next(fresh)}"))),
            "Remember a known text": lambda: memory.remember(texts[-1]),
            "Remember, forget, then recall": lambda: recall(
                str(memory.forget(memory.remember(f"note {next(fresh)}")))
            ),
        }
        for name, work in ours_alone.items():
            yield [name, f"{_median(work):.1f}", ""]
        model.use_llm(wb.MockLLM(lambda request: "ok"))
        persona = model.persona("ada", "Help.", memory="memory")
        yield ["A persona's first ask", f"{seconds(lambda: persona.ask('hi')) * 1000:.0f}", ""]
        yield [
            "Ask, with an LLM that takes no time",
            f"{_median(lambda: persona.ask('hi')):.1f}",
            "",
        ]


def run(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["Call", "Net Workbench", "FTS5, in memory"]
        table(f"{MEMORIES:,} memories, ms", header, _rows(Path(folder)))
