"""A short report that reads well both as HTML and as plain text. All that it holds stays text."""

from dataclasses import dataclass, field
from html import escape
from textwrap import fill
from typing import NamedTuple

WIDTH = 100

_MUTED = "color:var(--jp-ui-font-color2,#666)"
_LINE = "1px solid var(--jp-border-color2,#ddd)"
_CELL = f"text-align:left;vertical-align:top;padding:4px 16px 4px 0;border-top:{_LINE}"
_ACCENT = "#1f8a70"


class Figure(NamedTuple):
    value: str
    label: str


class Section(NamedTuple):
    title: str
    rows: list[list[str]]
    header: tuple[str, ...] = ()
    footer: str = ""


@dataclass
class Card:
    title: str
    standing: str
    badge: str = ""
    figures: list[Figure] = field(default_factory=list)
    share: float | None = None
    """Drawn as a bar under the figures."""
    paragraphs: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def text(self) -> str:
        lines = [_printable(self.title) + f" [{self.badge}]" * bool(self.badge), ""]
        width = max((len(figure.value) for figure in self.figures), default=0)
        lines += [f"  {value:>{width}}  {label}" for value, label in self.figures]
        lines += [""] * bool(self.figures)
        for paragraph in self.paragraphs:
            lines += [fill(_printable(paragraph), WIDTH), ""]
        for section in self.sections:
            lines.append(section.title)
            for row in section.rows:
                first, *rest = map(_printable, row)
                lines.append(f"  {first}")
                names = (f"{name}: " for name in section.header[1:])
                lines += [f"      {name}{cell}" for name, cell in zip(names, rest, strict=True)]
            lines += [f"  {section.footer}"] * bool(section.footer) + [""]
        return "\n".join([*lines, fill(_printable(self.standing), WIDTH)])

    def html(self) -> str:
        badge = _tag(
            "span",
            f"border:{_LINE};border-radius:10px;padding:1px 9px;margin-left:10px;font-size:12px",
            escape(self.badge),
        )
        parts = [_tag("b", "font-size:16px", escape(self.title)) + badge * bool(self.badge)]
        if self.figures:
            row = "display:flex;flex-wrap:wrap;gap:8px 36px;margin:12px 0"
            parts.append(_tag("div", row, "".join(map(_figure, self.figures))))
        if self.share is not None:
            bar = "height:8px;border-radius:4px"
            filled = _tag("div", f"{bar};width:{self.share:.1%};background:{_ACCENT}", "")
            parts.append(_tag("div", f"{bar};background:#8883", filled))
        parts += [_tag("div", "margin-top:10px", escape(text)) for text in self.paragraphs]
        parts += map(_section, self.sections)
        parts.append(_tag("div", "margin-top:14px;font-weight:600", escape(self.standing)))
        frame = f"border:{_LINE};border-radius:8px;padding:16px 20px;max-width:860px"
        style = f"{frame};line-height:1.45;overflow-wrap:anywhere"
        # Or MathJax would typeset whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _printable(text: str) -> str:
    """A control character could rewrite the terminal, or forge a line of the report."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _tag(name: str, style: str, inner: str) -> str:
    return f'<{name} style="{style}">{inner}</{name}>'


def _figure(figure: Figure) -> str:
    value = _tag("div", f"font-size:26px;font-weight:600;color:{_ACCENT}", escape(figure.value))
    return _tag("div", "max-width:320px", value + _tag("div", _MUTED, escape(figure.label)))


def _section(section: Section) -> str:
    def line(tag: str, style: str, cells: list[str] | tuple[str, ...]) -> str:
        return _tag("tr", "background:none", "".join(_tag(tag, style, escape(c)) for c in cells))

    head = line("th", f"{_CELL};font-weight:400;{_MUTED}", section.header)
    body = "".join(line("td", f"{_CELL};max-width:none", row) for row in section.rows)
    table = _tag(
        "table", "border-collapse:collapse;width:100%;margin:4px 0;font-size:13px", head + body
    )
    title = _tag("div", "margin-top:14px;font-weight:600", escape(section.title))
    return title + table + _tag("div", _MUTED, escape(section.footer))
