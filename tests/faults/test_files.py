"""A full disk, and files that are damaged, foreign, newer, copied or deleted."""

import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

import workbench as wb

PAGE = 4096


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def fill_the_disk(address, journal, room):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with wb.open(**address) as model:
        calls, accepted = [], []

        @model.lane(reads="in", writes="out")
        def pad(token):
            calls.append(token["n"])
            time.sleep(0.002)
            return {"n": token["n"], "padding": "x" * 20_000}

        limit_files(room)
        with pytest.raises(wb.StorageError) as full:
            for n in range(10_000):
                model["in"].put({"n": n, "padding": "y" * 5_000})
                accepted.append(n)
        time.sleep(0.5)
        assert model["in"].count() + model["out"].count() >= len(accepted)  # reading still works

        limit_files(resource.RLIM_INFINITY)
        model.settle(timeout=40)
        assert calls == accepted
        journal.note("full", [str(full.value), accepted])


def test_a_full_disk_is_a_clear_error_and_work_goes_on_once_there_is_room(
    tmp_path, journal, spawn, rng, size
):
    for n in range(size(2, 15)):
        address = {"target": tmp_path / f"{n}.db"}
        assert spawn(fill_the_disk, address, journal, rng.randint(600_000, 3_000_000)).wait() == 0

        message, accepted = journal.read("full")[n]
        assert "disk is full" in message
        with wb.open(**address) as model:
            assert [token.data["n"] for token in model["out"].query()] == accepted != []
            model.verify()


def close_on_a_full_disk(address, journal):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with wb.open(**address) as model:
        model.add_place("in").put({"n": 1})
        limit_files(PAGE)
        with pytest.raises(wb.StorageError, match="disk is full"):
            model["in"].put({"n": 2})
    with pytest.raises(wb.StorageError, match="disk is full"):
        wb.open(**address)
    limit_files(resource.RLIM_INFINITY)
    with wb.open(**address) as model:
        journal.note("kept", [token.data for token in model["in"].query()])


def test_closing_and_opening_on_a_full_disk_lose_nothing(file_address, journal, spawn):
    assert spawn(close_on_a_full_disk, file_address, journal).wait() == 0
    assert journal.read("kept") == [[{"n": 1}]]


@pytest.fixture
def saved(tmp_path):
    """A closed model, with a started lane and tokens that wait for it."""
    path = tmp_path / "saved.db"
    with wb.open(path, run=False) as model:
        model.lane("move", reads="in", writes="out").start()
        model["in"].put([{"n": n, "text": "z" * 200} for n in range(300)])
    return path


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def make_foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE customers (name TEXT)")


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


SPOILERS = {
    "text": (rewrite(lambda _: b"name,age\n" * 500), "not a model"),
    "one byte": (rewrite(lambda content: content[:1]), "not a model|damaged"),
    "header": (rewrite(lambda content: bytes(100) + content[100:]), "damaged"),
    "cut in half": (rewrite(lambda content: content[: len(content) // 2]), "damaged"),
    "cut to a page": (rewrite(lambda content: content[:PAGE]), "damaged"),
    "cut by a little": (rewrite(lambda content: content[:-100]), "damaged"),
    "zeroed": (rewrite(lambda content: content[:PAGE].ljust(len(content), b"\0")), "damaged"),
    "no head": (lambda path: execute(path, "DELETE FROM head"), "damaged"),
    "no format": (lambda path: execute(path, "DELETE FROM workbench_version"), "damaged"),
    "foreign": (make_foreign, "another program"),
    "newer": (
        lambda path: execute(path, "UPDATE workbench_version SET version_num = '9999'"),
        "newer release",
    ),
}


@pytest.mark.parametrize("how", SPOILERS)
def test_a_damaged_foreign_or_newer_file_is_refused_and_left_alone(saved, how):
    spoil, cause = SPOILERS[how]
    spoil(saved)
    before = saved.read_bytes()

    with pytest.raises(wb.WorkbenchError, match=cause) as refusal:
        wb.open(saved).close()

    assert saved.name in str(refusal.value)
    assert saved.read_bytes() == before


def test_damage_to_any_page_is_reported_as_damage(saved, rng, size):
    content = saved.read_bytes()
    pages = range(1, len(content) // PAGE)
    for page in rng.sample(pages, size(15, len(pages))):
        path = saved.with_name(f"{page}.db")
        path.write_bytes(
            content[: page * PAGE] + rng.randbytes(PAGE) + content[(page + 1) * PAGE :]
        )

        with (
            pytest.raises(wb.WorkbenchError, match=r"(?i)restore a backup"),
            wb.open(path) as model,
        ):
            model.verify()


@pytest.mark.filterwarnings("ignore::workbench.WorkbenchWarning")
def test_a_copied_file_opens_paused_and_the_original_does_not(saved):
    copy = shutil.copy(saved, saved.with_name("copy.db"))
    for _ in range(2):
        with wb.open(copy) as model:
            model.settle()
            assert (model["move"].diagnose().reason, model["out"].count()) == ("paused", 0)
    with wb.open(copy) as model:
        model.resume()
    for path in (copy, saved):
        with wb.open(path) as model:
            model.settle()
            assert model["out"].count() == 300
            model.verify()


def test_a_renamed_file_is_not_a_copy(saved):
    with wb.open(saved.rename(saved.with_name("renamed.db"))) as model:
        assert not model.paused


def test_a_runner_claims_nothing_that_it_lacks_the_function_or_provider_for(file_address):
    with wb.open(**file_address) as model:
        model.lane("keep", function=lambda token: token, reads="a", writes="out")
        model.lane("ask", reads="b", llm="${input.data.n}", writes="out").start()
    with wb.open(**file_address) as model:
        for place in "ab":
            model[place].put({"n": 1})
        with pytest.warns(wb.WorkbenchWarning, match="blocked"):
            model.settle()

        assert [model[n].diagnose().reason for n in ("keep", "ask")] == ["no_host", "no_provider"]
        assert model.in_flight().empty
        assert model.events(types="attempt.ended").empty


def test_opening_a_file_that_was_deleted_while_open_starts_a_new_one(saved):
    old = wb.open(saved)
    saved.unlink()
    with wb.open(saved) as model:
        model.add_place("fresh").put({"n": 1})
    old.close()

    with wb.open(saved) as model:
        assert (model["fresh"].count(), "in" in model) == (1, False)
