"""Finding the template that gives a recorded value from what was known before it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from workbench.core.inscription import Inscription, Preset
from workbench.core.outcome import Fault
from workbench.core.values import Data, encode, shorten
from workbench.errors import Invalid, Refused
from workbench.kinds.http.fields import Fields
from workbench.kinds.http.url import UrlTemplate
from workbench.language import Scope, as_text, compile_template, equal, identity
from workbench.language.paths import spell

JOB = "job"
"""The alias under which each lane of a chain binds its token."""
SEEDS = 8
FEWEST_ALIKE = 3
DEEPEST = 6
LISTED_ITEMS = 5

Path = tuple[str | int, ...]
_URL_FIELDS = Inscription.model_construct(presets={JOB: Preset.model_construct(place_id=JOB)})


def parts_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if path:
        yield path, value
    if isinstance(value, dict | list) and len(path) < DEEPEST:
        items = value.items() if isinstance(value, dict) else enumerate(value[:LISTED_ITEMS])
        for step, item in items:
            yield from parts_of(item, (*path, step))


def same_url(one: Any, other: Any) -> bool:
    """However each is escaped."""

    def meaning(url: str) -> Any:
        parts = urlsplit(url.strip())
        query = parse_qsl(parts.query, keep_blank_values=True)
        return parts[:2], [unquote(segment) for segment in parts.path.split("/")], query

    with suppress(ValueError):
        return isinstance(one, str) and isinstance(other, str) and meaning(one) == meaning(other)
    return False


class Explainer:
    """Explains values of several fires, by position. `alike` are those that all fit so far."""

    def __init__(self, known: dict[int, Data]) -> None:
        self._known, self.alike = known, list(known)

    @cached_property
    def _varying(self) -> set[Path]:
        seen: dict[Path, set[bytes]] = {}
        for known in self._known.values():
            for path, value in parts_of(known):
                seen.setdefault(path, set()).add(identity(value))
        return {path for path, values in seen.items() if len(values) > 1}

    def explain(self, values: dict[int, Any], what: str, *, url: bool = False) -> Any:
        """The template that most fires fit. Raises Refused if there is none."""
        seeds = self.alike[:: max(len(self.alike) // SEEDS, 1)][:SEEDS]
        guesses = {encode(g): g for i in seeds for g in self._guesses(i, values[i], url)}
        fits = [(self._fitting(guess, values, url), guess) for guess in guesses.values()]
        fitting, best = max(fits, key=lambda one: len(one[0]), default=([], None))
        shape = Counter(_shape(values[i]) for i in self.alike).most_common(1)[0][0]
        shaped = [i for i in self.alike if _shape(values[i]) == shape]
        if shape is not None and len(fitting) < len(shaped) and self._is_most(shaped):
            before, self.alike = self.alike, shaped
            try:
                return self._explain_parts(values, what)
            except Refused:
                self.alike = before
                if not self._is_most(fitting):
                    raise
        if not self._is_most(fitting):
            shown = list(dict.fromkeys(shorten(encode(values[i]), 80) for i in self.alike))[:3]
            raise Refused(
                f"{what} could not be explained as a constant, a copy of the input or of an "
                f"earlier result, or a text made of those. It was {', '.join(shown)}, and the best "
                f"guess fits {len(fitting):,} of {len(self.alike):,} fires.",
                unexplained=what,
            )
        self.alike = fitting
        return best

    def _is_most(self, fires: list[int]) -> bool:
        return len(fires) >= max(FEWEST_ALIKE, len(self.alike) / 2)

    def _explain_parts(self, values: dict[int, Any], what: str) -> Any:
        def part(step: str | int) -> Any:
            return self.explain(
                {i: values[i][step] for i in self.alike}, what + spell(["_", step])[1:]
            )

        first = values[self.alike[0]]
        if isinstance(first, list):
            return [part(index) for index in range(len(first))]
        return {literal(name): part(name) for name in first}

    def _guesses(self, fire: int, value: Any, url: bool) -> Iterator[Any]:
        """The simplest first, since the first of equals wins."""
        sources = [(p, v) for p, v in parts_of(self._known[fire]) if p in self._varying]
        if not (isinstance(value, dict | list) and value):
            yield literal(value) if isinstance(value, str) else value
        yield from (_placeholder(path) for path, source in sources if equal(source, value))
        if isinstance(value, str):
            scalars = [(p, as_text(v)) for p, v in sources if not isinstance(v, dict | list)]
            for ordered in (scalars, scalars[::-1]):
                yield _text_template(value, ordered, url)

    def _fitting(self, guess: Any, values: dict[int, Any], url: bool) -> list[int]:
        render: Callable[[Scope], Any]
        try:
            if url:
                render = UrlTemplate(str(guess), Fields(_URL_FIELDS)).render
            else:
                render = compile_template(guess, [JOB]).render
        except Invalid:
            return []
        fitting, same = [], same_url if url else equal
        for fire in self.alike:
            with suppress(Invalid, Fault):
                if same(render({JOB: {"data": self._known[fire]}}), values[fire]):
                    fitting.append(fire)
        return fitting


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset(value)
    return len(value) if isinstance(value, list) else None


def literal(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _placeholder(path: Path) -> str:
    return f"${{{spell([JOB, 'data', *path])}}}"


def _text_template(text: str, sources: list[tuple[Path, str]], url: bool) -> str:
    found: dict[str, Path] = {}
    for path, source in sources:
        escaped = (quote(source, safe=""), quote(source), quote_plus(source)) if url else ()
        for spelling in (source, *escaped):
            if spelling and spelling in text:
                found.setdefault(spelling, path)
    if not found:
        return literal(text)
    longest_first = sorted(found, key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(_whole, longest_first))})", text)
    return "".join(
        _placeholder(found[piece]) if index % 2 else literal(piece)
        for index, piece in enumerate(pieces)
    )


def _whole(source: str) -> str:
    """The 2 of a quantity is not the one in 127.0.0.1, nor "an" the one in "thanks"."""
    before = r"(?<!\d)(?<!\d\.)" if source[0].isdigit() else r"(?<![^\W\d_])" * source[0].isalpha()
    after = r"(?!\.?\d)" if source[-1].isdigit() else r"(?![^\W\d_])" * source[-1].isalpha()
    return before + re.escape(source) + after
