import json
from pathlib import Path

import pytest

import workbench as wb
from tests.llm.servers import Raw


def step(id, reads, writes, **more):
    return {"id": id, "kind": "map", "reads": reads, "writes": writes, **more}


@pytest.fixture
def run(workbench, save):
    def run(transitions, rows, *exports, **net):
        save("a.net.json", {"net": "a", "transitions": transitions, **net})
        save("in.json", rows)
        flags = "".join(f" --export {place}={place}.json" for place in exports)
        ended = workbench(f"run a.net.json --model kept --load in=in.json{flags}")
        files = (Path(f"{place}.json") for place in exports)
        return ended, *(json.loads(file.read_text()) if file.exists() else None for file in files)

    return run


def test_a_rule_without_a_condition_always_emits(run):
    rules = [{"to": "big", "when": "n > 1"}, {"to": "all"}]
    writes = {"big": "big", "all": "all"}
    lane = step("sort", {"it": "in"}, writes, template={"n": "${it.data.n}"}, emit=rules)
    ended, big, everything = run([lane], [{"n": 1}, {"n": 2}], "big", "all")
    assert (ended.status, big, everything) == (0, [{"n": 2}], [{"n": 1}, {"n": 2}])


def test_a_map_writes_everywhere_by_default_and_a_missing_path_is_empty(run):
    writes = {"a": "a", "b": {"place": "b", "retain": 1}}
    lane = step("copy", {"it": "in"}, writes, template={"text": "${it.data.n}:${it.data.no}"})
    ended, a, b = run([lane], [{"n": 1}, {"n": 2}], "a", "b", places={"a": "All", "spare": "Idle"})
    assert (ended.status, a, b) == (0, [{"text": "1:"}, {"text": "2:"}], [{"text": "2:"}])
    with wb.open("kept") as model:
        places = model.connection.call("model.overview", {"net": "a"})["places"]
    assert {p["id"]: p["label"] for p in places} == {
        "in": None,
        "a": "All",
        "b": None,
        "spare": "Idle",
    }


def test_an_http_lane_sends_replies_to_raw_and_failures_to_err(run, serve):
    replies = {1: Raw(200, {"found": 1}), 2: Raw(404, {})}
    server = serve("ollama", answer=lambda call: replies[call.body["n"]])
    body = {"model": "any", "n": "${it.data.n}"}
    request = {"url": "${master}/api/chat", "method": "POST", "body": body}
    lane = step("get", {"it": "in"}, {"raw": "raw", "err": "err"}, kind="http", http=request)
    ended, raw, err = run([lane], [{"n": 1}, {"n": 2}], "raw", "err", master=server.url)
    assert (ended.status, raw) == (0, [{"found": 1}])
    assert [failure["inputs"] for failure in err] == [{"it": {"n": 2}}]


def test_a_parked_token_does_not_make_a_join_pair_strangers(run):
    lanes = [
        step("fork", {"it": "in"}, {"a": "a", "b": "b"}, template="${it.data}"),
        step("half", {"it": "a"}, {"c": "c"}, template={"half": "${it.data.n / 2}"}),
        step(
            "join", {"b": "b", "c": "c"}, {"o": "out"}, template=["${b.data.n}", "${c.data.half}"]
        ),
    ]
    ended, out = run(lanes, [{"n": 2}, {"n": "four"}, {"n": 6}], "out")
    assert (ended.status, out) == (1, [{"value": [2, 1]}])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs 'template'"),
        ({"templte": {}}, "Did you mean 'template'"),
        ({"kind": "http", "http": {"url": "${master}/x"}}, "Give its URL as 'master'"),
        ({"kind": "http", "http": {"url": "http://127.0.0.1/x"}}, "Name one 'raw'"),
    ],
)
def test_a_mistake_in_a_transition_is_named(run, fields, message):
    (ended,) = run([step("t", {"it": "in"}, {"out": "out"}, **fields)], [{}])
    assert ended.status == 1
    assert message in ended.err
