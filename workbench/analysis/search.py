"""A breadth-first search of the reachable markings.

A marking is one integer, with a field of bits for each place. The top bit of a field stays clear,
so a single subtraction compares every place at once: a field that is too small borrows that bit.
"""

import math
import time
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random

from workbench.analysis import firing
from workbench.analysis.net import Lane, Net

MAX_BYTES = 256 * 1024 * 1024
KEPT_DEADLOCKS = 10
_BYTES_BESIDE_A_MARKING = 140
_MARKINGS_BETWEEN_LOOKS_AT_THE_CLOCK = 256

Tally = str | Lane
"""A place; or a lane that only watches, for the tokens that it has yet to see."""
Successor = tuple[int, int]
"""The number of a move, and the change that it makes."""


@dataclass
class Deadlock:
    moves: list[tuple[str, str]]
    """Lanes and their routes."""
    marking: dict[str, int]
    stuck: list[str]
    """The places with tokens that some lane consumes from: none, if the work is done."""


@dataclass
class Found:
    markings: int = 0
    stopped_by: str | None = None
    """One of "limit", "memory" and "time"; None if every marking was visited."""
    fired: set[str] = field(default_factory=set)
    bounds: dict[str, int] = field(default_factory=dict)
    deadlocks: list[Deadlock] = field(default_factory=list)
    """The nearest few, those with stuck tokens first."""
    deadlock_count: int = 0


class _Overflow(Exception):
    """A count has outgrown its field."""


def search(net: Net, limit: int, seconds: float | None = None) -> Found:
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    width = max([1, *net.marking.values()]).bit_length() + 3
    while True:
        try:
            return _Search(net, width).run(limit, deadline)
        except _Overflow:
            width *= 2


