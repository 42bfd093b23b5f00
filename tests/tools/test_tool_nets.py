import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")


def until(model, holds):
    cursor = model.connection.follow()["cursor"]
    while not holds():
        cursor = model.connection.follow(cursor, timeout=0.2)["cursor"]


def answer(model, request):
    model["asked"].delete(request.id)
    reply = {"_correlationId": request.data["_correlationId"], "square": request.data["n"] ** 2}
    model["answered"].put(reply)


def caller(model, **options):
    model.add_tool("square", net=("asked", "answered"))
    return model.lane("caller", reads="in", tool="square", writes="out", **options).start()


def test_answers_in_any_order_reach_their_own_callers(address):
    with wb.open(**address) as model:
        lane = caller(model, concurrency=30)
        model["in"].put([{"n": n} for n in range(30)])
        model.settle(20)
        assert not model.connection.runner.performer.held
        assert "waiting for an answer in 'answered'" in lane.diagnose().message

        model["answered"].put({"_correlationId": "of nobody", "square": -1})
        requests = model["asked"].query()
        random.Random(4).shuffle(requests)
        for request in requests:
            answer(model, request)
        model.settle(20)
        results = sorted((token.data for token in model["out"].query()), key=lambda d: d["n"])
        assert results == [{"n": n, "square": n * n} for n in range(30)]
        assert [token.data["square"] for token in model["answered"].query()] == [-1]
        model.verify()


def test_lanes_pass_the_id_along_and_nets_nest(model):
    model.lane(
        "multiply",
        reads="asked",
        map={"square": "${input.data.n * input.data.n}"},
        writes="answered",
    )
    model.add_tool("square", net=("asked", "answered"))
    model.add_tool("outer", net=("outer-in", "outer-out"))
    model.lane("inner", reads="outer-in", tool="square", writes="outer-out")
    model.lane("caller", reads="in", tool="outer", writes="out")
    model.start()
    model["in"].put([{"n": n, "_correlationId": f"order-{n}"} for n in range(100)])
    model.settle(30)
    tokens = sorted(model["out"].query(), key=lambda token: token.data["n"])
    assert [token.data for token in tokens] == [
        {"n": n, "_correlationId": f"order-{n}", "square": n * n} for n in range(100)
    ]
    assert model["answered"].count() == model["outer-out"].count() == 0


def test_a_lane_floods_no_net(model):
    caller(model)
    model["in"].put([{"n": n} for n in range(50)])
    model.settle(20)
    assert model["asked"].count() == 8


def test_a_waiting_call_survives_a_restart_and_asks_once(address):
    with wb.open(**address) as model:
        caller(model)
        model["in"].put({"n": 3})
        model.settle(20)
    with wb.open(**address, run=False) as model:
        [request] = model["asked"].query()
        answer(model, request)
    with wb.open(**address) as model:
        model.settle(20)
        assert [token.data for token in model["out"].query()] == [{"n": 3, "square": 9}]
        assert model["asked"].count() == 0
        model.verify()


def test_a_call_times_out_and_its_late_answer_goes_to_nobody(model):
    lane = caller(model, timeout_ms=300)
    model["in"].put({"n": 3})
    until(model, lambda: len(lane.parked()))
    assert lane.parked()[["cause", "outcome"]].values.tolist() == [["timeout", "unknown"]]

    [late] = model["asked"].query()
    caller(model)
    lane.retry()
    model.settle(20)
    answer(model, late)
    model.settle(20)
    assert model["out"].count() == 0

    [again] = model["asked"].query()
    answer(model, again)
    model.settle(20)
    assert model["out"].count() == 1


def test_an_error_token_in_the_outbox_fails_the_call(model):
    tool = model.add_tool("t", net=("asked", "answered"))
    model.lane(
        "work", reads="asked", map={"a": "${input.data.a}"}, writes="answered", errors="answered"
    ).start()
    assert tool.call({"a": 1}) == {"a": 1}
    with pytest.raises(wb.WorkbenchError, match="Lane 'work' of the tool net failed") as failed:
        tool.call({})
    assert failed.value.facts["cause"] == "tool_error"


def test_direct_calls_at_once_get_their_own_answers(model):
    tool = model.add_tool("t", net=("asked", "answered"))
    model.lane("work", reads="asked", map={"echo": "${input.data.n}"}, writes="answered").start()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: tool.call({"n": n}), range(40)))
    assert answers == [{"echo": n} for n in range(40)]


def test_a_direct_call_needs_the_nets_places_and_a_runner(tmp_path):
    with wb.open(tmp_path / "idle.db", run=False) as model:
        tool = model.add_tool("t", net=("asked", "answered"))
        limited = wb.Principal("limited", ["read", "control"], reads=["tool:t:calls"])
        with pytest.raises(wb.Refused, match="'asked'"):
            model.acting_as(limited).tool("t").call({})
        with pytest.raises(wb.Refused, match="no process runs this model"):
            tool.call({})


@pytest.mark.parametrize("lists", [{"readers": ["payroll"]}, {"writers": ["payroll"]}])
@pytest.mark.parametrize("place", ["asked", "answered"])
def test_a_tool_is_no_way_into_a_closed_place(model, place, lists):
    caller(model).stop()
    model["in"].put({"n": 3})
    model[place].restrict(**lists)
    other = model.acting_as(wb.Principal("other", ["read", "write", "design", "control"]))
    for attempt in (
        lambda: other.lane("own", reads="mine", tool="square", writes="loot"),
        lambda: other.lane("caller", reads="in", writes="out"),
        lambda: other["caller"].start(),
        lambda: other["caller"].fire(),
        lambda: other.tool("square").call({"n": 3}, timeout=0),
    ):
        with pytest.raises(wb.Refused, match=f"may not .* '{place}'"):
            attempt()
    assert "own" not in model
    assert model["asked"].count() == 0


def test_a_preview_puts_no_request(model):
    lane = caller(model).stop()
    model["in"].put({"n": 3})
    assert lane.dry_run().request == {"tool": "square", "input": {"n": 3}, "args": []}
    assert "cannot wait" in lane.preview(1)["error"][0]
    assert model["asked"].count() == 0
