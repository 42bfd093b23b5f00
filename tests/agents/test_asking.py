"""Waiting for a person, and for another agent."""

import time
import warnings

import pytest

import workbench as wb
from tests.agents.errands import Errands, held
from workbench.agents.native import others
from workbench.engine.claims import Suspended
from workbench.operations import Principal

ASK = ("ASK_USER", {"question": "Ship it?", "options": ["yes", "no"]})


def settle(model):
    with warnings.catch_warnings(action="ignore", category=wb.WorkbenchWarning):
        model.settle(30)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def collect(results):
    return "COLLECT_RESULT", {"taskId": results[0].value["taskId"]}


def test_a_question_outlasts_its_process_and_no_write_is_repeated(address):
    calls = [("CREATE_TOKEN", {"placePath": "log", "tokenData": {"n": 1}}), ASK]
    with wb.open(**address) as model:
        errands = Errands(model)
        errands.calls["bot"] = calls
        errands.hire("wu", action={"writes": ["log"]}).start()
        model["bot-in"].put({})
        settle(model)
        assert list(model.in_flight().status) == ["suspended"]
    with wb.open(**address, run=False) as model:
        [asked] = model.questions().itertuples()
        assert (asked.lane, asked.question, asked.options) == ("bot", "Ship it?", ["yes", "no"])
        with pytest.raises(wb.Invalid, match="not an option"):
            model.answer(asked.id, "maybe")
        model.acting_as(Principal("user:reviewer", ["read", "write"])).answer(asked.id, "yes")
        with pytest.raises(wb.NotFound, match="answered already"):
            model.answer(asked.id, "no")
    with wb.open(**address) as model:
        errands = Errands(model)
        errands.calls["bot"] = calls
        settle(model)
        assert errands.results["bot"][1].value == {"answer": "yes", "by": "user:reviewer"}
        assert (model["log"].count(), model["bot-out"].count()) == (1, 1)
        assert model.questions().empty
        model.verify()


def test_waiting_agents_hold_no_slot_and_each_gets_its_own_answer(model):
    async def asks(request):
        if request.turn:
            return {"answer": request.results[0].value["answer"]}
        return wb.ToolCall("ASK_USER", {"question": request.prompt})

    model.use_llm(wb.MockLLM(asks))
    agent = {"nl": "${input.data.n}?", "role": "u"}
    model.lane("bot", reads="in", agent=agent, writes="out", concurrency=2).start()
    model["in"].put([{"n": n} for n in range(10)])
    settle(model)
    questions = list(model.questions().itertuples())
    assert len(questions) == 10
    for asked in reversed(questions):
        model.answer(asked.id, asked.question[:-1])
    settle(model)
    assert sorted((t["n"], t["answer"]) for t in held(model, "out")) == [
        (n, str(n)) for n in range(10)
    ]


def test_only_a_person_answers(model):
    errands = Errands(model)
    errands.calls["bot"] = [ASK]
    errands.hire("u").start()
    model["bot-in"].put({})
    settle(model)
    [question] = model.questions().id
    for name in ("agent:other", "webhook:chat"):
        with pytest.raises(wb.Refused, match="Only a person"):
            model.acting_as(Principal(name, ["read", "write"])).answer(question, "yes")
    with pytest.raises(wb.Refused, match="only answers"):
        model["workbench-answers"].put({"answer": "yes"})
    with pytest.raises(wb.Refused, match="human decisions"):
        model.lane("auto", watches="workbench-questions", writes="workbench-answers")
    model["bot"].remove()
    assert model.questions().empty and model["bot-in"].count() == 1


@pytest.mark.parametrize("drained", [False, True])
def test_an_agent_delegates_sleeps_and_collects(model, monkeypatch, drained):
    monkeypatch.setattr(others, "_AWAKE_SECONDS", 0)
    errands = Errands(model)
    errands.hire("u", "helper", action={"nl": "helper ${input.data.text}"}).start()
    if drained:
        model.lane("file", reads="helper-out", writes="archive").start()
    errands.hire("uc")
    [listed] = errands.does("LIST_AGENTS")["agents"]
    assert (listed["agent"], listed["fields"]) == ("helper", ["text"])
    errands.calls["helper"] = [ASK]
    errands.calls["bot"] = [("DELEGATE_TASK", {"agentId": "helper", "task": "check"}), collect]
    model["bot"].start()
    model["bot-in"].put({})
    until(lambda: len(model.questions()) and len(model.events("bot", types="fire.suspended")))
    model.answer(model.questions().id[0], "yes")
    until(lambda: model["bot-out"].count() == 2)
    assert errands.results["bot"][1].value["result"] == {"summary": "helper"}
    assert held(model, "helper-out") == []
    assert not drained or held(model, "archive") == [{"text": "check", "summary": "helper"}]


def test_a_task_that_fails_or_cannot_run_is_reported(model):
    errands = Errands(model)
    helper = errands.hire("", "helper")
    errands.calls["helper"] = [("FAIL", {"reason": "too hard"})]
    errands.hire("c")
    delegate = ("DELEGATE_TASK", {"agentId": "helper", "task": {"n": 1}})
    assert "stopped" in errands.send(delegate, collect)[1].value["error"]
    helper.start()
    assert "too hard" in errands.send(delegate, collect)[1].value["error"]
    [other] = model["helper-in"].put({"n": 2})
    assert "delegated no task" in errands.is_refused("COLLECT_RESULT", taskId=other)
    assert "No other agent" in errands.is_refused("DELEGATE_TASK", agentId="bot", task="x")


@pytest.mark.parametrize("ending", ["fails", "is read by a lane"])
def test_settle_sees_a_sleeping_collector_to_its_end(model, monkeypatch, ending):
    def suspended_for_long(*where, seconds, **more):
        return Suspended(*where, seconds=3600, **more)

    monkeypatch.setattr(others, "_AWAKE_SECONDS", 0)
    monkeypatch.setattr(others, "Suspended", suspended_for_long)
    errands = Errands(model)
    errands.calls["bot"] = [("DELEGATE_TASK", {"agentId": "aide", "task": "go"}), collect]
    errands.calls["aide"] = [ASK, *[("FAIL", {"reason": "no"})] * (ending == "fails")]
    errands.hire("u", "aide").start()
    model.lane("reader", reads="aide-out", writes="read").start()
    errands.hire("cu").start()
    model["bot-in"].put({})
    settle(model)
    assert "delegated to 'aide-in'" in model["bot"].diagnose().message
    assert "questions()" in model["aide"].diagnose().message
    model.answer(model.questions().id[0], "yes")
    settle(model)
    assert held(model, "bot-out") and errands.results["bot"][1].failed == (ending == "fails")
