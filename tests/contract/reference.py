"""What a net means, by brute force. It shares no code with the engine, and keeps no index."""

from dataclasses import dataclass, field
from itertools import permutations

MAX_HOPS = 4
FATAL_TOTAL = 3
ERRORS = "errors"

FILTERS = {
    "": lambda data: True,
    "$.n > 0": lambda data: data["n"] > 0,
    "$.n == 1": lambda data: data["n"] == 1,
    "$.k != 0": lambda data: data["k"] != 0,
}
JOINS = {
    "$.k == ${%s.data.k}": lambda own, other: own["k"] == other["k"],
    "$.n > ${%s.data.n}": lambda own, other: own["n"] > other["n"],
    "$.n == ${%s.data.k}": lambda own, other: own["n"] == other["k"],
}
ORDERS = {
    "": lambda token: token.id,
    "ORDER BY $.n DESC": lambda token: (-token.data["n"], token.id),
    "ORDER BY $.k, $.n": lambda token: (token.data["k"], token.data["n"], token.id),
}


@dataclass(frozen=True)
class Token:
    id: int
    version: int
    place: str = field(compare=False)
    data: dict = field(compare=False)
    writer: str | None = field(compare=False, default=None)


@dataclass(frozen=True)
class Preset:
    alias: str
    place: str
    consume: bool = True
    optional: bool = False
    absent: bool = False
    many: bool = False
    count: int | None = None
    limit: int | None = None
    filter: str = ""
    order: str = ""
    join: str = ""
    partner: str = ""


@dataclass(frozen=True)
class Lane:
    presets: tuple[Preset, ...]
    writes: str
    capacity: int | None = None
    foreach: bool = False
    python: bool = False
    fragile: bool = False
    reports_errors: bool = False
    priority: int = 0

    @property
    def consuming(self):
        return [preset for preset in self.presets if preset.consume and not preset.absent]

    @property
    def first(self):
        return (self.consuming or self.presets)[0]

    def is_list(self, preset):
        return bool(preset.count) or (preset.many and not (self.foreach and preset is self.first))

    def may_be_empty(self, preset):
        """The preset that causes the fires is required, whatever it says."""
        causes_fires = preset is self.first and (self.foreach or not self.consuming)
        return preset.optional and not (causes_fires and not self.watches_list)

    @property
    def watches_list(self):
        return not self.consuming and self.is_list(self.first)

    def takes(self, preset):
        if self.consuming:
            return preset in self.consuming
        return preset is self.first and not self.watches_list

    def is_single(self, preset):
        return not (preset.absent or self.is_list(preset) or self.may_be_empty(preset))


def act(inputs, fragile):
    """Every lane's action. Hops only grow, so every cycle ends."""
    total = {name: sum(data[name] for data in inputs) for name in ("k", "n", "hops")}
    if fragile and total["n"] == FATAL_TOTAL:
        raise ZeroDivisionError
    return {"k": total["k"] % 3, "n": (total["n"] + 1) % 4, "hops": total["hops"] + 1}


def bound_tokens(binding):
    return [token for tokens in binding.values() for token in tokens]


def joined(preset, token, binding):
    if not preset.join:
        return True
    partners = binding[preset.partner]
    return bool(partners) and JOINS[preset.join](token.data, partners[0].data)


