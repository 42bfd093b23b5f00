import threading
import tracemalloc
import uuid

import psycopg
import pytest

import workbench as wb
from tests.storage.contents import check_that_it_goes_on, fed, furnish, marking, settle
from workbench.assembly import store_at
from workbench.cli import main
from workbench.store.copying import exists


@pytest.fixture
def other(address, postgres, tmp_path):
    """Where the model moves to: the store that it is not on."""
    if "name" in address:
        return {"target": str(tmp_path / "moved.db")}
    return {"target": postgres.url, "name": uuid.uuid4().hex}


def migrate(source, target, *flags):
    name = source.get("name") or target["name"]
    return main(["migrate", source["target"], target["target"], "--name", name, *flags])


def test_a_model_moves_with_its_history_and_credentials(model, address, other):
    furnish(model)
    model["double"].set_credentials(KEY="s3cret-value")
    events = model.events()
    assert migrate(address, other) == 0
    with wb.open(**other) as moved:
        assert marking(moved) == marking(model)
        assert moved.events()[: len(events)].equals(events)
        assert moved.usage().equals(model.usage())
        assert moved.connection.runner.resources.secrets("double") == {"KEY": "s3cret-value"}
        check_that_it_goes_on(moved)


def test_a_paused_and_pruned_model_goes_there_and_back(postgres, tmp_path):
    first, last = ({"target": str(tmp_path / name)} for name in ("first.db", "last.db"))
    server = {"target": postgres.url, "name": uuid.uuid4().hex}
    with wb.open(**first) as model:
        furnish(model)
        model.prune("0s")
        model.pause()
    assert (migrate(first, server), migrate(server, last)) == (0, 0)
    with wb.open(**last) as model:
        assert model.paused
        model.resume()
        check_that_it_goes_on(model)
    with psycopg.connect(postgres.url) as connection:
        exposed = connection.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'")
        assert exposed.fetchall() == []


def test_the_source_refuses_changes_until_it_is_resumed(model, address, other, tmp_path):
    furnish(model)
    assert migrate(address, other) == 0
    with pytest.raises(wb.Refused, match="has moved to"):
        model["in"].put({"n": 20})
    assert migrate(address, other | {"target": str(tmp_path / "twin.db")}) == 1
    model.resume()
    check_that_it_goes_on(model)


@pytest.mark.parametrize("exempt", [False, True])
def test_a_running_source_loses_nothing_and_repeats_nothing(model, address, other, exempt):
    done = []

    def work(token):
        done.append(token["n"])
        return token

    lane = {"reads": "in", "function": work, "writes": "out", "pause_exempt": exempt}
    model.lane("work", **lane)
    model["in"].put([{"n": -n} for n in range(1, 1001)])
    with fed(model["in"], lambda n: {"n": n}) as acknowledged:
        assert migrate(address, other) == 0
    with wb.open(**other) as moved:
        moved.lane("work", **lane)
        settle(moved)
        assert sorted(done) == list(range(-1000, len(acknowledged)))
        assert moved["out"].count() == len(done)
        moved.verify()


def test_a_target_in_use_is_refused_and_both_are_left_alone(model, address, other, capsys):
    furnish(model)
    events = model.events()
    with wb.open(**other) as target:
        target.add_place("mine").put({"n": 1})
        assert migrate(address, other) == 1
        assert list(marking(target)) == ["mine"]
    assert "already" in capsys.readouterr().err
    assert model.events().equals(events)


def test_a_move_that_fails_leaves_no_target_and_the_source_running(model, address, other, capsys):
    began, may_end = threading.Event(), threading.Event()

    def slow(token):
        began.set()
        may_end.wait(30)
        return token

    model.lane("slow", reads="a", function=slow, writes="b")
    model["a"].put([{"n": 1}, {"n": 2}])
    assert began.wait(30)
    assert migrate(address, other, "--wait", "0.1") == 1
    may_end.set()
    assert "'slow' still has a fire in flight" in capsys.readouterr().err
    assert not exists(store_at(**other))
    settle(model)
    assert model["b"].count() == 2


def test_a_move_holds_only_a_part_of_the_model_in_memory(model, address, other):
    model.add_place("large").put([{"text": f"{n}" + "x" * 200_000} for n in range(100)])
    tracemalloc.start()
    try:
        assert migrate(address, other) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8_000_000
