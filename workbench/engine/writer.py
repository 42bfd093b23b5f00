"""The one thread that writes: whatever is ready goes into one transaction."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from workbench.engine import claims
from workbench.engine.catalog import Catalog, Plans
from workbench.engine.claims import Claim, Report
from workbench.engine.pump import Host, LaneBroke, Pump
from workbench.engine.transaction import Transaction
from workbench.errors import Refused, StorageError
from workbench.store.base import Store
from workbench.store.session import Session

JOBS_PER_GROUP = 256
REPORTS_PER_GROUP = 2048
MAX_SLEEP_SECONDS = 1.0  # then a jump of the clock, or the end of a sleep, is noticed
RETRY_STORAGE_SECONDS = 0.25

log = logging.getLogger("workbench")
T = TypeVar("T")


class Dispatcher(Host, Protocol):
    def committed(self, claimed: list[Claim], reported: list[Report]) -> None:
        """Called on the writer's thread after each transaction."""

    def recovered(self) -> None:
        """The store works again, after a failure that may have hidden a commit."""


class Job:
    """May be run more than once before it commits, so it changes only the transaction."""

    __slots__ = ("future", "run")

    def __init__(self, run: Callable[[Transaction], Any]) -> None:
        self.run = run
        self.future: Future[Any] = Future()


class _JobFailed(Exception):
    def __init__(self, position: int, error: Exception) -> None:
        self.position, self.error = position, error


