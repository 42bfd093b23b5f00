import threading

import pytest

import workbench as wb
from tests.storage.contents import check_that_it_goes_on, fed, furnish, marking, settle


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backups" / "copy.db"


def test_a_backup_has_everything_and_opens_paused(model, path):
    furnish(model)
    assert model.backup(path) == path
    assert [file.name for file in path.parent.iterdir()] == ["copy.db"]
    assert path.stat().st_mode & 0o077 == 0
    with wb.open(path) as copy:
        assert (copy.paused, model.paused) == (True, False)
        assert marking(copy) == marking(model)
        assert copy.events()[:-1].equals(model.events())
        copy.resume()
        check_that_it_goes_on(copy)


def test_a_backup_of_a_busy_model_is_of_one_moment(model, path):
    model.lane("one", reads="a", writes="b").start()
    model.lane("two", reads="b", function=lambda token: token, writes="c")
    model["a"].put([{"n": -n} for n in range(1, 3001)])
    with fed(model["a"], lambda n: {"n": n}) as acknowledged:
        before = len(acknowledged)
        model.backup(path)
    with wb.open(path) as copy:
        copy.verify()
        numbers = sorted(token.data["n"] for place in "abc" for token in copy[place].query())
    assert numbers == list(range(-3000, numbers[-1] + 1))
    assert numbers[-1] >= before - 1


def test_a_fire_that_was_in_flight_runs_again_in_the_copy(model, path):
    began, may_end = threading.Event(), threading.Event()

    def slow(token):
        began.set()
        may_end.wait(30)
        return token

    model.lane("slow", reads="in", function=slow, writes="out")
    model["in"].put({"n": 1})
    assert began.wait(30)
    model.backup(path)
    may_end.set()
    with wb.open(path) as copy:
        copy.lane("slow", reads="in", function=slow, writes="out")
        copy.resume()
        settle(copy)
        assert (copy["in"].count(), copy["out"].count()) == (0, 1)


def test_a_file_is_replaced_only_on_request_and_never_while_open(model, path):
    path.parent.mkdir()
    path.write_text("precious")
    with pytest.raises(wb.Refused, match="exists"):
        model.backup(path)
    assert path.read_text() == "precious"
    model.backup(path, overwrite=True)
    with wb.open(path), pytest.raises(wb.Refused, match="is open"):
        model.backup(path, overwrite=True)


def test_an_interrupted_backup_leaves_the_old_one(model, path):
    def interrupt(rows):
        raise KeyboardInterrupt

    furnish(model)
    old = model.backup(path).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        arguments = {"path": str(path), "overwrite": True}
        model.connection.call("history.backup", arguments, progress=interrupt)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [old]


def test_only_the_local_owner_may_name_a_path(model, path):
    admin = model.acting_as(wb.Principal("remote", frozenset({"read", "admin"})))
    with pytest.raises(wb.Refused, match="may not name a file"):
        admin.backup(path)
    assert not path.parent.exists()


def test_a_backup_holds_even_the_lanes_that_a_pause_would_not(model, tmp_path):
    model.lane("alarm", reads="in", writes="out", pause_exempt=True).start()

    with wb.open(model.backup(tmp_path / "copy.db")) as copy:
        copy["in"].put({})
        assert copy["out"].count() == 0
        copy.resume()
        copy.settle(30)
        assert copy["out"].count() == 1
