"""One process's part in running a model."""

import asyncio
import logging
import math
import threading
import time
from contextlib import suppress

from workbench.core.command import LOCAL_PRINCIPAL, is_addressed
from workbench.core.outcome import Outage
from workbench.core.plan import Kinds, Plan
from workbench.engine import claims
from workbench.engine.catalog import Plans
from workbench.engine.claims import Abandoned, Claim, Report
from workbench.engine.reader import Reader
from workbench.engine.transaction import Transaction
from workbench.engine.writer import Writer
from workbench.errors import StorageError
from workbench.runner.attempt import Purse, Services, executor_action, lack_of, lacks_here
from workbench.runner.guests import has_executor, has_worker
from workbench.runner.launcher import Launcher
from workbench.runner.performer import Performer
from workbench.runner.presence import (
    HEARTBEAT_SECONDS,
    LEASE_SECONDS,
    Presence,
    WorkerState,
    may_launch,
)
from workbench.runner.quarantine import Quarantine
from workbench.runner.resources import LocalResources
from workbench.runner.screen import Screen
from workbench.runner.threads import Loop, collect_garbage_less_often
from workbench.store import statements
from workbench.store.base import Store
from workbench.vault import Vault

ROUND_SECONDS = 0.2
CLOSING_SECONDS = 5.0

log = logging.getLogger("workbench")


