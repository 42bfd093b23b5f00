"""Several processes on one model."""

import multiprocessing
import os
import time
from collections import Counter

import workbench as wb
from tests.faults import pipeline
from tests.faults.processes import forever, until


def test_eight_processes_write_and_fire_on_one_file_and_none_sees_it_locked(
    file_address, receiver, journal, spawn, size
):
    # They also race to create the file.
    children = [
        spawn(pipeline.work, file_address, receiver.url, journal, seed, 0.1) for seed in range(8)
    ]

    def each_has_written():
        assert all(child.alive for child in children)
        writers = [ids[0].partition("-")[0] for ids in journal.read("accepted")]
        return min(writers.count(str(seed)) for seed in range(8)) >= size(15, 150)

    until(each_has_written, 200)
    for child in children:
        child.kill()

    done, _ = pipeline.audit(file_address, receiver, journal)
    assert done


def spin(address):
    model = wb.open(**address)
    model.lane("spin", reads="loop", writes="loop", max_visits=10**12).start()
    model["loop"].put([{"n": n} for n in range(50)])
    forever()


def test_a_busy_runner_does_not_starve_another_processes_writes(address, spawn):
    with wb.open(**address, run=False) as model:
        inbox = model.add_place("in")
        spawn(spin, address)
        until(lambda: "spin" in model and model.usage()["fires"].sum())
        for n in range(20):
            inbox.put({"n": n})
        model["spin"].stop()

        assert (inbox.count(), model["loop"].count()) == (20, 50)


def put_slowly(address, name, count):
    with wb.open(**address) as model:
        for n in range(count):
            model["in"].put({"writer": name, "n": n})
            time.sleep(0.002)


def test_a_follower_sees_every_event_once_and_in_order_while_several_processes_commit(
    address, spawn, size
):
    count = size(60, 600)
    with wb.open(**address, run=False) as model:
        model.lane("move", reads="in", writes="out").start()
        cursor, earlier, seen = model.connection.follow()["cursor"], len(model.events()), []
        writers = [spawn(put_slowly, address, name, count) for name in "abcd"]
        while True:
            busy = any(writer.alive for writer in writers)
            page = model.connection.follow(cursor, timeout=0.1, limit=7)
            cursor = page["cursor"]
            seen += [event["id"] for event in page["events"]]
            if not (busy or page["events"]):
                break

        assert [writer.wait() for writer in writers] == [0] * 4
        assert model["out"].count() == 4 * count
        assert seen == sorted(set(seen)) == list(model.events()["id"][earlier:])


def hold_fires(address, journal):
    model = wb.open(**address)

    @model.lane(reads="in", concurrency=6)
    def hold(token):
        journal.note("began", os.getpid())
        forever()

    journal.note("ready")
    forever()


def test_runners_share_a_lanes_concurrency_and_take_over_the_share_of_one_that_dies(
    address, journal, spawn
):
    runners = [spawn(hold_fires, address, journal) for _ in range(3)]
    journal.wait("ready", 3)
    time.sleep(1.5)  # for each to notice the others
    with wb.open(**address, run=False) as model:
        model["in"].put([{"n": n} for n in range(20)])
        assert Counter(journal.wait("began", 6)) == {runner.pid: 2 for runner in runners}

        runners.pop().kill()
        assert set(journal.wait("began", 8)[6:]) <= {runner.pid for runner in runners}
        assert len(model.in_flight()) == 6


def fork_and_open(address, journal):
    def reopen():
        try:
            wb.open(**address)
        except wb.Refused as refusal:
            journal.note("refused", str(refusal))

    with wb.open(**address) as model:
        child = multiprocessing.get_context("fork").Process(target=reopen)
        child.start()
        child.join()
        model.add_place("in").put({"n": 1})
        model.verify()


def test_a_forked_child_is_refused_the_file_that_its_parent_has_open(file_address, journal, spawn):
    assert spawn(fork_and_open, file_address, journal).wait() == 0
    assert "spawn" in journal.read("refused")[0]