class _Search:
    def __init__(self, net: Net, width: int) -> None:
        self._net, self._width = net, width
        self._most = (1 << (width - 1)) - 1
        self._watchers: dict[str, list[Lane]] = {}
        for lane in net.lanes:
            if lane.watched:
                self._watchers.setdefault(lane.watched.place, []).append(lane)
        start: dict[Tally, int] = {}
        start.update(net.marking.items())
        start.update((lane, net.unseen[lane.id]) for lane in net.lanes if lane.watched)
        self._shift = {tally: position * width for position, tally in enumerate(start)}
        self._bits = len(start) * width
        self._ones = ((1 << self._bits) - 1) // ((1 << width) - 1)
        self._guards = self._ones << (width - 1)
        # Python's hash of an integer repeats every 61 bits, so the markings of a large net would
        # collide. A random weight for each place, summed above the fields, tells them apart.
        random = Random(0)
        self._salt = {tally: random.getrandbits(48) for tally in start}
        self._start = self._change(start)
        self._moves: list[tuple[str, str]] = []
        self._fixed: dict[int, list[tuple[int, int, int, list[Successor]]]] = {}
        self._varying: dict[int, list[tuple[Lane, int]]] = {}
        for lane in net.lanes:
            self._compile(lane)

    def _pack(self, counts: Mapping[str, int] | Mapping[Tally, int]) -> int:
        if any(abs(count) > self._most for count in counts.values()):
            raise _Overflow
        return sum(count << self._shift[tally] for tally, count in counts.items())

    def _change(self, counts: Mapping[str, int] | Mapping[Tally, int]) -> int:
        salt = sum(count * self._salt[tally] for tally, count in counts.items())
        return self._pack(counts) + (salt << self._bits)

    def _guards_of(self, places: Mapping[str, int] | list[str]) -> int:
        return self._pack(dict.fromkeys(places, 1)) << (self._width - 1)

    def _count(self, marking: int, tally: Tally) -> int:
        return (marking >> self._shift[tally]) & self._most

    def _compile(self, lane: Lane) -> None:
        """File it under a place that it needs, so that it is tried only when that has a token."""
        first, routes = len(self._moves), lane.routes
        self._moves += [(lane.id, route.name) for route in routes]
        key = min(lane.needs, key=lambda place: len(self._net.readers[place]), default=None)
        position = 0 if key is None else self._shift[key] + self._width
        watched = not self._watchers.keys().isdisjoint([*lane.needs, *lane.writes])
        if watched or lane.retains or not firing.is_fixed(lane):
            self._varying.setdefault(position, []).append((lane, first))
        elif taken := firing.bind_least(lane):
            below, successors = firing.ceilings(lane, taken), []
            for move, route in enumerate(routes, first):
                change = firing.produced(route, taken)
                change.subtract(taken.consumed)
                successors.append((move, self._change(change)))
            test = self._pack(lane.needs), self._pack(below), self._guards_of(below)
            self._fixed.setdefault(position, []).append((*test, successors))

    def _vary(self, lane: Lane, first: int, marking: int) -> Iterator[Successor]:
        """The successors by a lane whose effect depends on the marking."""
        count = partial(self._count, marking)
        if (lane.watched and not count(lane)) or not (taken := firing.bind(lane, count)):
            return
        if any(count(place) >= below for place, below in firing.ceilings(lane, taken).items()):
            return
        for move, route in enumerate(lane.routes, first):
            made = firing.produced(route, taken)
            after: dict[Tally, int] = {}
            if step := lane.watched:
                after[lane] = 0 if step.trigger else max(count(lane) - step.needs, 0)
            for place in made.keys() | taken.consumed.keys():
                old = count(place) - taken.consumed[place]
                after[place] = old + made[place]
                if made[place] and place in lane.retains:
                    after[place] = min(after[place], lane.retains[place])
                # The oldest tokens leave first, and those are the ones that have been seen.
                for watcher in self._watchers.get(place, ()):
                    unseen = min(after.get(watcher, count(watcher)), old)
                    news = 0 if watcher is lane else made[place]
                    after[watcher] = min(unseen + news, after[place])
            yield move, self._change({name: now - count(name) for name, now in after.items()})

    def _successors(self, marking: int, keys: int) -> list[Successor]:
        guards, fixed, varying = self._guards, self._fixed, self._varying
        guarded = marking | guards
        stocked = (guarded - self._ones) & keys
        found: list[Successor] = []
        while True:
            position = stocked.bit_length()
            for needs, below, limited, successors in fixed.get(position, ()):
                if (guarded - needs) & guards == guards and not (
                    limited and (guarded - below) & limited
                ):
                    found += successors
            for lane, first in varying.get(position, ()) if varying else ():
                found += self._vary(lane, first, marking)
            if not position:
                return found
            stocked ^= 1 << (position - 1)

    def run(self, limit: int, deadline: float) -> Found:
        guards, fields = self._guards, (1 << self._bits) - 1
        keys = sum(1 << (position - 1) for position in {*self._fixed, *self._varying} if position)
        size = (self._bits // 7 + _BYTES_BESIDE_A_MARKING) * (2 if self._watchers else 1)
        room = min(limit, max(MAX_BYTES // size, 1))
        markings, seen, highest = [self._start], {self._start}, self._start & fields
        parents, moves = array("i", [0]), array("i", [0])
        found, fired = Found(), bytearray(len(self._moves))
        consumed = self._pack(dict.fromkeys(self._net.consumers, self._most))
        ends: dict[bool, list[int]] = {True: [], False: []}
        for number, marking in enumerate(markings):
            if number % _MARKINGS_BETWEEN_LOOKS_AT_THE_CLOCK == 0 and time.monotonic() > deadline:
                found.stopped_by = "time"
                break
            successors = self._successors(marking, keys)
            if not successors:
                found.deadlock_count += 1
                ends[bool(marking & consumed)].append(number)
            for move, change in successors:
                fired[move] = 1
                if (after := marking + change) in seen:
                    continue
                if after & guards:
                    raise _Overflow
                if len(markings) == room:
                    found.stopped_by = "limit" if room == limit else "memory"
                    continue
                seen.add(after)
                markings.append(after)
                parents.append(number)
                moves.append(move)
                if risen := ~((highest | guards) - after) & guards:
                    risen -= risen >> (self._width - 1)
                    highest = highest & ~risen | after & risen
        found.markings = self._distinct(markings)
        found.fired = {lane for (lane, _), did in zip(self._moves, fired, strict=True) if did}
        found.bounds = {place: self._count(highest, place) for place in self._net.marking}
        for number in [*ends[True], *ends[False]][:KEPT_DEADLOCKS]:
            path = [self._moves[moves[step]] for step in _path(parents, number)]
            found.deadlocks.append(self._deadlock(markings[number], path))
        return found

    def _distinct(self, markings: list[int]) -> int:
        """Two states that differ only in what a watcher has seen are one marking."""
        if not self._watchers:
            return len(markings)
        bits = len(self._net.marking) * self._width
        places = (1 << bits) - 1
        return len({(marking & places).to_bytes(bits // 8 + 1) for marking in markings})

    def _deadlock(self, marking: int, path: list[tuple[str, str]]) -> Deadlock:
        counts = {place: n for place in self._net.marking if (n := self._count(marking, place))}
        return Deadlock(path, counts, [place for place in counts if place in self._net.consumers])


def _path(parents: "array[int]", number: int) -> list[int]:
    path = []
    while number:
        path.append(number)
        number = parents[number]
    return path[::-1]
