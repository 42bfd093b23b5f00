import json
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.errors import WorkbenchWarning

LARGE = "é" * 70_000


def data_in(place, arcql=None):
    return [token.data for token in place.query(arcql)]


def nested(depth):
    value = {}
    for _ in range(depth - 1):
        value = {"in": value}
    return value


@pytest.fixture
def inbox(model):
    return model.add_place("inbox")


@pytest.fixture
def tickets(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("id,text\n007,late\n008,lost\n")
    return path


def test_a_token_keeps_its_types_nesting_big_integers_and_order_of_fields(model, inbox):
    data = {"z": [1, {"b": None}], "big": 10**30 + 1, "f": 1.0, "t": True, "s": "1\0😀", "a": {}}
    inbox.put(data)
    model.lane("move", reads="inbox", writes="out").start()
    model.settle()

    assert json.dumps(data_in(model["out"])) == json.dumps([data])


def test_metadata_is_kept_apart_and_never_overwrites_a_field(model, inbox):
    data = {"id": "mine", "version": "v9", "place": "Oslo", "_id": 5, "_meta": {"id": 0}}
    [token_id] = inbox.put(data, name="first")

    [token] = inbox.query()
    assert token.data == data
    assert (token.meta.id, token.meta.name, token.meta.place) == (token_id, "first", "inbox")
    assert (token.meta.version, token.meta.fire) == (1, None)
    assert token.meta.author == model.events(types="token.added")["actor"][0]
    assert pd.Timestamp(token.meta.created) == pd.Timestamp(token.meta.updated)
    row = inbox.tokens(meta=True).iloc[0]
    assert (row["id"], row["_id"], row["__id"]) == ("mine", 5, token_id)


def test_an_output_names_the_fire_that_made_it_and_inherits_the_correlation_id(model, inbox):
    inbox.put({"_correlationId": "order-7"})
    fired = model.lane("step", reads="inbox", map={"n": 1}, writes="out").fire()

    [token] = model["out"].query()
    assert (token.meta.fire, token.meta.author) == (fired.fire, "lane:step")
    assert token.meta.correlation_id == "order-7"


def test_one_outputs_correlation_id_does_not_spread_to_its_siblings(model, inbox):
    inbox.put({"_correlationId": "parent", "parts": [{"_correlationId": "own"}, {}]})
    model.lane("split", reads="inbox", fan_out="parts", writes="out").fire()

    assert [token.meta.correlation_id for token in model["out"].query()] == ["own", "parent"]


def test_nan_and_nat_become_null_and_timestamps_iso_text(inbox):
    frame = pd.DataFrame({"x": [1.5, np.nan], "at": pd.to_datetime(["2030-01-31 09:30", None])})
    inbox.put(frame)
    inbox.put(frame.to_dict("records"))
    inbox.put(frame.iloc[1])

    rows = [{"x": 1.5, "at": "2030-01-31T09:30:00"}, {"x": None, "at": None}]
    assert data_in(inbox) == [*rows, *rows, rows[1]]


def test_numpy_values_become_plain_ones(inbox):
    inbox.put({"i": np.int64(3), "b": np.True_, "v": np.array([1.0, np.nan]), "none": pd.NA})

    assert json.dumps(data_in(inbox)) == '[{"i": 3, "b": true, "v": [1.0, null], "none": null}]'


@pytest.mark.parametrize("bad", [5, {"f": object()}, {"s": "\ud800"}, {"n": 10**5000}], ids=type)
def test_a_batch_with_one_bad_item_adds_nothing_and_names_it(inbox, bad):
    with pytest.raises(wb.Invalid, match="Item 2"):
        inbox.put([{"n": 1}, bad])
    assert inbox.count() == 0


def test_an_update_keeps_the_id_raises_the_version_and_is_an_event(model, inbox):
    [token_id] = inbox.put({"n": 1, "keep": True})
    [before] = inbox.query()

    assert inbox.update(token_id, n=2) == 1

    [after] = inbox.query()
    assert (after.id, after.meta.version, after.data) == (token_id, 2, {"n": 2, "keep": True})
    assert after.meta.created == before.meta.created
    assert list(model.events(types="token.updated")["token"]) == [token_id]


def test_an_update_by_query_can_replace_the_data(inbox):
    inbox.put([{"n": 1}, {"n": 2}, {"n": 3}])

    assert inbox.update("$.n > 1", {"m": 0}, replace=True) == 2
    assert data_in(inbox) == [{"n": 1}, {"m": 0}, {"m": 0}]


def test_lanes_see_an_updated_token_afresh(model, inbox):
    [token_id] = inbox.put({"ready": False})
    model.lane("move", reads=("inbox", "$.ready == true"), writes="out").start()
    model.settle()

    inbox.update(token_id, ready=True)
    model.settle()

    assert data_in(model["out"]) == [{"ready": True}]


def test_updating_or_deleting_a_claimed_token_is_refused(model, inbox):
    began, finish = threading.Event(), threading.Event()

    @model.lane(reads=("inbox", "$.n == 1"), writes="out")
    def slow(token):
        began.set()
        finish.wait(20)
        return token

    _, claimed = inbox.put([{"n": 0}, {"n": 1}])
    assert began.wait(20)
    with pytest.raises(wb.Refused, match="claimed"):
        inbox.update(claimed, n=2)
    with pytest.raises(wb.Refused, match="claimed"):
        inbox.delete("FROM $")
    finish.set()
    model.settle()

    assert (data_in(inbox), data_in(model["out"])) == ([{"n": 0}], [{"n": 1}])


def test_deleting_needs_a_choice_and_an_unknown_id_deletes_nothing(inbox):
    ids = inbox.put([{"n": 1}, {"n": 2}])

    with pytest.raises(wb.Invalid, match="Say which"):
        inbox.delete("")
    with pytest.raises(wb.NotFound, match="999"):
        inbox.delete([ids[0], 999])
    assert inbox.count() == 2


def test_ids_from_a_dataframe_choose_tokens(inbox):
    inbox.put([{"n": 1}, {"n": 2}, {"n": 3}])
    ids = inbox.tokens(meta=True)["_id"]

    assert inbox.update(ids[0], n=0) == 1
    assert inbox.delete(ids[1:]) == 2
    assert data_in(inbox) == [{"n": 0}]


def test_put_always_adds(inbox):
    ids = inbox.put({"n": 1}) + inbox.put([{"n": 1}, {"n": 1}])

    assert len(set(ids)) == inbox.count() == 3


def test_put_with_a_key_skips_and_reports_keys_that_the_place_has_ever_accepted(inbox):
    inbox.put({"id": 1})
    inbox.delete("FROM $")

    with pytest.warns(WorkbenchWarning, match="Skipped 2 of 4"):
        inbox.put([{"id": 1}, {"id": "1"}, {"id": 2}, {"id": 2}], key="id")

    assert data_in(inbox) == [{"id": "1"}, {"id": 2}]


def test_an_item_without_the_key_is_refused(inbox):
    with pytest.raises(wb.Invalid, match=r"Item 2 has no key 'url'.*'uri'"):
        inbox.put([{"url": "a"}, {"uri": "b"}], key="url")
    assert inbox.count() == 0


def test_an_unknown_option_of_load_or_export_names_the_nearest(inbox, tickets):
    for option, nearest in {"sep": "delimiter", "sheet_name": "sheet"}.items():
        with pytest.raises(wb.Invalid, match=f"no option '{option}'. Did you mean '{nearest}'"):
            inbox.load(tickets, **{option: ";"})
    with pytest.raises(wb.Invalid, match="no option 'index'"):
        inbox.export(tickets.with_name("out.csv"), index=False)


def test_load_skips_and_reports_content_that_it_has_loaded_unless_again(model, inbox, tickets):
    assert inbox.load(tickets).added == 2
    renamed = tickets.rename(tickets.with_name("copy.csv"))

    with pytest.warns(WorkbenchWarning, match="already loaded"):
        assert inbox.load(renamed).skipped == 2
    assert inbox.count() == 2
    assert inbox.load(renamed, again=True).added == 2
    assert model.add_place("other").load(renamed).added == 2


def test_load_with_a_key_adds_only_the_new_rows_of_a_changed_file(inbox, tickets):
    inbox.load(tickets)
    tickets.write_text(tickets.read_text() + "009,new\n")

    with pytest.warns(WorkbenchWarning, match="Skipped 2"):
        inbox.load(tickets, key="id")

    assert [data["id"] for data in data_in(inbox)] == ["007", "008", "009"]


def test_a_failed_load_adds_nothing_and_does_not_count_as_loaded(inbox, tickets):
    with pytest.raises(wb.Invalid, match="no key"):
        inbox.load(tickets, key="number")

    assert inbox.load(tickets).added == inbox.count() == 2


def test_another_sheet_of_a_loaded_workbook_is_not_a_repeat(inbox, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "year.xlsx") as book:
        for month in ("may", "june"):
            pd.DataFrame({"month": [month], "n": [1]}).to_excel(book, sheet_name=month, index=False)

    inbox.load(path, sheet="may")
    inbox.load(path, sheet="june")

    assert [data["month"] for data in data_in(inbox)] == ["may", "june"]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "json", "jsonl"])
