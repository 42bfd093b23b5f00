"""Moves a model: seal the source, let its fires end, copy it, and unseal the copy."""

import time
from contextlib import suppress

from workbench import api
from workbench.api.feedback import Bar
from workbench.connection.local import LocalConnection
from workbench.errors import Refused, StorageError, Timeout
from workbench.history.moving import seal, unseal
from workbench.operations import owner
from workbench.runner import Runner
from workbench.store.base import Store
from workbench.store.copying import copy_model, empty_model

LOOK_AGAIN_SECONDS = 0.05


def move(model: api.Model, target: str, destination: Store, wait: float) -> None:
    runner, actor = _runner_of(model), owner().name
    if destination.address == runner.store.address:
        raise Refused("The source and the target are the same model. Choose another target.")
    sealed = False
    try:
        with empty_model(destination) as empty:
            runner.writer.call(lambda tx: seal(tx, destination.address, actor))
            sealed = True
            _wait_for_fires(runner, wait)
            with runner.reader.snapshot() as tx, Bar("Moving") as bar:

                def check(rows: int) -> None:
                    bar(rows)
                    _refuse_if_changed(runner, tx.last_event)

                copy_model(tx.session, empty, check)
    except BaseException:
        if sealed:
            with suppress(StorageError):  # it stays sealed, which is safe
                runner.writer.call(lambda tx: unseal(tx, actor))
        raise
    # Opening a copy brings its credentials along.
    with api.open(target, name=destination.name, run=False) as moved:
        _runner_of(moved).writer.call(lambda tx: unseal(tx, actor))


def _runner_of(model: api.Model) -> Runner:
    assert isinstance(model.connection, LocalConnection)
    return model.connection.runner


def _wait_for_fires(runner: Runner, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with runner.reader.snapshot() as tx:
            working = [lane.id for lane in tx.lanes.everything() if lane.working]
        if not working:
            return
        if time.monotonic() >= deadline:
            raise Timeout(
                f"Lane {working[0]!r} still has a fire in flight after {seconds:g} s, so nothing "
                "was moved. Stop the lane first, or raise --wait."
            )
        time.sleep(LOOK_AGAIN_SECONDS)


def _refuse_if_changed(runner: Runner, last_event: int) -> None:
    with runner.reader.snapshot() as tx:
        if tx.last_event != last_event:
            raise Refused(
                "The source was changed during the copy, so nothing was moved. Close the "
                "programs that use it, and try again."
            )
