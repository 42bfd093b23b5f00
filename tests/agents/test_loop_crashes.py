"""Real kills, at each point of a turn."""

import pytest

import workbench as wb
from tests.agents.scripts import DONE, create, data, deploy, script, think
from tests.faults.conftest import receiver
from tests.faults.processes import die, forever, until
from workbench import ToolCall
from workbench.agents.journal import Journal
from workbench.agents.steps import Called

__all__ = ["receiver"]

TURNS = [
    think(),
    [create("notes", n=1), create("notes", n=1), create("notes", n=2)],
    think(2),
    DONE,
]


def work(address, journal, turns, deadly_turn=None, deadly_call=None):
    def llm(request):
        journal.note("bought", request.turn)
        if request.turn == deadly_turn:
            die()
        return turns[request.turn]

    record = Journal.record

    async def die_before_recording(self, *steps):
        if isinstance(steps[0], Called) and (steps[0].turn, steps[0].index) == deadly_call:
            die()
        await record(self, *steps)

    Journal.record = die_before_recording
    model = wb.open(**address)
    model.use_llm(wb.MockLLM(llm, pretend_usd_per_call=1))
    forever()


def test_after_kills_no_recorded_turn_is_bought_again_and_no_write_is_repeated(
    address, journal, spawn
):
    with wb.open(**address, run=False) as model:
        deploy(model, meter="costs").start()
        # Between a write and its record, then while the LLM thinks.
        assert spawn(work, address, journal, TURNS, None, (1, 1)).wait() == -9
        assert len(data(model, "notes")) == 2
        model.prune(2e10)
        assert spawn(work, address, journal, TURNS, 3).wait() == -9
        assert model.usage().iloc[0].calls == 3
        spawn(work, address, journal, TURNS)
        until(lambda: data(model, "out"))

        assert journal.read("bought") == [0, 1, 2, 3, 3]
        assert data(model, "notes") == [{"n": 1}, {"n": 1}, {"n": 2}]
        fire, used = model.fires().iloc[0], model.usage().iloc[0]
        assert (fire.attempts, fire.calls, fire.cost_usd) == (3, 4, 4)
        assert (used.calls, used.input_tokens) == (4, fire.input_tokens)
        assert data(model, "costs")[0]["cost_usd"] == 4
        tools = model["worker"].transcript().query("kind == 'tool'")
        assert list(tools.tool) == ["THINK", *["CREATE_TOKEN"] * 3, "THINK", "DONE"]
        assert tools.ok.all()
        model.verify()


def test_a_post_that_a_kill_interrupted_is_not_sent_again(tmp_path, journal, spawn, receiver):
    address = {"target": str(tmp_path / "model.db")}
    post = ToolCall("HTTP_CALL", {"method": "POST", "url": receiver.url, "body": {"n": 1}})
    receiver.answering.clear()
    with wb.open(**address, run=False) as model:
        deploy(model, role="rwxh", allow_hosts=["127.0.0.1"]).start()
        child = spawn(work, address, journal, [post])
        until(lambda: receiver.requests)
        child.kill()
    with wb.open(**address) as model:
        requests = script(model, post, DONE)
        until(lambda: data(model, "out"))
    assert requests[0].results[0].value["outcome"] == "unknown"
    assert receiver.requests == [{"n": 1}]


@pytest.mark.parametrize("reopened", [False, True])
def test_a_suspension_costs_no_time_and_its_usage_is_counted_once(tmp_path, reopened):
    ask = ToolCall("ASK_USER", {"question": "Which?"})
    model = wb.open(tmp_path / "model.db")
    script(model, think(), ask, DONE)
    assert deploy(model, role="u", meter="costs").fire().status == "suspended"
    if reopened:
        model.close()
        model = wb.open(tmp_path / "model.db")
    with model:
        requests = script(model, think(), ask, DONE)
        model.answer(model.questions().id[0], "the red one")
        until(lambda: data(model, "out"))
        assert [request.turn for request in requests] == [2]
        assert "the red one" in requests[0].results[-1].text
        fire, used = model.fires().iloc[0], model.usage().iloc[0]
        assert fire.calls == used.calls == data(model, "costs")[0]["turns"] == 3
        assert fire.input_tokens == used.input_tokens == data(model, "costs")[0]["input_tokens"]
