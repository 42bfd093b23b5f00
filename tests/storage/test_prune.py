import random
import sqlite3
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import psycopg
import pytest

import workbench as wb
from tests.storage.contents import (
    LARGE,
    check_that_it_goes_on,
    fed,
    furnish,
    marking,
    settle,
    stored,
)


def size(address):
    if "name" not in address:
        path = Path(address["target"])
        return sum(file.stat().st_size for file in (path, path.with_suffix(".db-wal")))
    with psycopg.connect(address["target"]) as connection:
        query = (
            "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            " WHERE schemaname = %s"
        )
        return connection.execute(query, [f"wb_{address['name']}"]).fetchone()[0]


def test_pruning_keeps_everything_but_history(model):
    furnish(model)
    tokens, usage, parked = marking(model), model.usage(), model["double"].parked()
    watched, versions = model["watch"].results(), model["double"].versions()
    assert model.prune("0s")["events"] > 50
    assert "token.added" not in set(model.events()["type"])
    assert marking(model) == tokens
    assert model.usage().equals(usage)
    assert model["double"].parked().equals(parked)
    assert model["double"].versions().equals(versions)
    assert model["watch"].results().equals(watched)
    check_that_it_goes_on(model)


def test_later_history_still_serves_results_redo_lineage_and_the_feed(model):
    lane = model.lane("add", reads="in", map={"m": "${input.data.n + 1}"}, writes="out").start()
    cursor = model.connection.follow()["cursor"]
    model["in"].put({"n": 0})
    settle(model)
    lane.stop()
    model["in"].put({"n": 10})
    moment = time.time()
    lane.start()
    settle(model)
    model.prune(moment)

    assert lane.results()["m"].tolist() == [11]
    assert len(model.fires()) == 1
    old, new = model["out"].query()
    assert model.lineage(old)["event"].tolist() == ["pruned"]
    assert model.lineage(new)["event"].tolist() == ["pruned", "fire.succeeded"]
    feed = model.connection.follow(cursor)["events"]
    assert [event["type"] for event in feed] == ["model.baseline", "lane.started", "fire.succeeded"]
    model.lane("add", reads="in", map={"m": "${input.data.n + 2}"}, writes="out")
    assert lane.redo("$.m > 0").queued == 1
    settle(model)
    assert [token.data["m"] for token in model["out"].query()] == [1, 12]


def test_a_kept_answer_is_routed_after_a_prune_without_asking_again(model):
    asked = []
    model.use_llm(wb.MockLLM(lambda request: asked.append(1) or {"kind": "odd", "why": LARGE}))
    options = {"reads": "in", "llm": "Give JSON for ${input.data.n}"}
    lane = model.lane("ask", routes={'kind == "even"': "even"}, **options).start()
    model["in"].put({"n": 1})
    settle(model)
    model.prune("0s")
    assert lane.parked()["result"][0]["why"] == LARGE
    model.lane("ask", routes={'kind == "even"': "even", "otherwise": "rest"}, **options)
    settle(model)
    assert (model["rest"].count(), len(asked)) == (1, 1)


def test_a_fire_in_flight_keeps_the_context_that_it_read(model):
    began, may_end = threading.Event(), threading.Event()

    def answer(request):
        began.set()
        may_end.wait(30)
        return {"said": request.prompt}

    model.use_llm(wb.MockLLM(answer))
    reading = {"reads": {"input": "in"}, "watches": {"rules": "rules"}}
    model.lane("ask", llm="${rules.data.v}", writes="out", **reading).start()
    [rules] = model["rules"].put({"v": "old rules"})
    model["in"].put({"n": 1})
    assert began.wait(30)
    model["rules"].delete(rules)
    model.add_place("later")
    moment = time.time()
    model.prune(moment)
    may_end.set()
    settle(model)
    model.prune(moment)
    assert {"v": "old rules"} in model.lineage(model["out"].query()[0])["data"].tolist()


def test_pruning_gives_the_space_back(model, address):
    noise = random.Random(0)
    model.lane("drop", reads="in").start()
    model["in"].put([{"text": noise.randbytes(500).hex()} for _ in range(3000)])
    model["in"].put([{"text": noise.randbytes(50_000).hex()} for _ in range(40)])
    model.add_place("shelf").put([{"text": LARGE}, {f"field {n}": n for n in range(9000)}])
    settle(model)
    before, tokens = size(address), marking(model)
    assert model.prune("0s")["blobs"] == 40
    assert size(address) < before / 5
    assert marking(model) == tokens


