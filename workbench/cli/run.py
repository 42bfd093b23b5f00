"""`workbench run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Repeated = Annotated[Sequence[str], Parameter(negative="", show_default=False, json_list=False)]


def run(
    file: Path,
    /,
    *,
    load: Repeated = (),
    export: Repeated = (),
    option: Repeated = (),
    llm: str | None = None,
    base_url: str | None = None,
    model: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
) -> None:
    """Run a net until it comes to rest, with no notebook.

    Exits non-zero if work is left blocked. What is done by then is exported all the same.

    Parameters
    ----------
    file
        JSON: a list of inscriptions, one inscription, or a compact net.
    load
        PLACE=FILE. Add the rows of a CSV, TSV, Excel, JSON or JSON Lines file. May be repeated.
    export
        PLACE=FILE. Write the place's tokens at the end. May be repeated.
    option
        NAME=VALUE for every --load, or PLACE:NAME=VALUE for one, such as encoding=cp1252,
        sheet=Q1 or key=id. May be repeated.
    llm
        The LLM for llm lanes: anthropic:NAME, openai:NAME or ollama:NAME.
    base_url
        The server of that LLM.
    model
        Keep the work in this model: a name, a path that ends in .db, or a postgresql:// URL.
    name
        The model's name on PostgreSQL.
    timeout
        Give up after this many seconds.
    """
    from workbench.cli.job import Job

    Job(file, load, export, option, llm, base_url).run(model, name, timeout)
