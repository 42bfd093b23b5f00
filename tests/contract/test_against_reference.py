"""Random nets and edits, checked fire by fire against the reference.

REFERENCE_EXAMPLES=2000 runs that many fresh examples in place of the usual few.
"""

import os
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import workbench as wb
from tests.contract import reference
from tests.contract.reference import ERRORS, FILTERS, JOINS, ORDERS, Lane, Net, Preset, Token
from workbench.core.events import FIRES, Event
from workbench.engine.tokens import read_versions
from workbench.store import statements

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.WorkbenchWarning")

PLACES = ("p", "q", "r")
SINK = "sink"
PATIENCE_SECONDS = 10
SHAPES = (
    *[{}] * 5,
    *[{"optional": True}, {"absent": True}, {"absent": True}, {"count": 2}, {"many": True}],
    *[{"many": True, "limit": 2}, {"many": True, "optional": True}],
)

places = st.sampled_from(PLACES)
names = st.sampled_from(("one", "two", "three", "four"))
token_data = st.fixed_dictionaries(
    {"k": st.integers(0, 2), "n": st.integers(0, 3), "hops": st.integers(0, 1)}
)
batches = st.lists(token_data, min_size=2, max_size=8)
seldom = st.sampled_from((False, False, False, True))


@st.composite
def lanes(draw):
    watches, presets = draw(seldom), []
    for alias in "abc"[: draw(st.sampled_from((1, 2, 2, 2, 3, 3)))]:
        shape = draw(st.sampled_from([s for s in SHAPES if presets or "absent" not in s]))
        consume = not (watches or draw(seldom))
        test = draw(st.sampled_from(["", "", "", *FILTERS]))
        order = draw(st.sampled_from(["", *ORDERS]))
        presets.append(Preset(alias, draw(places), consume, filter=test, order=order, **shape))
    for position, preset in enumerate(presets):
        partners = [
            other.alias
            for other in presets
            if not (other is preset or other.absent or other.many or other.count)
            if other.alias < preset.alias or not other.optional
        ]
        if partners and draw(st.booleans()):
            join, partner = draw(st.sampled_from(list(JOINS))), draw(st.sampled_from(partners))
            presets[position] = replace(preset, join=join, partner=partner)
    lane = Lane(
        tuple(presets),
        writes=draw(places),
        capacity=draw(st.sampled_from((None, None, None, 4, 8))),
        foreach=draw(seldom),
        python=draw(seldom),
        fragile=draw(st.booleans()),
        reports_errors=draw(seldom),
        priority=draw(st.integers(0, 1)),
    )
    # A watched list may leave out the token that caused the fire, so its hops need not grow.
    return replace(lane, writes=SINK) if lane.watches_list else lane


def preset_fields(preset):
    terms = [preset.filter, preset.join and preset.join % preset.partner]
    where = " AND ".join(filter(None, terms))
    clauses = ["FROM $", where and f"WHERE {where}", preset.order]
    return {
        "place": preset.place,
        "arcql": " ".join([*clauses, f"LIMIT {preset.limit}" if preset.limit else ""]),
        "take": "ALL" if preset.many else "FIRST",
        **{name: getattr(preset, name) for name in ("consume", "optional", "absent", "count")},
    }


def template_of(lane):
    def total(name):
        terms = [
            f'sum({p.alias}, "{name}")' if lane.is_list(p) else f"default({p.alias}.data.{name}, 0)"
            for p in lane.presets
            if not p.absent
        ]
        return f"({' + '.join(terms)})"

    fails = f"0 / ({total('n')} - {reference.FATAL_TOTAL})" if lane.fragile else "0"
    return {
        "k": f"${{{total('k')} % 3}}",
        "n": f"${{({total('n')} + 1) % 4}}",
        "hops": f"${{{total('hops')} + 1 + {fails}}}",
    }


def deploy(model, name, lane):
    def function(*bound):
        lists = [one if isinstance(one, list) else [one] for one in bound if one]
        return reference.act([data for each in lists for data in each], lane.fragile)

    target = {"place": lane.writes, "capacity": lane.capacity}
    model.lane(
        name,
        reads={preset.alias: preset_fields(preset) for preset in lane.presets},
        routes={f"hops < {reference.MAX_HOPS}": target, "otherwise": None},
        errors=ERRORS if lane.reports_errors else None,
        mode="FOREACH" if lane.foreach else "SINGLE",
        priority=lane.priority,
        description=repr(lane),
        **({"function": function} if lane.python else {"map": template_of(lane)}),
    )


