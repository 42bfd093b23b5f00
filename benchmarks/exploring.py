"""Import and explore each PNML net in a folder, and compare with its answers.json.

python -m benchmarks.exploring FOLDER

answers.json gives, by file stem: states, deadlock, every_transition_can_fire and
max_tokens_in_a_place.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.harness import expect, seconds, table
from workbench.formats import pnml

LANES = 1000


def _plain_search(net: pnml.PetriNet) -> int:
    """The textbook search over tuples, as a yardstick."""
    index = {place.id: position for position, place in enumerate(net.places)}
    moves = [
        [[(index[place], n) for place, n in arcs.items()] for arcs in (t.takes, t.gives)]
        for t in net.transitions
    ]
    markings = [tuple(place.tokens for place in net.places)]
    seen = set(markings)
    for marking in markings:
        for takes, gives in moves:
            if all(marking[place] >= n for place, n in takes):
                counts = list(marking)
                for place, n in takes:
                    counts[place] -= n
                for place, n in gives:
                    counts[place] += n
                if (after := tuple(counts)) not in seen:
                    seen.add(after)
                    markings.append(after)
    return len(seen)


def _measure(path: Path, answer: dict) -> list[float]:
    with wb.open() as model:
        importing = seconds(lambda: model.install(path))
        began = time.perf_counter()
        found = model.explore()
        exploring = time.perf_counter() - began
    given = {
        "states": found.states,
        "deadlock": found.deadlock,
        "every_transition_can_fire": not found.dead_lanes,
        "max_tokens_in_a_place": found.bound,
    }
    expect((path.stem, given), (path.stem, {name: answer[name] for name in given}))
    net = pnml.parse(pnml.read_text(path))
    return [importing, exploring, seconds(lambda: _plain_search(net))]


def _nets(folder: Path) -> Iterator[list[str]]:
    answers, rows = json.loads((folder / "answers.json").read_text()), []
    for name, answer in answers.items():
        rows.append(_measure(folder / f"{name}.pnml", answer))
        yield [name, f"{answer['states']:,}", *(f"{s * 1000:,.0f}" for s in rows[-1])]
    states = sum(answer["states"] for answer in answers.values())
    yield ["All", f"{states:,}", *(f"{sum(s) * 1000:,.0f}" for s in zip(*rows, strict=True))]


def _large() -> Iterator[list[str]]:
    with wb.open(run=False) as model:
        for n in range(LANES):
            routes = {"score > 0.5": f"p{n + 1}", "otherwise": f"p{max(n - 3, 0)}"}
            action = {"llm": "JSON for ${input.data}"} if n % 10 == 0 else {}
            model.lane(f"t{n}", reads=f"p{n}", routes=routes, capacity=2, **action)
        model["p0"].put([{}, {}])
        model.check()  # loads pandas
        for name, work in {"check()": model.check, "explore()": model.explore}.items():
            yield [name, f"{seconds(work) * 1000:,.0f}"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    header = ["Net", "Markings", "install()", "explore()", "A plain search"]
    table("Nets that match their answers, ms", header, _nets(Path(sys.argv[1])))
    table(f"{LANES:,} lanes, ms", ["Call", "Time"], _large())