class Runner:
    """Inactive, it still writes, follows the log and performs the fires made by hand."""

    def __init__(self, store: Store, kinds: Kinds, vault: Vault) -> None:
        self.store, self.active, self.closed = store, False, False
        collect_garbage_less_often()
        plans = Plans(kinds)
        self.reader, self.writer = Reader(store, plans), Writer(store, plans, self)
        self.screen = Screen(self.reader, self.writer)
        with self.reader.snapshot() as tx:
            self.uid = tx.uid
        vault_name = f"{self.uid} {store.file_identity()}"
        self.resources = LocalResources(self.writer.catalog, vault, vault_name)
        self.presence = Presence(store)
        self.worker = self.presence.worker
        self.lacking: dict[str, Outage] = {}
        self.changed = threading.Condition()
        """Notified after every commit, this process's or another's."""
        self.launcher = Launcher(store, self.reader, self.writer.catalog)
        self.loop = Loop()
        services = Services(self.uid, self.writer, self.reader, self.resources, Purse(), self)
        self.performer = Performer(services, self.loop)
        self._quarantine = Quarantine(self.performer.held)
        self._turned_away: set[str] = set()
        self._peers: list[WorkerState] = []
        self._offered: set[str] = set()
        self._peers_tick = 0
        self._served_elsewhere = False
        self._announced: tuple[bool, dict[str, tuple[str, str]]] | None = None
        self._last_beat = 0.0
        self._closing = threading.Event()
        self._rounds = threading.Thread(
            target=self._keep_house, name="workbench-rounds", daemon=True
        )
        self.writer.start()
        self._following = self.loop.spawn(self._follow())
        self._rounds.start()

    def set_active(self, active: bool) -> None:
        if active == self.active:
            return

        def switch(tx: Transaction) -> None:
            self.presence.announce(tx, active, {})
            self.presence.recover(tx)
            self.active, self._last_beat = active, time.time()
            self._meet_peers(tx)
            tx.woken.update(tx.catalog.lanes)

        self.writer.call(switch)
        self._announced = (active, {})

    @property
    def serves(self) -> bool:
        """Whether this process is a server that runs the model."""
        return self.active and bool(self.presence.server)

    def serve_at(self, url: str) -> None:
        self.presence.server = url
        self.writer.call(self.announce)

    def server_url(self, *, running: bool = False) -> str | None:
        """The public URL of a server that has the model open or, with `running`, runs it."""
        if self.presence.server and (self.active or not running):
            return self.presence.server
        with self.reader.snapshot() as tx:
            others = sorted(self.presence.others(tx).values(), key=lambda other: not other.active)
        return next((o.server for o in others if o.server and (o.active or not running)), None)

    def lacks(self, plan: Plan) -> Outage | None:
        return lacks_here(plan, self.resources) if plan.effect else None

    def may_fire(self, plan: Plan) -> bool:
        if self.performer.stopping or self.presence.houses_guests:
            return False
        return not self._served_elsewhere or plan.kind == "python"

    def is_stranded(self, plan: Plan) -> bool:
        if plan.id not in self.lacking or plan.id in self._offered:
            return False
        return all(plan.id in peer.lacks for peer in self._sharers(plan))

    def _sharers(self, plan: Plan) -> list[WorkerState]:
        kernels_too = plan.kind == "python" or not self.serves
        return [peer for peer in self._peers if kernels_too or peer.server]

    def can_run(self, plan: Plan) -> bool:
        if not self.may_fire(plan):
            return False
        if plan.effect is None:
            return True
        if (outage := self.lacks(plan)) is not None:
            self.lacking[plan.id] = outage
        elif self.lacking:
            self.lacking.pop(plan.id, None)
        if outage is None and (self._quarantine.is_closed() or self._lease_is_lapsing()):
            self._turned_away.add(plan.id)
            return False
        return outage is None

    def expects_guest(self, tx: Transaction, plan: Plan) -> bool:
        if self._served_elsewhere or plan.effect is None:
            return False
        workers = self.presence.others(tx).values()
        if (action := executor_action(plan, tx)) is None:
            return has_worker(workers, plan)
        launches = may_launch() and not self.launcher.failure
        local = launches and is_addressed(action.executor, LOCAL_PRINCIPAL)
        return (local or has_executor(workers, action)) and not lack_of(action, self.resources)

    def _lease_is_lapsing(self) -> bool:
        """Others would take a new claim back at once, so a heartbeat must come first."""
        leased = self.active and not self.store.one_machine
        # The wall clock, since the lease also runs while this machine sleeps.
        return leased and time.time() - self._last_beat > LEASE_SECONDS - HEARTBEAT_SECONDS

    def _invite_back(self) -> None:
        for lane in list(self._turned_away):
            self._turned_away.discard(lane)
            self.writer.wake(lane)

    def announce(self, tx: Transaction) -> None:
        self.presence.announce(tx, self.active, {})
        self._announced = None

    def claims_ahead(self, plan: Plan) -> int:
        return self.performer.claims_ahead(plan)

    def spare(self, tx: Transaction, plan: Plan, limit: int) -> int:
        """What is left of this process's share of a lane's concurrency."""
        sharers = 1 + sum(plan.id not in peer.lacks for peer in self._sharers(plan))
        if sharers == 1:
            return limit
        ours = (*self.performer.held.values(), *tx.claimed)
        running = sum(c.plan.id == plan.id and c.attempt not in tx.concluded for c in ours)
        return math.ceil(limit / sharers) - running

    def can_isolate(self, claimed: list[Claim]) -> bool:
        admitted = self._quarantine.admit(claimed)
        if not admitted:
            self._turned_away.update(self.writer.catalog.busy)
        return admitted

    def committed(self, claimed: list[Claim], reported: list[Report]) -> None:
        held = self.performer.held
        for report in reported:
            held.pop(report.claim.attempt, None)
        if claimed:
            self.performer.start(claimed)
        self._quarantine.committed()
        self.screen.committed()
        if reported:
            self._invite_back()
        with self.changed:
            self.changed.notify_all()

    def recovered(self) -> None:
        def give_back(tx: Transaction) -> None:
            tx.flush()
            rows = tx.session.rows(statements.claims_of_worker, of_worker=self.worker)
            unknown = [row for row in rows if row[0] not in self.performer.held]
            committed = [row for row in unknown if row[0] <= tx.attempts_before]
            claims.conclude(tx, [Report(claims.read_claim(tx, r), Abandoned()) for r in committed])
            tx.woken.update(tx.catalog.lanes)

        self.writer.submit(give_back)

    def look_again(self) -> None:
        """Wake the lanes that this process could not run, if it now can."""
        catalog = self.writer.catalog
        for name in list(self.lacking):
            lane = catalog.lanes.get(name)
            plan = catalog.plans.compiled.get((name, lane.version)) if lane else None
            if plan is None or self.lacks(plan) is None:
                self.lacking.pop(name, None)
                self.writer.wake(name)

    async def _follow(self) -> None:
        while True:
            with suppress(StorageError):  # the writer reports it
                async for tick in self.store.ticks():
                    self.writer.notice(tick)
            await asyncio.sleep(ROUND_SECONDS)

    def _keep_house(self) -> None:
        while not self._closing.wait(ROUND_SECONDS):
            try:
                self.launcher.tend(self.active and not self._served_elsewhere)
                self.look_again()
                self.performer.end_overdue()
                self._announce()
                self._invite_back()
                self._recover_claims()
                self.count_peers()
            except StorageError:
                pass  # the writer reports it, and the next round tries again
            except Exception:
                log.exception("Housekeeping failed")

    def _announce(self) -> None:
        if not (self.active or self.performer.held or self.presence.server):
            return
        lacks = {name: (str(o.reason), o.message) for name, o in list(self.lacking.items())}
        state = (self.active, lacks)
        beat_due = abs(time.time() - self._last_beat) > HEARTBEAT_SECONDS
        if state != self._announced or (beat_due and not self.store.one_machine):
            self.writer.call(lambda tx: self.presence.announce(tx, *state))
            self._announced, self._last_beat = state, time.time()

    def _recover_claims(self) -> None:
        catalog = self.writer.catalog
        if sum(catalog.lanes[name].working for name in list(catalog.busy)) > len(
            self.performer.held
        ):
            with self.reader.snapshot() as tx:
                lost = self.presence.lost_claims(tx)
            if lost:
                self.writer.call(self.presence.recover)

    def count_peers(self) -> None:
        catalog = self.writer.catalog
        # A death makes no commit, so busy lanes or a server are reason enough to look.
        may_have_died = self._served_elsewhere or (catalog.busy and self._peers)
        if self.active and (catalog.tick != self._peers_tick or may_have_died):
            with self.reader.snapshot() as tx:
                self._meet_peers(tx)

    def _meet_peers(self, tx: Transaction) -> None:
        others = self.presence.others(tx).values()
        peers = [state for state in others if state.active]
        offered = {lane for guest in others if guest.accepts for lane, _ in guest.offers}
        self._peers_tick = tx.tick
        changed = (peers, offered) != (self._peers, self._offered)
        self._offered = offered
        if peers != self._peers:
            served = not self.presence.server and any(peer.server for peer in peers)
            handed_back = self._served_elsewhere and not served
            self._peers, self._served_elsewhere = peers, served
            self.writer.wake(*(tx.catalog.lanes if handed_back else tx.catalog.busy))
        if changed:  # audits may have been left for a worker that is gone
            self.writer.wake(*list(self.lacking))

    def wind_down(self) -> None:
        """Claim nothing more, and end the waits of those who long-poll."""
        self.active, self.performer.stopping = False, True
        with self.changed:
            self.changed.notify_all()

    def drain(self, patience: float) -> None:
        self.wind_down()
        with suppress(StorageError):
            self.writer.call(lambda tx: None)  # a transaction under way may still claim
        with self.changed:
            self.changed.wait_for(lambda: not self.performer.held or self.writer.failure, patience)

    def close(self, patience: float | None = None) -> None:
        """Give the fires in flight a moment to end, and hand back the rest."""
        try:
            self.drain(patience or CLOSING_SECONDS)
        finally:
            self._closing.set()
            self.performer.give_up()
            self._following.cancel()
            self.writer.submit(self.presence.withdraw)
            self._rounds.join()
            self.writer.close()
            self.screen.close()
            self.launcher.close()
            self.closed = True
            with suppress(Exception):
                self.loop.spawn(self.resources.close()).result(1)
            self.loop.close(1)
            self.reader.close()
            self.presence.close()
            with self.changed:
                self.changed.notify_all()
