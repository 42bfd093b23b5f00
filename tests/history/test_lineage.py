"""Lineage in both directions, its picture, and the export for process mining."""

import json
from datetime import datetime
from xml.etree import ElementTree

import networkx as nx
import pytest

import workbench as wb
from workbench.api import ocel
from workbench.history import lineage


@pytest.mark.parametrize("events_per_read", [1, 512])
def test_forward_lineage_is_the_mirror_of_backward(shop, monkeypatch, events_per_read):
    monkeypatch.setattr(lineage, "EVENTS_PER_READ", events_per_read)
    shop["priced"].update('$.sku == "a"', checked=True)
    shop.lane("note", watches="priced", map={"saw": "${input.data.sku}"}, writes="notes").start()
    shop.settle(30)
    with pytest.warns(wb.WorkbenchWarning, match="consumed or edited"):
        shop["price"].redo(again=True)
    shop.settle(30)
    outputs = [shop[lane].history(per="output").output_token for lane in ("split", "price", "note")]
    tokens = {*shop.events(types="token.added").token, *(t for its in outputs for t in its)}
    ancestors = {token: set(shop.lineage(token).token) for token in tokens}
    assert len(tokens) > 12
    for token in tokens:
        expected = {other for other in tokens if token in ancestors[other]}
        assert set(shop.lineage(token, "forward").token) == expected


def test_the_graph_has_tokens_and_the_events_between_them(shop):
    item = shop["price"].history().token[0]
    graph = shop.lineage_graph(item)
    path = [graph.nodes[node] for node in nx.topological_sort(graph)]
    assert [node.get("place") or node["lane"] for node in path] == [
        *("orders", "split", "items", "price", "priced")
    ]
    assert graph.nodes[item]["data"] == {"sku": "a", "n": 1}
    guest = shop.acting_as(wb.Principal("user:guest", reads=["orders", "priced"]))
    assert guest.lineage(shop["split"].history().token[0], "forward").place.tolist() == ["orders"]


def test_the_picture_keeps_text_as_text_and_says_when_it_is_cut(model):
    model.lane("<b>&", reads="in", map="${input.data.all}", fan_out=True, writes="out").start()
    [token] = model["in"].put({"</text><script>\0": "\ufffe", "all": [{"n": n} for n in range(50)]})
    model.settle(30)
    picture = ElementTree.fromstring(model.lineage_graph(token)._repr_svg_())
    assert {node.tag.partition("}")[2] for node in picture} == {"title", "rect", "text", "path"}
    texts = list(picture.itertext())
    assert "<b>& v1" in texts and texts[-1] == "Showing the nearest 7 of 52 nodes."


def test_the_export_has_the_structure_of_ocel_2(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(ocel, "EVENTS_PER_PAGE", 3)
    shop["prices"].update("FROM $", each=3.5)
    shop["priced"].put({"sku": 7})
    counts = shop.export_ocel(tmp_path / "log.jsonocel")
    log = json.loads((tmp_path / "log.jsonocel").read_text())
    assert log.keys() == {"eventTypes", "objectTypes", "events", "objects"}
    objects = {item["id"]: item for item in log["objects"]}
    assert counts == {"events": 10, "objects": len(objects)} and len(objects) == len(log["objects"])
    kinds = {"string": [str], "integer": [int], "float": [int, float], "boolean": [bool]}
    for items, types in (("events", "eventTypes"), ("objects", "objectTypes")):
        declared = {t["name"]: {a["name"]: a["type"] for a in t["attributes"]} for t in log[types]}
        for item in log[items]:
            assert all(link["objectId"] in objects for link in item["relationships"])
            its = declared[item["type"]]
            for attribute in item["attributes"]:
                assert type(attribute["value"]) in kinds[its[attribute["name"]]]
                assert datetime.fromisoformat(attribute.get("time") or item["time"]).tzinfo
    prices = objects[f"token {shop['prices'].query()[0].id}"]
    assert [attribute["value"] for attribute in prices["attributes"]] == [3, 3.5]
    case = {"objectId": f"case {shop['split'].history().token[0]}", "qualifier": "case"}
    trace = [event["type"] for event in log["events"] if case in event["relationships"]]
    assert trace == ["added to orders", "split", "price", "price"]


def test_the_export_holds_only_what_the_caller_may_see(shop, tmp_path):
    guest = shop.acting_as(wb.Principal("user:guest", reads=["orders", "items"]))
    assert guest.export_ocel(tmp_path / "log.json")["events"] == 4
    assert "price" not in (tmp_path / "log.json").read_text()
    with pytest.raises(wb.Invalid, match=r"ends in \.json"):
        shop.export_ocel(tmp_path / "log.csv")