class Net:
    """A binding maps every alias to a list of tokens, which is empty if it bound nothing."""

    def __init__(self):
        self.tokens = {}
        self.lanes = {}
        self.running = set()
        self.paused = False
        self.marks = {}

    def add(self, token):
        self.tokens[token.id] = token

    def holds(self, token):
        return self.tokens.get(token.id) == token

    def held_in(self, place):
        return [token for _, token in sorted(self.tokens.items()) if token.place == place]

    def parked(self, name):
        return [token for token in self.tokens.values() if self.mark(name, token) == "parked"]

    def mark(self, name, token):
        return self.marks.get((name, token))

    def free(self, name):
        for token in self.parked(name):
            del self.marks[name, token]

    def is_new(self, name, token, rereads=False):
        """Whether the lane may fire for this token."""
        if self.mark(name, token) == "parked":
            return False
        if self.lanes[name].consuming or rereads:
            return True
        return self.mark(name, token) is None and token.writer != name

    def news(self, name, rereads=False):
        first = self.lanes[name].first
        accepted = [t for t in self.held_in(first.place) if FILTERS[first.filter](t.data)]
        return [token for token in accepted if self.is_new(name, token, rereads)]

    def choices(self, name, leased=(), rereads=False):
        """For each order in which the presets might be bound, the first binding or None.

        Single tokens go first, so that a list or an optional preset cannot starve them.
        """
        lane = self.lanes[name]
        if lane.watches_list and not self.news(name, rereads):
            return [None]
        offers = {
            preset.alias: [
                token
                for token in sorted(self.held_in(preset.place), key=ORDERS[preset.order])
                if FILTERS[preset.filter](token.data)
                and not (preset in lane.consuming and token in leased)
                and (not lane.takes(preset) or self.is_new(name, token, rereads))
            ]
            for preset in lane.presets
        }
        singles = [preset for preset in lane.presets if lane.is_single(preset)]
        others = [preset for preset in lane.presets if preset not in singles]
        found = []
        for head in permutations(singles):
            for tail in permutations(others):
                aliases = ["", *(preset.alias for preset in head + tail)]
                if all(aliases.index(p.partner) < aliases.index(p.alias) for p in tail):
                    binding = next(self._search(lane, head + tail, offers, {}), None)
                    takes_nothing = binding and not self.own(name, binding, rereads)
                    found.append(None if takes_nothing else binding)
        return found

    def _search(self, lane, presets, offers, binding):
        if not presets:
            if all(joined(p, token, binding) for p in lane.presets for token in binding[p.alias]):
                yield binding
            return
        preset = presets[0]
        used = [] if preset.absent else bound_tokens(binding)
        matches = [
            token
            for token in offers[preset.alias]
            if token not in used
            and (preset.partner not in binding or joined(preset, token, binding))
        ]
        if preset.absent:
            options = [] if matches else [[]]
        elif lane.is_list(preset):
            enough = len(matches) >= (preset.count or 1)
            options = [matches[: preset.count or preset.limit]] if enough else []
        else:
            options = [[token] for token in matches]
        if not options and lane.may_be_empty(preset):
            options = [[]]
        for option in options:
            yield from self._search(lane, presets[1:], offers, binding | {preset.alias: option})

    def own(self, name, binding, rereads=False):
        """The tokens that a fire consumes, marks as seen, or parks."""
        lane = self.lanes[name]
        if lane.watches_list:
            return self.news(name, rereads)
        return [token for p in lane.presets if lane.takes(p) for token in binding[p.alias]]

    def has_room(self, name, binding):
        lane = self.lanes[name]
        leaving = self.own(name, binding) if lane.consuming else []
        staying = [token for token in self.held_in(lane.writes) if token not in leaving]
        return lane.capacity is None or len(staying) < lane.capacity

    def verdicts(self, name, rereads=False):
        """Whether the lane can fire, for each order of its presets."""
        choices = self.choices(name, rereads=rereads)
        return {binding is not None and self.has_room(name, binding) for binding in choices}

    def enabled(self):
        running = [] if self.paused else sorted(self.running)
        return [name for name in running if self.verdicts(name) == {True}]

    def fire(self, name, binding, own):
        """Gives the fire's status, and the (place, data) of its outputs, for the caller to add."""
        lane = self.lanes[name]
        try:
            result = act([token.data for token in bound_tokens(binding)], lane.fragile)
            status = "succeeded"
            outputs = [(lane.writes, result)] if result["hops"] < MAX_HOPS else []
        except ZeroDivisionError:
            status, outputs = (
                ("failed", [(ERRORS, None)]) if lane.reports_errors else ("parked", [])
            )
        for token in own:
            if status == "parked":
                self.marks[name, token] = "parked"
            elif lane.consuming:
                del self.tokens[token.id]
            else:
                self.marks[name, token] = "seen"
        return status, outputs
