"""Keeping a reply small enough for an LLM's context, without losing any of it."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from workbench.errors import NotFound

MAX_REPLY_BYTES = 24_000
HELD_BYTES, HELD_REPLIES = 64 * 1024 * 1024, 256

_MARK_BYTES = 140
_LEAST_SHARE = 4 * _MARK_BYTES
_SLOTS: dict[type, tuple[str, str]] = {
    str: ("text", "characters"),
    list: ("items", "items"),
    dict: ("fields", "fields"),
}

Json = dict[str, Any]


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))


@dataclass
class _Rest:
    """What follows a cut: `whole`, from `start` on."""

    whole: Any
    start: int
    then: Json
    """The fields that come only once it has all been read."""


@dataclass
class _Held:
    """A reply that was too large, and the cuts made in it."""

    id: str
    size: int
    rests: list[_Rest] = field(default_factory=list)
    _numbers: dict[tuple[int, int], int] = field(default_factory=dict)

    def first_page(self, reply: Json) -> Json:
        page: Json = self._fit(reply, MAX_REPLY_BYTES)
        lists = {id(value) for value in reply.values() if type(value) is list}
        for rest in self.rests:
            # Following `next` from a page that was cut would skip what is not yet shown.
            if "next" in page and id(rest.whole) in lists:
                rest.then = {"next": page.pop("next")}
        return page

    def page_of(self, rest: _Rest) -> Json:
        if type(rest.whole) not in _SLOTS:
            return {"value": rest.whole}
        room = MAX_REPLY_BYTES - _size(rest.then) - len('{"fields":}')
        part, end = self._part(rest.whole, rest.start, room, rest.then)
        if end == rest.start < len(rest.whole):
            # A field's name alone is longer than a page.
            text = msgspec.json.encode(dict(islice(rest.whole.items(), end, None))).decode()
            return self.page_of(_Rest(text, 0, rest.then))
        return {_SLOTS[type(rest.whole)][0]: part} | (rest.then if end == len(rest.whole) else {})

    def _fit(self, value: Any, room: int) -> Any:
        if _size(value) <= room:
            return value
        if type(value) in _SLOTS and room >= 2 * _MARK_BYTES:
            return self._part(value, 0, room, {})[0]
        return self._mark(value, 0, {})

    def _part(self, whole: Any, start: int, room: int, then: Json) -> tuple[Any, int]:
        """As much from `start` on as fits, with a mark if more follows; and where it ends."""
        takers: dict[type, Any] = {str: self._characters, list: self._items, dict: self._fields}
        part = takers[type(whole)](whole, start, room - _MARK_BYTES)
        end = start + len(part)
        if end < len(whole):
            mark = self._mark(whole, end, then)
            if type(part) is dict:
                part[mark] = None
            else:
                part += f"… {mark}" if type(part) is str else [mark]
        return part, end

    def _characters(self, text: str, start: int, room: int) -> str:
        part = text[start : start + room]
        while (size := _size(part)) > room:
            part = part[: len(part) * room // size]
        return part

    def _items(self, items: list[Any], start: int, room: int) -> list[Any]:
        # One large item must not crowd out the rest.
        each = max(room // min(len(items) - start, 8), min(room, _LEAST_SHARE)) - 1
        part = []
        for item in items[start : start + room]:
            if min(_size(item), each) >= room:
                break
            part.append(self._fit(item, each))
            room -= _size(part[-1]) + 1
        return part

    def _fields(self, fields: Json, start: int, room: int) -> Json:
        sizes, spare = {}, room
        for name, value in islice(fields.items(), start, None):
            size, label = _size(value), _size(name) + 2
            if (spare := spare - label - min(size, _LEAST_SHARE, max(room // 2, _MARK_BYTES))) < 0:
                break
            sizes[name], room = size, room - label
        # Small fields stay whole, and the large ones share what is left.
        fitted = {}
        for done, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
            fitted[name] = self._fit(fields[name], room // (len(sizes) - done))
            room -= _size(fitted[name])
        return {name: fitted[name] for name in sizes}

    def _mark(self, whole: Any, end: int, then: Json) -> str:
        number = self._numbers.setdefault((id(whole), end), len(self.rests))
        if number == len(self.rests):
            self.rests.append(_Rest(whole, end, then))
        if type(whole) in _SLOTS:
            extent = f"{len(whole):,} {_SLOTS[type(whole)][1]}"
        else:
            extent = f"{_size(whole):,} digits"
        return f"[cut at {end:,} of {extent}; read_more cursor={self.id}.{number}]"


class Replies:
    """Holds the latest replies that were cut, so that even a write's result can be read whole."""

    def __init__(self) -> None:
        self._held: OrderedDict[tuple[str, str], _Held] = OrderedDict()
        self._lock = threading.Lock()

    def first_page(self, caller: str, reply: Json) -> Json:
        text = msgspec.json.encode(reply)
        plain: Json = msgspec.json.decode(text)
        if len(text) <= MAX_REPLY_BYTES:
            return plain
        held = _Held(secrets.token_hex(5), len(text))
        page = held.first_page(plain)
        with self._lock:
            size = held.size + sum(other.size for other in self._held.values())
            while self._held and (size > HELD_BYTES or len(self._held) >= HELD_REPLIES):
                size -= self._held.popitem(last=False)[1].size
            self._held[caller, held.id] = held
        return page

    def more(self, caller: str, cursor: str) -> Json:
        name, _, number = cursor.partition(".")
        with self._lock:
            held = self._held.get((caller, name))
            if not (held and number.isdecimal() and int(number[:12]) < len(held.rests)):
                raise NotFound(
                    f"There is no cut-off reply at {cursor[:40]!r}. Copy the cursor from a "
                    "[cut at …] mark. Only recent replies are kept, so if you did, read it afresh."
                )
            self._held.move_to_end((caller, name))
            return held.page_of(held.rests[int(number[:12])])