def test_what_export_writes_load_reads_back(model, inbox, tmp_path, extension):
    rows = [{"id": "007", "n": 1, "text": "a, b"}, {"id": "008", "n": 2, "text": "=1+1"}]
    inbox.put([*rows, {"id": "009", "n": 3, "text": "left out"}])
    path = tmp_path / f"out.{extension}"

    assert inbox.export(path, "$.n < 3") == 2
    model.add_place("copy").load(path)

    assert data_in(model["copy"]) == rows
    assert inbox.count() == 3


def test_queries_see_a_large_field_and_it_reads_back_whole(model, inbox):
    inbox.put([{"n": 1, "text": LARGE + "needle", "tag": "x"}, {"n": 2, "text": LARGE}])
    assert inbox.count('$.tag == "x"') == 1

    model.lane("move", reads=("inbox", '$.text CONTAINS "needle"'), writes="out").start()
    model.settle()

    assert data_in(model["out"]) == [{"n": 1, "text": LARGE + "needle", "tag": "x"}]


def test_a_large_field_is_stored_once(tmp_path):
    with wb.open(path := tmp_path / "model.db") as model:
        model.lane("move", reads="inbox", writes="out").start()
        model["inbox"].put([{"n": n, "text": LARGE} for n in range(40)])
        model.settle()
    with closing(sqlite3.connect(path)) as database:
        [(pages,)] = database.execute("PRAGMA page_count")
        [(page_size,)] = database.execute("PRAGMA page_size")

    assert pages * page_size < 10 * len(LARGE.encode())


