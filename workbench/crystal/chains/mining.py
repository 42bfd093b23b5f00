"""The chain that most of an agent's fires follow: its calls, their templates and their guards."""

from collections import Counter
from typing import Any

from msgspec import Struct

from workbench.core.values import Data
from workbench.crystal.chains.explaining import FEWEST_ALIKE, Explainer
from workbench.crystal.chains.guards import guard
from workbench.crystal.chains.runs import CATALOG, CREATE, HTTP, Run, step_name
from workbench.errors import Refused
from workbench.kinds.http.spec import SAFE_METHODS


class Link(Struct):
    tool: str
    target: str
    arguments: Data
    """Templates."""
    guard: str = ""
    """On its result."""

    @property
    def has_effect(self) -> bool:
        return not (self.tool == HTTP and self.target in SAFE_METHODS)


class Chain(Struct):
    guard: str
    links: list[Link]
    answer: Any


def mine(runs: list[Run]) -> Chain:
    """Raises Refused with where the fires diverge, or what could not be explained."""
    outline, count = Counter(run.outline for run in runs).most_common(1)[0]
    if count < max(len(runs) / 2, FEWEST_ALIKE):
        raise Refused(divergence(runs))
    alike = [run for run in runs if run.outline == outline]
    if alike[0].answer is None or any(call.failed for call in alike[0].calls):
        raise Refused(f"Most of its fires meet a failure: {' → '.join(outline)}.")
    if others := [c.tool for c in alike[0].calls if c.tool not in (HTTP, CREATE, *CATALOG)]:
        raise Refused(
            f"It calls {', '.join(dict.fromkeys(others))}, for which no deterministic lane can be "
            f"written. Lanes can stand in for {', '.join((HTTP, CREATE, *CATALOG))}.",
            tools=others,
        )
    links = []
    for index in range(len(outline) - 1):
        link, alike = _link(alike, index)
        links.append(link)
    explainer = _explainer(alike, len(links))
    answers = {i: run.answer.value for i, run in enumerate(alike) if run.answer}
    answer = explainer.explain(answers, "answer")
    alike = [alike[i] for i in explainer.alike]
    for index, link in enumerate(links):
        if link.tool != CREATE:
            strict = not any(earlier.has_effect for earlier in links[: index + 1])
            known = [run.known(index + 1) for run in alike]
            link.guard = guard(known, step_name(index), strict=strict)
    return Chain(guard([run.known(0) for run in alike], "input", strict=True), links, answer)


def _explainer(runs: list[Run], calls: int) -> Explainer:
    return Explainer({i: run.known(calls) for i, run in enumerate(runs)})


def _link(runs: list[Run], index: int) -> tuple[Link, list[Run]]:
    """The lane's fields for one call, and the fires that they fit."""
    first = runs[0].calls[index]
    where = f"In call {index + 1} ({first.name}),"
    if first.tool != CREATE:
        runs = [run for run in runs if run.calls[index].result is not None]
        if not runs:
            raise Refused(f"{where} the result was cut at 'maxResultChars'.")
    names = Counter(tuple(sorted(run.calls[index].arguments)) for run in runs).most_common(1)[0][0]
    if "tokenName" in names:
        raise Refused(f"{where} it gives a tokenName, and no lane can name a token.")
    runs = [run for run in runs if run.calls[index].arguments.keys() == set(names)]
    explainer, arguments = _explainer(runs, index), {}
    for name in names:
        values = {i: run.calls[index].arguments[name] for i, run in enumerate(runs)}
        try:
            arguments[name] = explainer.explain(values, name, url=name == "url")
        except Refused as refusal:
            raise Refused(f"{where} {refusal}", **refusal.facts) from None
    return Link(first.tool, first.target, arguments), [runs[i] for i in explainer.alike]


def divergence(runs: list[Run]) -> str:
    """The first step at which the fires differ. Empty if they never do."""
    outlines = [run.outline for run in runs]
    for index, steps in enumerate(zip(*outlines, strict=False)):
        if len(counts := Counter(steps)) > 1:
            after = f"after {' → '.join(outlines[0][:index])}" if index else "at the first step"
            ways = (f"{step} in {count:,}" for step, count in counts.most_common(5))
            return f"Its {len(runs):,} transcripts diverge {after}: {', '.join(ways)}."
    return ""
