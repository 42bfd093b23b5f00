"""What a free path does, for the person who has to approve it."""

from workbench.errors import counted
from workbench.learning import arcql
from workbench.learning.classifier import Classifier
from workbench.learning.forms import Lookup, Rules, Template
from workbench.learning.layout import Copy, Outcome
from workbench.learning.path import Stored
from workbench.learning.values import dotted

_MOST_LINES = 200


def describe(stored: Stored) -> list[str]:
    """Rules read `CONDITION -> ANSWER`. Lines on copied fields follow them."""
    match form := stored.form:
        case Template():
            rows = [("true", form.verdict)]
        case Lookup():
            names = list(map(arcql.field, form.by))
            rows = [
                (" AND ".join(map("{} == {}".format, names, map(arcql.literal, values))), verdict)
                for values, verdict in form.rows
            ]
        case Rules():
            rows = form.rows
        case Classifier():
            return [_classifier(form, stored.threshold), *map(_copy, stored.layout.copies)]
    lines = [
        f"{condition} -> {_outcome(stored.layout.outcomes[outcome])}"
        for condition, (outcome, certainty) in rows
        if certainty >= stored.threshold
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {counted(len(lines) - _MOST_LINES, 'more row')}"]
    return [*lines, *map(_copy, stored.layout.copies)]


def _outcome(outcome: Outcome) -> str:
    shown = {path: arcql.literal(value) for path, value in outcome.values}
    if (score := outcome.score) and score.least < score.most:
        shown[score.path] = f"{score.least} to {score.most}"
    return ", ".join(f"{dotted(path)}: {text}" for path, text in shown.items()) or "copy"


def _copy(copy: Copy) -> str:
    pieces = (p if isinstance(p, str) else f"${{{dotted(p)}}}" for p in copy.pieces)
    return f"{dotted(copy.path)} is {''.join(pieces)}"


def _classifier(form: Classifier, threshold: float) -> str:
    sources = form.terms.sources
    paths = [*sources.texts, *sources.categories, *(path for path, _ in sources.numbers)]
    answers = counted(sum(outcome >= 0 for outcome in form.choices.outcomes), "answer")
    meaning = f", with embeddings from {form.meaning.model}" if form.meaning else ""
    return (
        f"A classifier reads {', '.join(map(dotted, dict.fromkeys(paths)))}{meaning}. It chooses "
        f"among {answers}, when its certainty is at least {threshold:.3f}."
    )