class Machine(RuleBasedStateMachine):
    """Each rule edits the model and the reference alike. The invariant follows the fires."""

    def __init__(self, address):
        super().__init__()
        self.address, self.model, self.net = address, wb.open(**address), Net()
        self.followed, self.by_hand = 0, None
        for place in (*PLACES, SINK, ERRORS):
            self.model.add_place(place)

    def teardown(self):
        with self.model:
            self.model.verify()

    @initialize(first=st.lists(lanes(), min_size=1, max_size=3), seeds=st.tuples(*[batches] * 3))
    def build(self, first, seeds):
        for place, batch in zip(PLACES, seeds, strict=True):
            self.put(place, batch)
        self.pause_or_resume(True)
        for name, lane in zip(("one", "two", "three"), first, strict=False):
            self.deploy(name, lane)
        self.pause_or_resume(False)

    @rule(place=places, batch=batches)
    def put(self, place, batch):
        for token_id, data in zip(self.model[place].put(batch), batch, strict=True):
            self.net.add(Token(token_id, 1, place, data))

    @rule(place=places, data=token_data)
    def put_one(self, place, data):
        self.put(place, [data])

    def editable(self):
        return [token for place in (*PLACES, SINK) for token in self.net.held_in(place)]

    @precondition(editable)
    @rule(pick=st.integers(0, 99), data=token_data)
    def update(self, pick, data):
        token = self.editable()[pick % len(self.editable())]
        self.model[token.place].update(token.id, data)
        self.net.add(Token(token.id, token.version + 1, token.place, data))

    @precondition(editable)
    @rule(pick=st.integers(0, 99))
    def delete(self, pick):
        token = self.editable()[pick % len(self.editable())]
        self.model[token.place].delete(token.id)
        del self.net.tokens[token.id]

    @rule(place=places, k=st.integers(0, 2))
    def delete_by_query(self, place, k):
        doomed = [token for token in self.net.held_in(place) if token.data["k"] == k]
        assert self.model[place].delete(f"$.k == {k}") == len(doomed)
        for token in doomed:
            del self.net.tokens[token.id]

    @rule(name=names, lane=lanes())
    def deploy(self, name, lane):
        deploy(self.model, name, lane)
        old = self.net.lanes.get(name)
        if old is None:
            self.model[name].start()
        if old is None or (lane.python and not old.python):
            self.net.running.add(name)
        if old != lane:
            self.net.free(name)
        self.net.lanes[name] = lane

    def lane_at(self, pick):
        return sorted(self.net.lanes)[pick % len(self.net.lanes)]

    @rule(pick=st.integers(0, 11), python=st.booleans(), fragile=st.booleans())
    def change_only_the_action(self, pick, python, fragile):
        name = self.lane_at(pick)
        self.deploy(name, replace(self.net.lanes[name], python=python, fragile=fragile))

    @rule(pick=st.integers(0, 11), stops=seldom)
    def stop_or_start(self, pick, stops):
        name = self.lane_at(pick)
        self.net.running = self.net.running - {name} if stops else self.net.running | {name}
        (self.model[name].stop if stops else self.model[name].start)()

    @rule(paused=seldom)
    def pause_or_resume(self, paused):
        self.net.paused = paused
        (self.model.pause if self.net.paused else self.model.resume)()

    @precondition(lambda self: not self.net.paused)
    @rule(pick=st.integers(0, 11))
    def fire_by_hand(self, pick):
        name = self.lane_at(pick)
        verdicts = self.net.verdicts(name, rereads=True)
        try:
            self.by_hand = self.model[name].fire().fire
        except wb.Refused:
            assert False in verdicts
        else:
            assert True in verdicts

    @rule(pick=st.integers(0, 11))
    def retry(self, pick):
        name = self.lane_at(pick)
        assert self.model[name].retry() == len(self.net.parked(name))
        self.net.free(name)

    @rule(place=places, batch=batches)
    def close_put_and_reopen(self, place, batch):
        self.model.close()
        with wb.open(**self.address, run=False) as self.model:
            self.put(place, batch)
        self.model = wb.open(**self.address)
        for name, lane in self.net.lanes.items():
            if lane.python:
                deploy(self.model, name, lane)

    @invariant()
    def comes_to_the_rest_that_the_reference_expects(self):
        # settle() wakes the lanes that it finds ready, which would hide a missed wake-up.
        runner, deadline = self.model.connection.runner, time.monotonic() + PATIENCE_SECONDS
        while True:
            with runner.reader.snapshot() as tx:
                if not tx.session.rows(statements.all_claims):
                    self.follow(tx.session)
                    if not self.net.enabled():
                        break
            assert time.monotonic() < deadline, f"{self.net.enabled()} could fire, but did not"
            time.sleep(0.001)
        self.model.settle(PATIENCE_SECONDS)
        with runner.reader.snapshot() as tx:
            self.follow(tx.session)
        assert not self.net.enabled()
        for place in (*PLACES, SINK):
            held = [(t.id, t.meta.version, t.data) for t in self.model[place].query()]
            assert held == [(t.id, t.version, t.data) for t in self.net.held_in(place)]
        assert self.model[ERRORS].count() == len(self.net.held_in(ERRORS))

    def follow(self, session):
        """Check each new fire in the log, and make it in the reference."""
        rows = session.rows(statements.events_after, after=self.followed, limit=10**6)
        self.followed = rows[-1][0] if rows else self.followed
        fires = [event for event in map(Event._make, rows) if event.type in FIRES]
        seqs = [seq for fire in fires for seq in (*fire.read(), *fire.produced())]
        tokens = {
            seq: Token(t.id, t.version, t.place, t.data, t.author.removeprefix("lane:"))
            for seq, t in read_versions(session, seqs).items()
        }
        for position, fire in enumerate(fires):
            lane, bound = self.net.lanes[fire.lane], fire.bound()
            lists = {
                alias: [tokens[seq] for seq in (one if isinstance(one, list) else [one])]
                for alias, one in bound.items()
            }
            binding = {preset.alias: lists.pop(preset.alias, []) for preset in lane.presets}
            # The log does not say when a claim began: any later Python fire may hold its inputs.
            later = [f for f in fires[position + 1 :] if self.net.lanes[f.lane].python]
            leased = {tokens[seq] for f in later for seq in f.read()}
            leased -= {token for p in lane.consuming for token in binding[p.alias]}
            # A watched list records, beside its aliases, the new tokens that caused the fire.
            own = reference.bound_tokens(lists) or self.net.own(fire.lane, binding)
            self.check(fire, lane, binding, own, leased)
            status, outputs = self.net.fire(fire.lane, binding, own)
            made = [tokens[seq] for seq in fire.produced()]
            assert fire.type == f"fire.{status}"
            assert [(t.place, None if t.place == ERRORS else t.data) for t in made] == outputs
            for token in made:
                self.net.add(token)

    def check(self, fire, lane, binding, own, leased):
        net, name, by_hand = self.net, fire.lane, fire.id == self.by_hand
        assert not net.paused
        assert by_hand or name in net.running
        rereads = by_hand and all(choice is None for choice in net.choices(name))
        assert own
        assert all(net.is_new(name, token, rereads) for token in own)
        if not lane.python:
            assert binding in net.choices(name, leased, rereads)
            assert net.has_room(name, binding)
            assert set(own) == set(net.own(name, binding, rereads))
            return
        # It was bound at some earlier moment, so only what time cannot change is checked.
        inputs = reference.bound_tokens(binding)
        assert len(set(inputs)) == len(inputs)
        for preset in lane.presets:
            tokens = binding[preset.alias]
            assert tokens or preset.absent or lane.may_be_empty(preset)
            assert len(tokens) in (0, preset.count or len(tokens))
            assert tokens == sorted(tokens, key=ORDERS[preset.order])
            for token in tokens:
                assert token.place == preset.place
                assert FILTERS[preset.filter](token.data)
                assert reference.joined(preset, token, binding)
                assert net.holds(token) or preset not in lane.consuming


