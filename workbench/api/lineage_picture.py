"""Drawing a lineage, from top to bottom.

All text sits on boxes with colours of their own, so the page's theme does not matter.
"""

import unicodedata
from html import escape
from itertools import islice
from statistics import fmean
from typing import Any

import networkx as nx

from workbench.core.events import FIRE_SUCCEEDED, FIRES
from workbench.core.values import encode
from workbench.errors import counted

MAX_ROWS, MAX_IN_ROW, MAX_FIELDS = 31, 5, 3
WIDTH, GAP, ROW_GAP, LINE, MARGIN = 200, 16, 26, 15, 8
LETTERS = 27
_INK, _MUTED, _ARROW = "#182230", "#4a5768", "#8592a5"
# A fill and a border.
_TOKEN, _ASKED = ("#f8fafc", "#94a0b2"), ("#fef3c7", "#d97706")
_FIRE, _FAILURE, _CHANGE = ("#dbeafe", "#2563eb"), ("#fee2e2", "#d1242f"), ("#e5e7eb", "#6b7788")

Box = tuple[float, float, float]
"""Its middle, its top and its bottom."""


def picture(graph: "nx.DiGraph[Any]") -> str:
    rows = _rows(graph)
    width = max([2, *map(len, rows)]) * (WIDTH + GAP) - GAP + 2 * MARGIN
    boxes: dict[Any, Box] = {}
    shapes, top = [], float(MARGIN)
    for row in rows:
        row.sort(
            key=lambda node: fmean([boxes[p][0] for p in graph.pred[node] if p in boxes] or [width])
        )
        lines = [_lines(graph.nodes[node]) for node in row]
        height = max(map(len, lines)) * LINE + 10
        for position, (node, its) in enumerate(zip(row, lines, strict=True)):
            middle = width / 2 + (position - (len(row) - 1) / 2) * (WIDTH + GAP)
            boxes[node] = middle, top, top + len(its) * LINE + 10
            shapes.append(_node(graph.nodes[node], graph.graph.get("token"), its, boxes[node]))
        top += height + ROW_GAP
    bottom = top - ROW_GAP
    if len(boxes) < len(graph):
        note = f"Showing the nearest {len(boxes):,} of {len(graph):,} nodes."
        shapes.append(_box([note], (width / 2, bottom + 12, bottom + 37), 340, _CHANGE, 0, False))
        bottom += 37
    arrows = [_arrow(boxes[a], boxes[b]) for a in boxes for b in graph.succ[a] if b in boxes]
    size = f'width="{width}" height="{bottom + MARGIN:g}" viewBox="0 0 {width} {bottom + MARGIN:g}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-size="11" '
        'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace">'
        f"<title>Lineage of token {graph.graph.get('token')}</title>"
        f"{''.join(arrows + shapes)}</svg>"
    )


def _rows(graph: "nx.DiGraph[Any]") -> list[list[Any]]:
    """As many as fit, outward from the token that was asked about."""
    depth = {n: d for d, nodes in enumerate(nx.topological_generations(graph)) for n in nodes}
    for node in graph:
        if not graph.pred[node] and graph.succ[node]:  # just above its first use
            depth[node] = min(depth[child] for child in graph.succ[node]) - 1
    token = graph.graph.get("token")
    queue = [n for n, about in graph.nodes.items() if about.get("token") == token][:1]
    queue = queue or list(islice(graph, 1))
    rows, seen = dict[int, list[Any]](), set(queue)
    for node in queue:
        row = rows.get(depth[node], [])
        if len(row) < MAX_IN_ROW and (row or len(rows) < MAX_ROWS):
            rows[depth[node]] = [*row, node]
            others = [other for other in nx.all_neighbors(graph, node) if other not in seen]
            seen.update(others)
            queue += others
    return [row for _, row in sorted(rows.items())]


def _lines(about: dict[str, Any]) -> list[str]:
    if about["type"] == "event":
        outcome = about["event"].partition(".")[2]
        if about["event"] not in FIRES:
            return [_fit(f"{outcome} by {about['actor']}")]
        tail = f" v{about['version']}" + ("" if about["event"] == FIRE_SUCCEEDED else f" {outcome}")
        return [_fit(about["lane"], LETTERS - len(tail)) + tail]
    tail = f" #{about['token']}" + (f" v{about['version']}" if about["version"] > 1 else "")
    data = about["data"]
    fields = [_fit(f"{name}: {encode(value)}") for name, value in islice(data.items(), MAX_FIELDS)]
    if len(data) > MAX_FIELDS:
        fields.append(f"and {counted(len(data) - MAX_FIELDS, 'more field')}")
    return [_fit(about["place"], LETTERS - len(tail)) + tail, *fields]


def _fit(text: str, room: int = LETTERS) -> str:
    """Cut to a width. What XML cannot hold, or would turn the line around, becomes a mark."""
    shown, used = "", 0
    for position, letter in enumerate(text):
        used += 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        if used > room - (position < len(text) - 1):
            return shown + "…"
        shown += letter if letter.isprintable() else "\ufffd"
    return shown


def _node(about: dict[str, Any], asked: int | None, lines: list[str], box: Box) -> str:
    if about["type"] == "token":
        return _box(lines, box, WIDTH, _ASKED if about["token"] == asked else _TOKEN, 5, True)
    colours = _FIRE if about["event"] == FIRE_SUCCEEDED else _FAILURE
    return _box(lines, box, WIDTH, colours if about["event"] in FIRES else _CHANGE, 12, False)


def _box(
    lines: list[str], box: Box, width: int, colours: tuple[str, str], radius: int, card: bool
) -> str:
    middle, top, bottom = box
    left = middle - width / 2
    where = f'x="{left + 9:g}"' if card else f'x="{middle:g}" text-anchor="middle"'
    texts = (
        f'<text {where} y="{top + 16 + n * LINE:g}" fill="{_MUTED if n else _INK}" '
        f'font-weight="{700 if card and not n else 400}">{escape(line)}</text>'
        for n, line in enumerate(lines)
    )
    return (
        f'<rect x="{left:g}" y="{top:g}" width="{width}" height="{bottom - top:g}" rx="{radius}" '
        f'fill="{colours[0]}" stroke="{colours[1]}"/>{"".join(texts)}'
    )


def _arrow(source: Box, target: Box) -> str:
    (x1, _, y1), (x2, y2, _) = source, target
    bend, path = y2 - ROW_GAP, f"M{x1:g} {y1:g}"
    if bend - y1 > MAX_FIELDS * LINE + LINE:  # it passes other rows, so it goes beside their boxes
        x1 += (WIDTH + GAP) / 2
        path = f"M{x1 - GAP:g} {y1:g}Q{x1:g} {y1:g} {x1:g} {y1 + GAP:g}"
    path += f"V{bend:g}C{x1:g} {y2 - 10:g} {x2:g} {y2 - 22:g} {x2:g} {y2 - 6:g}"
    return (
        f'<path d="{path}" fill="none" stroke="{_ARROW}" stroke-width="1.4"/>'
        f'<path d="M{x2:g} {y2:g}l-4 -7h8z" fill="{_ARROW}"/>'
    )
