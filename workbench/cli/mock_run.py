"""`workbench mock-run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workbench.api import Net
from workbench.api.feedback import warn
from workbench.api.mock_run import MockCase
from workbench.api.mock_run import mock_run as run_all
from workbench.cli.calling import JsonFlag
from workbench.cli.models import reached
from workbench.cli.output import say, say_json
from workbench.cli.run import Repeated
from workbench.cli.transfers import read_loads, transfers
from workbench.core.spec import Spec, parse_spec
from workbench.errors import Invalid, Refused, counted
from workbench.files import read_json


class WrittenCase(Spec):
    net: str
    name: str | None = None
    inputs: dict[str, Any] | None = None
    answers: dict[str, Any] | None = None
    expect: dict[str, Any] | None = None


def mock_run(
    *files: Path,
    model: str | None = None,
    name: str | None = None,
    net: Repeated = (),
    cases: Path | None = None,
    load: Repeated = (),
    option: Repeated = (),
    answers: Path | None = None,
    expect: Repeated = (),
    seed: int = 0,
    max_fires: int | None = None,
    json: JsonFlag = False,
) -> None:
    """Test nets in scratch copies, with every LLM and outside effect mocked.

    Exits non-zero unless all of them pass.

    Parameters
    ----------
    files
        Net files.
    model
        A model to test: a name, a path that ends in .db, or a URL. It is only read.
    name
        The model's name on a server.
    net
        Test this net of the model, not all of it. May be repeated.
    cases
        JSON: a list of {net, name, inputs, answers, expect}, where net is a net file beside it.
    load
        PLACE=FILE. The inputs of a place. May be repeated.
    option
        NAME=VALUE for every --load, or PLACE:NAME=VALUE for one. May be repeated.
    answers
        JSON: an answer for each of some lanes.
    expect
        PLACE=COUNT. How many tokens must reach a place. May be repeated.
    seed
        Another seed shapes other answers.
    max_fires
        Cut a net short after this many fires.
    """
    if (net or name) and not model:
        raise Invalid("--net and --name go with a model. Name it with --model.")
    if (load or answers or expect) and not (files or model):
        raise Invalid("--load, --answers and --expect go with net files or --model. Name one.")
    inputs: dict[str, list[Any]] = {}
    for loaded, notes in read_loads(transfers("--load", load), option):
        inputs.setdefault(loaded["place"], []).extend(loaded["items"])
        for note in notes:
            warn(note)
    shared: dict[str, Any] = {"inputs": inputs or None, "answers": answers and read_json(answers)}
    shared["expect"] = dict(map(_expectation, expect))
    with ExitStack() as stack:
        targets: list[Any] = [*files]
        if model:
            opened = stack.enter_context(reached(model, name))
            targets += [Net(opened.connection, each) for each in net] or [opened]
        every = [*(MockCase(it, **shared) for it in targets), *(_read(cases) if cases else ())]
        report = run_all(*every, seed=seed, max_fires=max_fires)
    if json:
        say_json(report.to_dict())
    else:
        say(repr(report))
    if not report.ok:
        raise Refused(f"The mock run found {counted(len(report.problems), 'problem')}.")


def _expectation(text: str) -> tuple[str, int]:
    place, _, count = text.rpartition("=")
    if not (place and count.isdecimal() and len(count) < 19):
        raise Invalid(f"--expect takes PLACE=COUNT, such as done=3, not {text!r}.")
    return place, int(count)


def _read(path: Path) -> list[MockCase]:
    document = read_json(path)
    written = [
        parse_spec(WrittenCase, case, f"Case {position} of '{path.name}'")
        for position, case in enumerate(document if isinstance(document, list) else [document], 1)
    ]
    return [MockCase(path.parent / it.net, **it.model_dump(exclude={"net"})) for it in written]
