"""A scratch model in which no action can run: each fire waits until it is handed an outcome."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from workbench.assembly import KINDS, Opened
from workbench.connection.local import LocalConnection
from workbench.core.inscription import Inscription
from workbench.core.outcome import Fault, Result
from workbench.engine import tokens
from workbench.engine.transaction import Transaction
from workbench.kinds.protocol import Action, Fire
from workbench.operations import owner
from workbench.runner import Runner
from workbench.runner.attempt import Attempt
from workbench.store.base import Store
from workbench.vault import FileVault

ACTOR = "mock"
LOOK_SECONDS = 0.002
Waiting = dict[int, tuple[Attempt, Future[Result | Fault]]]


class StandIn(Action):
    """It only ever asks the real action to describe itself."""

    def __init__(self, waiting: Waiting, inscription: Inscription) -> None:
        super().__init__(inscription)
        self._waiting, self._real = waiting, KINDS[inscription.kind](inscription)

    async def perform(self, fire: Fire) -> Result:
        assert isinstance(fire, Attempt)
        answered: Future[Result | Fault] = Future()
        self._waiting[fire.claim.attempt] = fire, answered
        with (progressed := fire.services.writer.progressed):
            progressed.notify_all()
        if isinstance(outcome := await asyncio.wrap_future(answered), Fault):
            raise outcome
        return outcome

    def describe(self, scope: dict[str, Any]) -> Any:
        return self._real.describe(scope) if isinstance(self._real, Action) else None


class Stage:
    """Fires end one at a time, oldest first and with all else at rest, so that runs repeat."""

    def __init__(self) -> None:
        self._waiting: Waiting = {}
        self.connection = LocalConnection(Opened(None, None, True, start=self._start), owner())
        self.runner = self.connection.runner

    def _start(self, store: Store) -> Runner:
        store.prepare()
        kinds = dict.fromkeys(KINDS, partial(StandIn, self._waiting))
        # A vault of its own, which stays empty: the usual one may be a server.
        folder = Path(store.address).parent
        return Runner(store, kinds, FileVault(folder / "vault", folder / "vault.key"))

    def put(self, place: str, items: list[Any]) -> None:
        self.runner.writer.call(lambda tx: tokens.put(tx, place, items, ACTOR))

    def tick(self, lane: str) -> None:
        def bring_forward(tx: Transaction) -> None:
            tx.lanes[lane].due = tx.now - 1
            tx.woken.add(lane)

        self.runner.writer.call(bring_forward)

    def fires(self) -> int:
        lanes = list(self.runner.writer.catalog.lanes.values())
        return sum(lane.on_demand.fires + lane.scheduled.fires for lane in lanes)

    def play(self, answer: Callable[[Attempt], Result | Fault], max_fires: int) -> bool:
        """Run until nothing moves. Says whether that came within `max_fires`."""
        writer, held = self.runner.writer, self.runner.performer.held
        while self.fires() <= max_fires:
            with writer.progressed:
                is_still = writer.progressed.wait_for(
                    lambda: writer.quiet and len(held) == len(self._waiting), LOOK_SECONDS
                )
            if writer.failure:
                writer.call(lambda tx: None)  # raises if the store is still failing
            if is_still and self._waiting:
                fire, answered = self._waiting.pop(min(self._waiting))
                answered.set_result(answer(fire))
            elif is_still and self.connection.call("model.settle", {"seconds": 0})["settled"]:
                return True
        return False

    def close(self) -> None:
        self.connection.close(LOOK_SECONDS)
