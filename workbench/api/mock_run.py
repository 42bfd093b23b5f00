"""Mock runs of models, nets and net files."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from workbench.api.mock_report import MockReport
from workbench.api.net import Drawing
from workbench.api.place import items_of
from workbench.errors import Invalid, WorkbenchError
from workbench.mocking import verdict
from workbench.mocking.run import Outcome, Run
from workbench.mocking.script import Script

Target = Drawing | str | os.PathLike[str]


@dataclass(frozen=True)
class MockCase:
    """A model, a net or a net file, with the arguments of its `mock_run`."""

    net: Target
    _: KW_ONLY
    inputs: Mapping[Any, Any] | None = None
    answers: Mapping[Any, Any] | None = None
    expect: Mapping[Any, Any] | None = None
    name: str | None = None


def mock_run(*nets: Target | MockCase, seed: int = 0, max_fires: int | None = None) -> MockReport:
    """Run models, nets or net files as one test, each in a scratch copy of its own.

    One that cannot be run fails the test, and the others still run.
    """
    if not nets:
        raise Invalid("There is nothing to run. Give a model, a net or the path of a net file.")
    outcomes: dict[str, Outcome] = {}
    for net in nets:
        case = net if isinstance(net, MockCase) else MockCase(net)
        try:
            outcome = run_case(case, seed, max_fires)
        except WorkbenchError as error:
            name = case.name or str(getattr(case.net, "name", case.net))
            outcome = Outcome(name, problems=[f"It could not be run. {error}"])
        name, copies = outcome.net, 1
        while outcome.net in outcomes:
            outcome.net = f"{name} ({(copies := copies + 1)})"
        outcomes[outcome.net] = outcome
    return MockReport(list(outcomes.values()))


def run_case(case: MockCase, seed: int, max_fires: int | None) -> Outcome:
    if max_fires is not None and not (type(max_fires) is int and max_fires > 0):
        raise Invalid(f"max_fires is {max_fires!r}. Give a whole number above 0.")
    script, expect = _script_of(case.net), _by_id("expect", case.expect)
    script.name = case.name or script.name
    verdict.check_expectations(script, expect)
    inputs = {place: items_of(given) for place, given in _by_id("inputs", case.inputs).items()}
    run = Run(script, _by_id("answers", case.answers), seed)
    outcome = run.play(None if case.inputs is None else inputs, max_fires)
    outcome.problems += verdict.problems(script, outcome, expect)
    return outcome


def _script_of(net: object) -> Script:
    if isinstance(net, Drawing):
        return Script.of_model(net.connection, net._net)
    if isinstance(net, str | os.PathLike):
        return Script.of_file(Path(net))
    raise Invalid(f"A {type(net).__name__} is no net. Give models, nets or paths, one by one.")


def _by_id(argument: str, given: object) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise Invalid(f"{argument} is a {type(given).__name__}. Give a dict, with ids as its keys.")
    return {str(getattr(key, "id", key)): value for key, value in (given or {}).items()}