def test_only_old_idempotency_keys_are_forgotten(model):
    def put(key):
        return model.connection.call("place.put", {"place": "p", "items": [{}]}, key=key)

    model.add_place("p")
    old, moment, new = put("old"), time.time(), put("new")
    assert model.prune(moment)["requests"] == 1
    assert (put("old") == old, put("new") == new) == (False, True)


def test_pruning_again_and_again_beside_running_lanes_loses_nothing(model):
    model.lane("one", reads="a", writes="b").start()
    model.lane("two", reads="b", function=lambda t: t | {"text": len(t["text"])}, writes="c")
    # A few large texts keep coming back, each time just as its blob has become unused.
    with fed(model["a"], lambda n: {"n": n, "text": LARGE + str(n % 7)}) as acknowledged:
        for _ in range(8):
            model.prune("0s")
            model.verify()
    settle(model)
    expected = [{"n": n, "text": len(LARGE) + 1} for n in acknowledged]
    assert [token.data for token in model["c"].query()] == expected


def test_a_blob_that_comes_back_into_use_during_a_prune_is_spared(model):
    def texts():
        return [{"text": LARGE + str(n)} for n in range(40)]

    def put_back(removed):
        if 0 < stored(model, "blobs") < 40 and not place.count():
            place.put(texts())

    place = model.add_place("p")
    place.delete(place.put(texts()))
    model.connection.call("history.prune", {"before": time.time()}, progress=put_back)
    assert [token.data for token in place.query()] == texts()


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_prune_that_is_cut_short_leaves_a_valid_model_and_the_next_finishes(model, steps):
    def interrupt(removed, step=count(1)):  # noqa: B008
        if next(step) == steps:
            raise KeyboardInterrupt

    furnish(model)
    model["shelf"].delete(model["shelf"].put([{"n": n} for n in range(1100)]))
    moment = time.time()
    with pytest.raises(KeyboardInterrupt):
        model.connection.call("history.prune", {"before": moment}, progress=interrupt)
    check_that_it_goes_on(model)
    model.prune(moment)
    assert stored(model, "events") < 50
    assert stored(model, "versions") < 70


def test_verify_still_notices_a_missing_event_after_a_prune(tmp_path):
    with wb.open(tmp_path / "a.db") as model:
        furnish(model)
        model.prune("0s")
        model["shelf"].put([{}, {}])
        with closing(sqlite3.connect(tmp_path / "a.db")) as file, file:
            file.execute("DELETE FROM events WHERE id = (SELECT max(id) - 1 FROM events)")
        with pytest.raises(wb.StorageError, match="is gone"):
            model.verify()
        with pytest.raises(wb.StorageError, match="nothing was pruned"):
            model.prune("0s")


@pytest.mark.parametrize("before", [None, "last week", float("nan")])
def test_a_time_that_is_not_one_prunes_nothing(before):
    with wb.open() as model, pytest.raises(wb.Invalid):
        model.prune(before)


def test_a_context_token_read_a_thousand_times_is_stored_once(model):
    reading = {"reads": {"input": "in"}, "watches": {"rules": "rules"}}
    model.lane("apply", map={"n": "${len(rules.data.text)}"}, writes="out", **reading).start()
    model["rules"].put({"text": "x" * 50_000})
    model["in"].put([{}] * 1000)
    settle(model)
    assert model["out"].count() == 1000
    assert stored(model, "versions", "data") + stored(model, "events", "detail") < 100_000


def test_a_large_field_passed_down_a_chain_is_stored_once(model):
    model.lane("one", reads="a", writes="b").start()
    model.lane("two", reads="b", map={"body": "${input.data.text}"}, writes="c").start()
    model.lane("three", reads="c", function=lambda token: token | {"n": 1}, writes="d")
    model["a"].put({"text": LARGE})
    settle(model)
    assert model["d"].query()[0].data == {"body": LARGE, "n": 1}
    assert stored(model, "blobs", "content") + stored(model, "versions", "data") < len(LARGE) + 1000
