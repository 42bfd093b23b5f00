"""SIGKILL, under load and during live edits."""

import itertools
import time
from signal import SIGKILL

import pytest

import workbench as wb
from tests.faults import pipeline
from tests.faults.processes import die
from workbench.store.session import Session


@pytest.fixture
def audit(address, receiver, journal, record_property):
    def check(kills):
        done, unsure = pipeline.audit(address, receiver, journal)
        assert done
        record_property("survived: kills", kills)
        record_property("survived: tokens", len(done) + len(unsure))
        record_property("survived: POSTs of unknown outcome", len(unsure))

    return check


@pytest.mark.timeout(900)
def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(
    address, receiver, journal, spawn, rng, size, audit
):
    kills = size(10, 200) if "name" in address else size(25, 500)
    for _ in range(kills):
        started = len(journal.read("ready"))
        child = spawn(pipeline.work, address, receiver.url, journal, rng.getrandbits(48))
        if rng.random() < 0.85:  # the others die while they open the model and recover
            journal.wait("ready", started + 1)
        time.sleep(rng.uniform(0, 0.25))
        assert child.kill() == -SIGKILL
    audit(kills)


def work_until_commit(fatal, side, *arguments):
    commits = itertools.count(1)

    def wrap(commit):
        def wrapped(session):
            is_fatal = next(commits) == fatal
            if is_fatal and side == "before":
                die()
            commit(session)
            if is_fatal:
                die()

        return wrapped

    for kind in Session.__subclasses__():
        kind.commit = wrap(kind.commit)
    pipeline.work(*arguments)


@pytest.mark.timeout(900)
def test_kills_on_either_side_of_each_commit_lose_nothing_and_repeat_nothing(
    address, receiver, journal, spawn, rng, size, audit
):
    last, laps = (size(12, 25), size(1, 2)) if "name" in address else (size(16, 50), size(1, 2))
    boundaries = list(itertools.product(range(1, last + 1), ("before", "after"))) * laps
    for fatal, side in boundaries:
        arguments = (address, receiver.url, journal, rng.getrandbits(48))
        assert spawn(work_until_commit, fatal, side, *arguments).wait() == -SIGKILL
    audit(len(boundaries))


def create(address, journal):
    journal.note("opening")
    wb.open(**address).add_place("in").put({"n": 1})
    journal.note("accepted", address)


def test_a_kill_while_a_model_is_created_leaves_one_that_opens(address, journal, spawn, rng, size):
    for n in range(size(5, 40)):
        field = "name" if "name" in address else "target"
        own = address | {field: f"{address[field]}{n}.db"}
        opened = len(journal.read("opening"))
        child = spawn(create, own, journal)
        journal.wait("opening", opened + 1)
        time.sleep(rng.uniform(0, 0.08))
        child.kill()
        with wb.open(**own) as model:
            assert model.add_place("in").count() >= journal.read("accepted").count(own)
            model.verify()
