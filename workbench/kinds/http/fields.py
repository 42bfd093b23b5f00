"""The templates in an http action's fields, and the credentials that they read."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from workbench.core.inscription import Inscription
from workbench.errors import Invalid
from workbench.language import Placeholder, Scope, as_text, compile_template, compile_text
from workbench.language.tree import Apply, walk

CREDENTIALS = "credentials"

Parts = Sequence[str | Placeholder]

# Text without one is not compiled, because a syntax error would quote the secret.
_PLACEHOLDER = re.compile(r"\$\{.+\}")
_ESCAPED_PERCENT_OF_AN_ESCAPE = re.compile("%25(?=[0-9A-F]{2})")


class Fields:
    """Compiles one action's templates, and keeps track of those that read credentials."""

    def __init__(self, inscription: Inscription) -> None:
        if CREDENTIALS in inscription.presets:
            raise Invalid(f"A preset cannot be called {CREDENTIALS!r} here. Give it another alias.")
        self._roots = [*inscription.presets, CREDENTIALS]
        self.missing = inscription.missing
        self.secret_placeholders: list[Placeholder] = []

    def text(self, source: str) -> Parts:
        parts = compile_text(source, self._roots, missing=self.missing).parts
        self.secret_placeholders += [p for p in placeholders(parts) if CREDENTIALS in p.references]
        return parts

    def value(self, source: Any) -> tuple[Callable[[Scope], Any], Parts]:
        """How to render a JSON template, and the parts of all its strings."""
        template = compile_template(source, self._roots, missing=self.missing)
        return template.render, [part for text in _strings(source) for part in self.text(text)]

    def secret(self, source: str, where: str) -> Parts:
        """Like `text`, for a field that holds a secret."""
        parts = self.text(source) if _PLACEHOLDER.search(source) else ()
        if not any(placeholder.references for placeholder in placeholders(parts)):
            raise Invalid(
                f"{where} holds a secret, which the event log would keep for good. Write "
                "${credentials.NAME} in its place, and call lane.set_credentials(NAME=...)."
            )
        return parts


def placeholders(parts: Parts) -> Iterator[Placeholder]:
    return (part for part in parts if not isinstance(part, str))


def lone_placeholder(parts: Parts) -> Placeholder | None:
    return parts[0] if len(parts) == 1 and not isinstance(parts[0], str) else None


def reads_data(parts: Parts) -> bool:
    return any(root != CREDENTIALS for part in placeholders(parts) for root in part.references)


def reads_credentials(parts: Parts) -> bool:
    return any(CREDENTIALS in part.references for part in placeholders(parts))


def credential_names(readers: Iterable[Placeholder]) -> frozenset[str]:
    paths = (path for reader in readers for path in reader.paths)
    return frozenset(str(path[1]) for path in paths if path[0] == CREDENTIALS and len(path) > 1)


def plain(parts: Parts, scope: Scope) -> str:
    return "".join(p if isinstance(p, str) else as_text(p.evaluate(scope)) for p in parts)


def percent_encoded(parts: Parts, scope: Scope) -> str:
    """The text as it is written, with each placeholder's value encoded."""
    return "".join(p if isinstance(p, str) else _encode_once(p, p.evaluate(scope)) for p in parts)


def _encode_once(placeholder: Placeholder, value: Any) -> str:
    encoded = quote(as_text(value), safe="")
    if "%25" in encoded and any(
        isinstance(node, Apply) and node.name == "urlencode" for node in walk(placeholder.tree)
    ):
        return _ESCAPED_PERCENT_OF_AN_ESCAPE.sub("%", encoded)
    return encoded


class Pairs:
    """An object as a query or a form. A list repeats its name, and null leaves the name out."""

    def __init__(self, source: dict[str, Any], fields: Fields) -> None:
        self._pairs: list[tuple[Parts, Parts]] = []
        for name, given in source.items():
            for value in _items(given):
                if isinstance(value, dict | list):
                    raise Invalid(
                        f"{name!r} is nested, which a query or a form cannot be. Flatten it, as in "
                        f"'{name}[key]', or send JSON text with ${{json(...)}}."
                    )
                self._pairs.append((fields.text(name), fields.text(as_text(value))))
        self.parts: Parts = [part for name, value in self._pairs for part in (*name, *value)]

    def render(self, scope: Scope) -> str:
        return "&".join(
            f"{_encode_all(name, scope)}={encoded}"
            for name, value in self._pairs
            for encoded in _encoded_values(value, scope)
        )


def form_encoded(data: dict[str, Any]) -> str:
    return urlencode([(name, as_text(item)) for name in data for item in _items(data[name])])


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _encoded_values(parts: Parts, scope: Scope) -> list[str]:
    if not (lone := lone_placeholder(parts)):
        return [_encode_all(parts, scope)]
    return [_encode_once(lone, item) for item in _items(lone.evaluate(scope))]


def _encode_all(parts: Parts, scope: Scope) -> str:
    return percent_encoded([quote(p, safe="") if isinstance(p, str) else p for p in parts], scope)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