def test_a_cut_off_says_that_it_was_cut_and_from_what_size(model, inbox):
    inbox.put([{"n": n} for n in range(25)])
    assert "25 tokens; the oldest 10 are shown" in inbox._repr_html_()

    @model.lane(reads=("inbox", "$.n == 0"))
    def fail(token):
        raise ValueError("x" * 9988)

    with pytest.warns(WorkbenchWarning):
        model.settle()
    assert "cut from 10,000 characters" in fail.parked()["error"][0]


def test_a_token_over_64_mib_is_refused(inbox):
    with pytest.raises(wb.Invalid, match="at most 64 MiB"):
        inbox.put({"text": "x" * 2**26})


def test_a_token_may_nest_100_deep_and_no_more(inbox):
    inbox.put(nested(100))
    for depth in (101, 50_000):
        with pytest.raises(wb.Invalid, match="at most 100 deep"):
            inbox.put(nested(depth))
    assert data_in(inbox) == [nested(100)]


def test_an_expression_over_64_kib_is_refused(model, inbox):
    query = f'$.a == "{"x" * 2**16}"'
    with pytest.raises(wb.Invalid, match="64 KiB"):
        inbox.count(query)
    with pytest.raises(wb.Invalid, match="64 KiB"):
        model.lane("move", reads=("inbox", query))


@pytest.mark.parametrize("value", [float("inf"), [{"a": -np.inf}], np.array([1, np.inf], "f4")])
def test_infinity_is_refused_and_not_stored_as_null(model, value):
    place = model.add_place("in")
    ids = place.put({"ratio": float("nan")})

    with pytest.raises(wb.Invalid, match="infinity"):
        place.put({"ratio": value})
    assert [token.id for token in place.query()] == ids
