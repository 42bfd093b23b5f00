"""The short docs and starter patterns that ship beside this file."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workbench.errors import NotFound, suggest

SCHEME = "workbench://"


class Guide(NamedTuple):
    uri: str
    summary: str
    media_type: str
    text: str


@cache
def guides() -> dict[str, Guide]:
    found, here = {}, Path(__file__).parent
    for file in (*sorted(here.glob("docs/*.md")), *sorted(here.glob("patterns/*.json"))):
        uri, text = f"{SCHEME}{file.parent.name}/{file.stem}", file.read_text(encoding="utf-8")
        if file.suffix == ".md":
            summary = text.partition("\n")[0].removeprefix("# ")
            found[file.stem] = Guide(uri, summary, "text/markdown", text)
        else:
            summary = f"A starter pattern. {json.loads(text)['create_net']['description']}"
            found[file.stem] = Guide(uri, summary, "application/json", text)
    return found


def find_guide(wanted: str) -> Guide:
    """By its topic or its URI."""
    known = guides() | {guide.uri: guide for guide in guides().values()}
    if wanted not in known:
        names = (name for name in known if name.startswith(SCHEME) == wanted.startswith(SCHEME))
        raise NotFound(f"There is no guide {wanted[:80]!r}. {suggest(wanted[:80], names)}")
    return known[wanted]
