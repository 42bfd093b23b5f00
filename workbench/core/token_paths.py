"""Refusing a path that no token can have, such as `${input.text}`."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from workbench.core.inscription import Inscription
from workbench.errors import Invalid
from workbench.language import compile_text
from workbench.language.paths import ENVELOPE, spell
from workbench.language.tree import Step

_NOT_TOKENS = frozenset({"credentials", "response"})


def check_token_paths(inscription: Inscription) -> None:
    if inscription.missing == "empty":
        return
    templates = [
        None if inscription.kind == "python" else inscription.action,
        [preset.arcql for preset in inscription.presets.values()],
        [[rule.source, rule.when] for rule in inscription.emit or ()],
    ]
    for root, *steps in _paths(templates, _NOT_TOKENS.union(inscription.presets)):
        picked = 1 if steps and str(steps[0]).lstrip("-").isdigit() else 0
        rest = steps[picked:]
        if root not in _NOT_TOKENS and rest and rest[0] not in ENVELOPE:
            part = ["_meta", *rest[1:]] if rest[0] == "meta" else ["data", *rest]
            raise Invalid(
                f"no token has {spell([root, *steps])}: its fields are under data, and its "
                f"metadata under _meta. Did you mean {spell([root, *steps[:picked], *part])}?"
            )


def _paths(value: Any, roots: Collection[str]) -> Iterator[tuple[Step, ...]]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item, roots)
    elif isinstance(value, str) and "${" in value:
        with suppress(Invalid):  # the lane has compiled, so such a text is no template
            yield from sorted(compile_text(value, roots).paths, key=spell)
