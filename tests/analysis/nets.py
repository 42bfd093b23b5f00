"""Random place/transition nets, their PNML, and a naive search to compare with."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Move:
    takes: Counter
    gives: Counter
    reads: dict
    below: dict
    resets: list

    def after(self, marking):
        needs = self.takes | Counter(self.reads)
        if any(marking[place] < n for place, n in needs.items()):
            return None
        if any(marking[place] >= n for place, n in self.below.items()):
            return None
        left = {p: 0 if p in self.resets else n - self.takes[p] for p, n in marking.items()}
        return {place: n + self.gives[place] for place, n in left.items()}


def random_net(random):
    places = [f"p{n}" for n in range(random.randint(2, 5))]

    def arcs(*sizes):
        chosen = random.sample(places, random.choice(sizes))
        return Counter({place: random.choice([1, 1, 2, 3]) for place in chosen})

    moves = {}
    for n in range(random.randint(1, 5)):
        reads, below = arcs(0, 0, 0, 1), arcs(0, 0, 1)
        resets = [p for p in arcs(0, 0, 0, 0, 1) if p not in below]
        moves[f"t{n}"] = Move(arcs(0, *[1] * 8, 2, 2), arcs(0, 1, 1, 1, 2), reads, below, resets)
    return {place: random.randint(0, 4) for place in places}, moves


def document(body, kind="ptnet"):
    grammar = "http://www.pnml.org/version-2009/grammar"
    return (
        f'<pnml xmlns="{grammar}/pnml"><net id="made" type="{grammar}/{kind}">'
        f'<page id="top">{body}</page></net></pnml>'
    )


def place(name, tokens=0):
    return f'<place id="{name}"><initialMarking><text>{tokens}</text></initialMarking></place>'


def arc(source, target, weight=1, kind="normal"):
    return (
        f'<arc id="{source}-{target}-{kind}" source="{source}" target="{target}">'
        f'<inscription><text>{weight}</text></inscription><type value="{kind}"/></arc>'
    )


def pnml_of(marking, moves):
    parts = [place(name, tokens) for name, tokens in marking.items()]
    for name, move in moves.items():
        parts.append(f'<transition id="{name}"/>')
        parts += [arc(p, name, n) for p, n in move.takes.items()]
        parts += [arc(name, p, n) for p, n in move.gives.items()]
        parts += [arc(p, name, n, "read") for p, n in move.reads.items()]
        parts += [arc(p, name, n, "inhibitor") for p, n in move.below.items()]
        parts += [arc(p, name, 1, "reset") for p in move.resets]
    return document("".join(parts))


def naive(start, moves, limit):
    """States, deadlock, dead transitions and bound; None if there are over `limit` states."""
    markings, seen, fired, deadlock = [start], {tuple(start.values())}, set(), False
    for marking in markings:
        following = {name: a for name, move in moves.items() if (a := move.after(marking))}
        fired |= following.keys()
        deadlock |= not following
        for after in following.values():
            if tuple(after.values()) not in seen:
                seen.add(tuple(after.values()))
                markings.append(after)
        if len(seen) > limit:
            return None
    return len(seen), deadlock, sorted(moves.keys() - fired), max(map(max, seen))


def answers(found):
    return found.states, found.deadlock, sorted(found.dead_lanes), found.bound


def counts(model):
    return {row["id"]: row["count"] for row in model.connection.call("model.overview")["places"]}
