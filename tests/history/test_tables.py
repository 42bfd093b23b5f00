"""Fires, waits, throughput and spend as frames, and their plots."""

import io
import time

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot

import workbench as wb
from workbench.api import fire_table

matplotlib.use("Agg")


def test_history_has_a_flat_row_for_each_fire_of_a_join(shop):
    history = shop["price"].history()
    assert history.route.tolist() == ["priced", "priced", "unpriced"]
    assert history.status.tolist() == ["succeeded", "succeeded", "failed"]
    assert history["input.list.each"].tolist() == [3, 3, 3]
    assert (
        history["output.due.usd"].tolist() == [3, 6, pd.NA] and history.cause[2] == "missing_path"
    )
    types = history.dtypes.astype(str)
    assert types[["input.item.n", "input.item.sku", "started", "cost_usd"]].tolist() == [
        *("Int64", "str", "datetime64[us, UTC]", "float64")
    ]


def test_history_covers_every_version_in_pages_and_filters(shop, monkeypatch):
    monkeypatch.setattr(fire_table, "FIRES_PER_PAGE", 2)
    between = time.time()
    lane = shop.lane(
        "price", reads="items", batch=2, map={"a.b": 1, "a": {"b": 2}}, writes="priced"
    )
    shop["items"].put([{"n": 1}, {"n": 2}])
    shop.settle(30)
    assert lane.history().version.tolist() == [1, 1, 1, 2]
    assert len(lane.history(until=between)) == len(lane.history(version=1)) == 3
    [row] = lane.history(since=between).to_dict("records")
    assert (row["input"], row["output.'a.b'"], row["output.a.b"]) == ([{"n": 1}, {"n": 2}], 1, 2)
    shop.prune(between)
    assert lane.history().version.tolist() == [2]


def test_a_fan_out_is_one_row_or_a_row_for_each_output_at_the_same_total_cost(model):
    model.use_llm(
        wb.MockLLM(lambda request: {"parts": [{"p": 1}, {"p": 2}]}, pretend_usd_per_call=1)
    )
    lane = model.lane("cut", reads="in", llm="JSON ${input.data.n}", fan_out="parts", writes="out")
    model["in"].put({"n": 1})
    lane.fire()
    assert [part["p"] for part in lane.history().all_outputs[0]] == [1, 2]
    each = lane.history(per="output")
    assert each["output.p"].tolist() == [1, 2] and each.cost_usd.tolist() == [0.5, 0.5]
    assert each.output_token.tolist() == [token.id for token in model["out"].query()]


def test_a_result_that_no_rule_took_is_in_the_history(model):
    lane = model.lane("f", reads="in", routes={"n > 5": "out"}, function=lambda token: {"n": 1})
    model["in"].put({})
    with pytest.warns(wb.WorkbenchWarning):
        model.settle(30)
    assert lane.history()[["status", "result"]].values.tolist() == [["parked", {"n": 1}]]


def test_filters_take_handles_and_refuse_a_misspelt_type(shop):
    assert shop.events(lane=shop["split"], place=shop["items"]).equals(
        shop.events("split", "items")
    )
    assert len(shop.fires(shop["split"])) == 2
    with pytest.raises(wb.Invalid, match=r"Did you mean 'token\.added'"):
        shop.events(types="token.add")


def test_a_join_is_not_blamed_for_the_wait_for_a_partner(stored):
    stored.lane("pair", reads={"a": "left", "b": "right"}, writes="out").start()
    stored["left"].put({})
    stored["right"].put({})
    stored.settle(30)
    first, second = stored.events(types="token.added")["at"]
    waits = stored.waiting_times().set_index("place")
    assert waits.arrived.tolist() == [first, second]
    gap = waits.waited["left"] - waits.queued["left"]
    assert gap == pytest.approx((second - first).total_seconds(), abs=1e-5)


def test_the_lane_where_work_piles_up_is_the_bottleneck(shop):
    shop.lane("ship", reads="priced", where='$.sku == "a"', writes="shipped")
    shop["priced"].put([{"sku": "a"}] * 500)
    while (top := shop.bottlenecks().iloc[0]).share <= 0.9:
        pass  # its backlog ages
    assert (top.lane, top.waiting, top.fires) == ("ship", 501, 0)
    assert set(shop.bottlenecks(until=time.time()).lane) == {"split", "price"}


def test_throughput_counts_each_fire_in_its_period(shop):
    shop["orders"].put({"items": [{"sku": "c", "n": 1}]})
    shop.settle(30)
    ended = shop.events(types=["fire.succeeded", "fire.failed"])
    expected = pd.crosstab(ended["at"].dt.floor("10ms"), ended.lane)
    found = shop.throughput(every=0.01)
    assert found[found.sum(axis=1) > 0].to_dict() == expected.to_dict()
    assert shop.throughput(measure="failures").sum().to_dict() == {"split": 0, "price": 1}
    guest = shop.acting_as(wb.Principal("user:guest", reads=["orders", "items"]))
    assert list(guest.throughput()) == list(guest.bottlenecks().lane) == ["split"]
    assert set(guest.waiting_times().lane) == {"split"}
    with pytest.raises(wb.Invalid, match="is not a span"):
        shop.throughput("hourly")


def test_spend_counts_a_previewed_answer_once(stored):
    stored.use_llm(wb.MockLLM(lambda request: {"ok": True}, pretend_usd_per_call=0.25))
    lane = stored.lane("ask", reads="in", llm="JSON ${input.data.n}", writes="out")
    stored["in"].put([{"n": n} for n in range(4)])
    lane.preview(2)
    lane.start()
    stored.settle(30)
    assert stored.spend().sum().to_dict() == {"ask": 1.0}
    assert stored.at("0s").usage().cost_usd.tolist() == stored.usage().cost_usd.tolist() == [1.0]
    assert stored.spend("9000d", measure="cost_per_fire").ask.tolist() == [0.25]


@pytest.mark.parametrize("name", ["waiting_times", "bottlenecks", "throughput", "spend"])
def test_each_frame_draws_itself_with_names_as_they_are(model, name):
    odd = r"_$\broken{$"
    model.use_llm(wb.MockLLM(lambda request: "fine"))
    model.lane(odd, reads="in", llm="${input.data.n}", writes="out").start()
    assert getattr(model, name)().plot().texts[0].get_text() == "Nothing to show yet"
    model["in"].put({"n": 1})
    model.settle(30)
    ax = getattr(model, name)().plot()
    ax.figure.savefig(io.BytesIO(), format="svg")
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    assert odd in [text.get_text() for text in (*ax.get_yticklabels(), *legend)]
    pyplot.close("all")
