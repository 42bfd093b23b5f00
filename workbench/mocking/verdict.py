"""Whether a mock run passed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.core.routing import ERROR
from workbench.core.values import Data, encode_given, shorten
from workbench.errors import Invalid, counted
from workbench.language import equal
from workbench.mocking.run import Outcome, check_names
from workbench.mocking.script import Script


def check_expectations(script: Script, expect: Mapping[str, Any]) -> None:
    check_names("place", expect, script.places)
    for place, wanted in expect.items():
        is_list = isinstance(wanted, list) and all(isinstance(item, dict) for item in wanted)
        if not (is_list or callable(wanted) or (type(wanted) is int and wanted >= 0)):
            raise Invalid(
                f"{place!r} cannot expect {shorten(repr(wanted), 80)}. Give a count, a list of "
                "dicts, or a function of the tokens."
            )


def problems(script: Script, outcome: Outcome, expect: Mapping[str, Any]) -> Iterator[str]:
    for plan, row in zip(script.plans, outcome.lanes, strict=True):
        whys = Counter(it["error"] for it in outcome.parked if it["lane"] == plan.id)
        errors = {r.postset.place_id for r in plan.router.rules if r.when == ERROR and r.postset}
        if whys:
            why = whys.most_common(1)[0][0]
            yield f"Lane {plan.id!r} parked {counted(whys.total(), 'token')}: {why}"
        elif row["failed"] and errors.isdisjoint(expect):
            yield f"Lane {plan.id!r} failed {counted(row['failed'], 'time')}: {row['error']}"
    if not (expect or any(row["done"] or row["failed"] for row in outcome.lanes)):
        yield "No lane fired, so nothing was tested. Give inputs that a lane reads."
    for place, wanted in expect.items():
        if miss := _miss(wanted, outcome.reached[place]):
            yield f"{counted(len(outcome.reached[place]), 'token')} reached {place!r}, {miss}."


def _miss(wanted: Any, tokens: list[Data]) -> str:
    if callable(wanted):
        try:
            return "" if wanted(tokens) else "and its check did not return true"
        except Exception as error:
            return f"and its check raised {type(error).__name__}: {error}"
    count = wanted if isinstance(wanted, int) else len(wanted)
    if count != len(tokens):
        return f"not the {count:,} expected"
    lacking = None if isinstance(wanted, int) else _unmatched(wanted, tokens)
    return "" if lacking is None else f"but none for {shorten(encode_given(lacking), 200)}"


def _unmatched(patterns: list[Data], tokens: list[Data]) -> Data | None:
    """A pattern that is left over, however patterns and tokens are paired."""
    from networkx import Graph
    from networkx.algorithms.bipartite import maximum_matching

    graph: Graph[int] = Graph()
    graph.add_nodes_from(numbers := range(len(patterns)))
    graph.add_edges_from(
        (number, ~position)
        for number, pattern in enumerate(patterns)
        for position, token in enumerate(tokens)
        if all(name in token and equal(token[name], value) for name, value in pattern.items())
    )
    paired = maximum_matching(graph, numbers)
    return next((patterns[number] for number in numbers if number not in paired), None)
