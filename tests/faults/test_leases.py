"""How long a claim lasts when its worker is busy, frozen or out of touch."""

import ctypes
import os
import signal
import time
import uuid
from contextlib import suppress
from signal import SIGCONT, SIGSTOP

import pytest

import workbench as wb
from tests.faults.processes import forever, until
from workbench.runner import presence
from workbench.store.turnstile import is_held


def deploy(model, journal, *, hangs, **options):
    @model.lane(reads="in", writes="out", **options)
    def sign(token):
        journal.note("began", os.getpid())
        if hangs:
            journal.wait("released")
            journal.note("ended")
        return {**token, "by": os.getpid()}


def hang(address, journal, options):
    with wb.open(**address) as model:
        deploy(model, journal, hangs=True, **options)
        journal.wait("ended")


def freeze(child, model):
    """Stop it between transactions: this process holds the model's lock meanwhile."""
    runner = model.connection.runner

    def stop(_):
        child.signal(SIGSTOP)
        time.sleep(0.1)
        if waits_to_write := is_held(runner.store.lock_folder / "gate"):
            child.signal(SIGCONT)
        return not waits_to_write

    until(lambda: runner.writer.call(stop))


@pytest.fixture
def take_over(journal, spawn):
    def happen(address, home=None, **options):
        """Gives what the history says of the frozen attempt."""
        with wb.open(**address) as model:
            child = spawn(hang, address, journal, options, home=home)
            model.add_place("in").put({"n": 1})
            journal.wait("began")
            freeze(child, model)
            deploy(model, journal, hangs=False, **options)
            until(model["out"].count)

            journal.note("released")
            child.signal(SIGCONT)
            assert child.wait() == 0

            assert journal.read("began") == [child.pid, os.getpid()]
            assert [token.data for token in model["out"].query()] == [{"n": 1, "by": os.getpid()}]
            assert len(model.fires()) == 1
            model.verify()
            return model.events(types="attempt.ended")["detail"][0]

    return happen


def test_a_local_worker_frozen_past_its_timeout_loses_its_claim_and_its_late_result_is_refused(
    file_address, take_over
):
    assert "froze past 'timeoutMs'" in str(take_over(file_address, timeout_ms=2000))


def test_a_remote_worker_frozen_past_its_lease_loses_its_claim_and_its_late_result_is_refused(
    postgres, take_over, tmp_path
):
    address = {"target": postgres.url, "name": uuid.uuid4().hex}

    assert "lost touch" in str(take_over(address, home=tmp_path / "elsewhere"))


def freeze_in_a_transaction(address, journal):
    def stop(_):
        journal.note("freezing")
        signal.raise_signal(SIGSTOP)

    with wb.open(**address) as model:
        with suppress(wb.StorageError):
            model.connection.runner.writer.call(stop)
        model["in"].put({"by": "the frozen one"})


def test_the_server_frees_the_model_from_a_runner_that_froze_inside_a_transaction(
    postgres, journal, spawn, size
):
    if size(True, False):
        pytest.skip("It waits out the server's patience, so only --long runs it.")
    address = {"target": postgres.url, "name": uuid.uuid4().hex}
    with wb.open(**address) as model:
        child = spawn(freeze_in_a_transaction, address, journal)
        journal.wait("freezing")
        model.add_place("in").put({"by": "another"})
        child.signal(SIGCONT)

        assert child.wait() == 0
        assert model["in"].count() == 2


def hog(address, journal):
    model = wb.open(**address)
    deploy(model, journal, hangs=True)
    journal.wait("began")
    time.sleep(0.3)
    journal.note("busy")
    ctypes.PyDLL(None).sleep(3)  # keeps the GIL, as a long call into C does
    journal.note("released")
    forever()


def test_a_claim_on_this_machine_outlives_a_busy_cell_and_a_sleep(
    address, journal, spawn, monkeypatch
):
    monkeypatch.setattr(presence, "LEASE_SECONDS", 0.5)
    with wb.open(**address, run=False) as model:
        child = spawn(hog, address, journal)
        model.add_place("in").put({"n": 1})
        journal.wait("busy")
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + 86_400)
        until(model["out"].count)

        assert model["out"].query()[0].data["by"] == child.pid
        assert model.events(types="attempt.ended").empty


def test_a_remote_worker_keeps_its_claim_whatever_this_machines_clock_says(
    postgres, journal, spawn, tmp_path, monkeypatch
):
    address = {"target": postgres.url, "name": uuid.uuid4().hex}
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 86_400)
    monkeypatch.setattr(presence, "LEASE_SECONDS", 8)
    with wb.open(**address) as model:
        child = spawn(hang, address, journal, {}, home=tmp_path / "elsewhere")
        model.add_place("in").put({"n": 1})
        journal.wait("began")
        time.sleep(4)
        journal.note("released")
        until(model["out"].count)

        assert model["out"].query()[0].data["by"] == child.pid
        assert model.events(types="attempt.ended").empty


def test_a_function_that_overruns_its_timeout_is_tried_again_and_its_late_result_is_refused(
    model, journal
):
    @model.lane(reads="in", writes="out", timeout_ms=500)
    def stuck_at_first(token):
        journal.note("began")
        attempt = len(journal.read("began"))
        if attempt == 1:
            journal.wait("released")
            journal.note("ended")
        return {"attempt": attempt}

    model["in"].put({"n": 1})
    model.settle()
    journal.note("released")
    journal.wait("ended")
    model.settle()

    [token] = model["out"].query()
    assert token.data["attempt"] > 1