class Writer:
    def __init__(self, store: Store, plans: Plans, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self.catalog = Catalog(plans, writes=True)
        self.broken: dict[str, str] = {}
        """Lanes whose turn raised an unforeseen error, until they change."""
        self.failure: StorageError | None = None
        self.clock_offset = 0.0
        """The database's clock, less this machine's."""
        self.progressed = threading.Condition()
        self.idle = False
        self._session: Session | None = None
        self._jobs: deque[Job] = deque()
        self._reports: deque[Report] = deque()
        self._wakeups: deque[str] = deque()
        self._awake: set[str] = set()
        self._rung: dict[str, float] = {}
        self._noticed = 1
        self._closing = self._closed = False
        self._signal = threading.Event()
        self._thread = threading.Thread(target=self._run, name="workbench-writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, run: Callable[[Transaction], T]) -> "Future[T]":
        job = Job(run)
        self._jobs.append(job)
        self._signal.set()
        if self._closed:
            self._refuse_jobs()
        return job.future

    def call(self, run: Callable[[Transaction], T]) -> T:
        future = self.submit(run)
        try:
            return future.result()
        finally:
            future.cancel()  # an interrupted cell takes back what has not begun

    def report(self, report: Report) -> None:
        self._reports.append(report)
        if not self._signal.is_set():
            self._signal.set()

    def report_all(self, reports: list[Report]) -> None:
        self._reports.extend(reports)
        self._signal.set()

    def wake(self, *lanes: str) -> None:
        self._wakeups.extend(lanes)
        self._signal.set()

    def notice(self, tick: int) -> None:
        """Some process has made commit number `tick`."""
        if tick > self.catalog.tick:
            self._noticed = tick
            self._signal.set()

    @property
    def _stale(self) -> bool:
        return self._noticed > self.catalog.tick

    @property
    def closing(self) -> bool:
        return self._closing

    @property
    def quiet(self) -> bool:
        return self.idle and not (self._jobs or self._reports or self._wakeups or self._stale)

    def close(self) -> None:
        self._closing = True
        self._signal.set()
        self._thread.join()

    def _run(self) -> None:
        while True:
            self._signal.clear()
            self.idle = False
            sleep = self._ring_alarms()
            while self._wakeups:
                self._awake.add(self._wakeups.popleft())
            if self._jobs or self._reports or self._stale or (self._awake and not self._closing):
                if not self._step():
                    if self._closing:
                        break
                    self._signal.wait(RETRY_STORAGE_SECONDS)
            elif self._closing:
                break
            else:
                with self.progressed:
                    self.idle = True
                    self.progressed.notify_all()
                self._sleep(sleep)
        self._closed = True
        self._refuse_jobs()
        if self._session:
            self._session.close()

    def _sleep(self, seconds: float | None) -> None:
        skew = time.time() - time.monotonic()
        self._signal.wait(seconds)
        if skew - (time.time() - time.monotonic()) > 1:
            self._rung.clear()
            self._awake.update(self.catalog.alarms)

    def _ring_alarms(self) -> float | None:
        """Wake the lanes whose time has come. Gives the seconds until the next."""
        if not self.catalog.alarms:
            return None
        now, sleep = time.time() + self.clock_offset, MAX_SLEEP_SECONDS
        for lane, alarm in self.catalog.alarms.items():
            if alarm > now:
                sleep = min(sleep, alarm - now)
            elif self._rung.get(lane) != alarm:
                # Once only: a lane that cannot act on its alarm here must not keep us spinning.
                self._rung[lane] = alarm
                self._awake.add(lane)
        return sleep

    def _refuse_jobs(self) -> None:
        for job in _take(self._jobs, len(self._jobs)):
            if not job.future.done():
                job.future.set_exception(Refused("This model is closed. Open it again."))

    def _step(self) -> bool:
        """Commit one group. False if the store has failed."""
        jobs = [
            job
            for job in _take(self._jobs, JOBS_PER_GROUP)
            if job.future.running() or job.future.set_running_or_notify_cancel()
        ]
        reports = _take(self._reports, REPORTS_PER_GROUP)
        self._noticed = 0
        while True:
            try:
                self._commit(jobs, reports)
            except _JobFailed as failed:
                # Those before it run again without it; those after it wait for the next group.
                jobs[failed.position].future.set_exception(failed.error)
                self._jobs.extendleft(reversed(jobs[failed.position + 1 :]))
                jobs = jobs[: failed.position]
            except LaneBroke as broke:
                log.error("Lane %r cannot take its turn", broke.lane, exc_info=broke.__cause__)
                self.broken[broke.lane] = repr(broke.__cause__)
            except Exception as error:
                self._fail(jobs, reports, error)
                return False
            else:
                return True

    def _fail(self, jobs: list[Job], reports: list[Report], error: Exception) -> None:
        if not isinstance(error, StorageError):
            log.exception("A transaction failed")
            error = StorageError(f"A transaction failed, and changed nothing: {error!r}")
        elif self.failure is None:
            log.warning("%s", error)
        self.failure, self._noticed = error, self.catalog.tick + 1
        self._reports.extendleft(reversed(reports))
        for job in jobs:
            if not job.future.done():
                job.future.set_exception(error)
        if self._session:
            self._session.close()
            self._session = None

    def _commit(self, jobs: list[Job], reports: list[Report]) -> None:
        session = self._session = self._session or self._store.connect()
        dispatcher, catalog = self._dispatcher, self.catalog
        write = bool(jobs or reports or dispatcher.active or catalog.busy)
        with session.transaction(write=write) as (head, now):
            self.clock_offset = 0.0 if self._store.one_machine else now - time.time()
            self._awake |= catalog.refresh(session, head[2])
            tx = Transaction(session, catalog, head, now)
            if reports:
                claims.conclude(tx, reports)
            results = []
            for position, job in enumerate(jobs):
                try:
                    results.append(job.run(tx))
                except session.driver_error:
                    raise
                except Exception as error:
                    raise _JobFailed(position, error) from None
            for lane, _ in tx.new_plans:
                self.broken.pop(lane, None)
            pump = Pump(tx, dispatcher, self.broken)
            if write:
                tx.woken |= self._awake
                pump.run()
                tx.commit()
        self._awake = set(catalog.lanes) if tx.changed_settings else pump.later
        for lane in self._rung.keys() & tx.lanes.keys():
            if self._rung[lane] > now:  # rung early, by the database's clock
                del self._rung[lane]
        dispatcher.committed(tx.claimed, reports)
        for job, result in zip(jobs, results, strict=True):
            job.future.set_result(result)
        if self.failure:
            self.failure = None
            dispatcher.recovered()


def _take(queue: deque[T], limit: int) -> list[T]:
    taken: list[T] = []
    try:
        while queue and len(taken) < limit:
            taken.append(queue.popleft())
    except IndexError:
        pass  # only at closing does a second thread take from a queue
    return taken