def explore(new_address, examples):
    longer = int(os.environ.get("REFERENCE_EXAMPLES", 0))
    run_state_machine_as_test(
        lambda: Machine(new_address()),
        settings=settings(
            max_examples=longer or examples,
            stateful_step_count=30,
            derandomize=not longer,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.fixture
def new_file(tmp_path):
    return lambda: {"target": Path(tempfile.mkdtemp(dir=tmp_path)) / "model.db"}


def test_random_nets_do_what_the_reference_allows_and_all_that_it_requires(new_file):
    explore(new_file, 50)


def test_so_do_nets_whose_work_never_fits_in_one_transaction(new_file, monkeypatch):
    monkeypatch.setattr("workbench.engine.source.MAX_CHUNK", 2)
    monkeypatch.setattr("workbench.engine.source.CROWD", 0)
    monkeypatch.setattr("workbench.engine.binder.TOKENS_PER_TRANSACTION", 2)
    monkeypatch.setattr("workbench.engine.pump.FIRES_PER_LANE", 2)
    monkeypatch.setattr("workbench.engine.pump.FIRES_PER_TRANSACTION", 3)
    monkeypatch.setattr("workbench.engine.tokens.CHUNK", 2)
    explore(new_file, 30)


def test_so_do_nets_on_postgresql(postgres):
    explore(lambda: {"target": postgres.url, "name": uuid.uuid4().hex}, 5)
