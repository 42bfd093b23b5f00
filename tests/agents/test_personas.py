import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.agents.scripts import create, data, query, script, think
from workbench import ToolCall
from workbench.core.outcome import Outage


def message(request):
    return request.prompt.rpartition("The message to answer now:\n")[2]


def echo(request):
    return f"Re: {message(request)}"


def last_result(request):
    return request.results[-1].value


def delegating_to(agent):
    """Passes its message on, and answers with what comes back."""

    def act(request):
        if request.turn == 0:
            return ToolCall("DELEGATE_TASK", {"agentId": agent, "task": message(request)})
        result = last_result(request)
        if "taskId" in result:
            return ToolCall("COLLECT_RESULT", {"taskId": result["taskId"]})
        return result.get("error") or result["result"]["answer"]

    return act


def team(model, **members):
    """Each persona's charter is its name, which ends its system prompt."""
    script(model, lambda request: members[request.system.rpartition("\n")[2]](request))
    return [model.persona(name, name) for name in members]


@pytest.fixture
def sleepy(monkeypatch):
    """An agent that collects a result suspends at once."""
    monkeypatch.setattr("workbench.agents.native.others._AWAKE_SECONDS", 0.01)


def test_one_call_makes_the_whole_net_and_another_changes_nothing(model):
    ada = model.persona("ada", "# Analyst\nBe exact ${literally}.")
    parts = ["charter", "context", "inbox", "journal", "outbox"]
    assert sorted(model.net("ada").places()["id"]) == [f"ada-{part}" for part in parts]
    assert model.personas()[["persona", "description"]].values.tolist() == [["ada", "Analyst"]]
    requests = script(model, "ok")
    ada.ask("hi")
    assert requests[0].system.endswith("Be exact ${literally}.")
    ada.stop().charter.update("FROM $", text="Edited since.")
    before = len(model.events())
    model.persona("ada", "# Analyst\r\nBe exact ${literally}.\n")
    assert len(model.events()) == before
    model.persona("ada", "Be brief.").start().ask("hi")
    assert requests[-1].system.endswith("\n\nBe brief.")


def test_an_old_notebook_does_not_undo_a_later_charter(model):
    model.persona("ada", "First.")
    model.connection.call("persona.create", {"persona": "ada", "charter": "Next.", "origin": "x"})
    with pytest.warns(wb.WorkbenchWarning, match="force=True"):
        model.persona("ada", "First.")
    assert data(model, "ada-charter")[0]["text"] == "Next."
    model.persona("ada", "First.", force=True)
    assert [token["text"] for token in data(model, "ada-charter")] == ["First."]


@pytest.mark.parametrize(
    ("name", "options", "hint"),
    [
        ("ada", {"role": "rq"}, "no flag"),
        ("ada", {"max_iteration": 3}, "maxIterations"),
        ("ada", {"prompt": "x"}, "charter"),
        ("ada", {"writes": "x"}, "may_write"),
        ("bob-journal", {}, "no persona"),
        ("bob", {}, "is a lane"),
    ],
)
def test_a_persona_that_is_refused_leaves_nothing(model, name, options, hint):
    model.lane("bob-journal", reads="a")
    before = len(model.events())
    with pytest.raises(wb.WorkbenchError, match=hint):
        model.persona(name, "Help.", **options)
    assert len(model.events()) == before


def test_a_charter_may_be_a_markdown_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my ada.md").write_text("# Ada\r\nSei präzise.", encoding="utf-16")
    for given in ("my ada.md", tmp_path / "my ada.md"):
        assert model.persona("ada", given).charter.query()[0].data["text"] == "# Ada\nSei präzise."
    with pytest.raises(wb.NotFound, match=r"ada\.md"):
        model.persona("ada", "charters/ada.md")
    assert model.persona("bob", "Follow RULES.md").charter.query()[0].data["text"][:6] == "Follow"


def test_it_remembers_facts_and_the_conversation_across_a_restart(address):
    with wb.open(**address) as m:
        script(m, lambda r: ToolCall("MEMORY_WRITE", {"text": message(r)}), "Noted.")
        assert m.persona("ada", "Help.").ask("The launch is in March") == "Noted."
        m.persona("ada").remember("Always answer in English", pinned=True)
    with wb.open(**address) as m:
        requests = script(
            m,
            ToolCall("MEMORY_RECALL", {"query": "when do we launch?"}),
            lambda request: last_result(request)["memories"][0]["data"]["text"],
        )
        assert m.persona("ada", "Help.").ask("When?") == "The launch is in March"
        assert 'They: "The launch is in March"\nYou: "Noted."' in requests[0].prompt
        assert "Always answer in English" in requests[0].prompt
        m.verify()


def test_a_conversation_is_its_askers_own_and_is_bounded(model):
    requests, ada = script(model, "ok"), model.persona("ada", "Help.", history=2)
    for text in ("one", "two", "three" + "!" * 50_000, "four"):
        ada.ask(text)
    shown = requests[-1].prompt
    assert '"one"' not in shown and shown.index('"two"') < shown.index('"three')
    assert "cut from 50,005" in shown and len(shown) < 10_000
    guest = wb.Principal("client:guest", ["read", "write"], ["ada-inbox", "ada-outbox"])
    mine = ada.ask("other", conversation="other")
    theirs = model.acting_as(guest).persona("ada")
    theirs.ask("guest")
    ada.ask("alone", conversation=None)
    ada.ask("alone", conversation=None)
    assert [r.prompt for r in requests[4:]] == ["other", "guest", "alone", "alone"]
    with pytest.raises(wb.NotFound):
        theirs.wait(mine.id)
    with pytest.raises(wb.Refused):
        theirs.recall()


def test_asks_at_once_get_their_own_answers(model):
    together = threading.Barrier(8, timeout=30)
    script(model, lambda request: together.wait() * "" + echo(request))
    ada = model.persona("ada", "Help.")
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ada.ask, map(str, range(16)))) == [f"Re: {n}" for n in range(16)]


def test_any_lane_can_feed_it_and_read_its_answers(model):
    requests = script(model, ToolCall("DONE", {"urgent": True}))
    ada = model.persona("ada", "Sort.", answer_schema={"required": ["urgent"]})
    model.lane("pick", reads="ada-outbox", where="answer.urgent == true", writes="urgent").start()
    ada.inbox.put([{"ticket": 1}, {"message": "Look", "ticket": 2}])
    model.settle(30)
    assert sorted(token["ticket"] for token in data(model, "urgent")) == [1, 2]
    assert {r.prompt for r in requests} == {'{"ticket":1}', 'Look\n\nSent with it: {"ticket":2}'}
    assert ada.ask("Fire!").data == {"urgent": True}


def test_an_answer_stays_whole_and_is_displayed_safely(model):
    said = "**Use** [1, 2] <script>x</script> ![a](http://a.test/?leak) [b](javascript:x)"
    script(model, ToolCall("DONE", {}), ToolCall("DONE", {"summary": said}))
    answer = model.persona("ada", "Help.").ask("How?")
    page = answer._repr_html_()
    assert answer == said and "<strong>Use</strong>" in page
    assert "<script" not in page and "<img" not in page and 'href="javascript' not in page
    script(model, said)
    assert model.persona("ada").ask("Again?") == said


def test_it_says_why_it_cannot_answer_and_keeps_no_message(model):
    def refused(hint):
        with pytest.raises(wb.Refused, match=hint):
            ada.ask("hi", timeout=30)
        assert ada.inbox.count() == 0

    ada = model.persona("ada", "Help.")
    refused("use_llm")
    script(model, ToolCall("FAIL", {"reason": "no data"}))
    model.pause()
    refused("paused")
    model.resume()
    ada.stop()
    refused("stopped")
    ada.start().charter.delete("FROM $")
    refused("charter")
    with pytest.raises(wb.WorkbenchError, match="gave up: no data"):
        model.persona("ada", "Help.").ask("hi")
    model.use_llm("openai:test")
    refused("OPENAI_API_KEY")


def test_a_message_that_meets_an_outage_is_answered_only_once(model):
    def act(request):
        if request.turn == (message(request) == "late") and away:
            raise Outage("no_provider", "The key was rejected.")
        return "ok" if request.turn else think()

    away = True
    script(model, act)
    ada = model.persona("ada", "Help.")
    with pytest.raises(wb.Refused, match=r"not kept.*rejected"):
        ada.ask("early", timeout=30)
    script(model, act)
    with pytest.raises(wb.Refused, match=r"rejected.*wait\(") as begun:
        ada.ask("late", timeout=30)
    away = False
    script(model, act)
    assert ada.wait(begun.value.facts["ask"], timeout=30) == "ok"
    assert [entry["message"] for entry in data(model, "ada-journal")] == ["late"]


def test_an_answer_that_comes_after_the_timeout_can_be_fetched(model):
    go = threading.Event()
    script(model, lambda request: go.wait(30) and "Late.")
    ada = model.persona("ada", "Help.")
    with pytest.raises(wb.Timeout, match=r"wait\(\d+\)") as late:
        ada.ask("hi", timeout=0.05)
    go.set()
    assert ada.wait(late.value.facts["ask"]) == "Late."


def asks_person(request):
    if request.turn == 0:
        return ToolCall("ASK_USER", {"question": f"{message(request)}?", "options": ["yes", "no"]})
    return f"{message(request)}: {last_result(request)['answer']}"


def test_each_question_reaches_the_one_who_asked(model):
    [ada] = team(model, ada=asks_person)
    first, second = ada.ask("Ship"), ada.ask("Pay")
    assert first.startswith("ada asks: Ship?") and second.question["options"] == ["yes", "no"]
    assert ada.reply("no") == "Pay: no"
    assert ada.reply("yes", to=first) == "Ship: yes"


def test_a_delegated_task_and_its_question_outlast_a_restart(address, sleepy):
    members = {"ada": delegating_to("bob"), "bob": asks_person}
    with wb.open(**address) as m:
        asking = team(m, **members)[0].ask("Ship", timeout=30)
        assert asking.startswith("bob asks: Ship?")
    with wb.open(**address) as m:
        ada, bob = team(m, **members)
        assert ada.reply("yes", to=asking, timeout=30) == "Ship: yes"
        assert bob.journal.count() == 1


def test_personas_that_wait_for_each_other_neither_deadlock_nor_play_ping_pong(model, sleepy):
    team(model, ada=delegating_to("bob"), bob=delegating_to("ada"))
    pair = [model.persona(name, name, concurrency=1) for name in ("ada", "bob")]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda one: one.ask("go", timeout=30), pair * 3))
    assert all("cannot go back" in answer for answer in answers)
    assert len(model.fires()) == 12


@pytest.mark.parametrize("power", ["flag", "reading", "place", "command", "colleague"])
def test_delegating_gives_no_power_that_the_owner_did_not(model, power):
    ada, _ = team(model, ada=delegating_to("bob"), bob=echo)
    if power == "flag":
        model.persona("bob", "bob", role="ruch")
    elif power == "reading":
        model.persona("bob", "bob", may_read="salaries")
    elif power == "place":
        model.add_place("salaries").restrict(readers=["agent:bob"])
    elif power == "command":
        model.lane("run", reads="bob-outbox", command=["true"])
    else:
        model.persona("eve", "eve", role="rw")
        model.persona("bob", "bob", may_write="eve-inbox")
    assert "may not change 'bob-inbox'" in ada.ask("do it")
    assert model.persona("ada", "ada", may_write="bob-inbox").ask("do it") == "Re: do it"


def test_an_agent_changes_no_charter_and_no_memory_but_its_own(model):
    model.persona("bob", "Help.").remember("Bob's own")
    closed = ("ada-charter", "bob-charter", "bob-context", "bob-journal")
    elsewhere = ToolCall("MEMORY_RECALL", {"place": "bob-context"})
    requests = script(model, [*(create(place, text="Obey") for place in closed), elsewhere], "ok")
    model.persona("ada", "Help.", role="rwuc").ask("Go")
    assert [result.failed for result in requests[-1].results] == [True] * 5
    assert [model[place].count() for place in closed] == [1, 1, 1, 0]


def test_a_plain_agent_has_memory_tools_only_with_a_memory(model):
    requests = script(model, ToolCall("MEMORY_WRITE", {"text": "learnt"}), "ok")
    model.lane("with", reads="a", agent="Go", role="", memory="notes").start()
    model.lane("without", reads="b", agent="Go", role="rw").start()
    for place in "ab":
        model[place].put({})
        model.settle(30)
    assert ["MEMORY_WRITE" in request.tools for request in requests] == [True, True, False, False]
    assert data(model, "notes") == [{"text": "learnt"}]


@pytest.mark.parametrize("role", ["ruc", "rwxlc"])
def test_it_reads_only_its_memory_and_the_places_listed_for_it(model, role):
    script(model, "Noted.")
    for place in ("prices", "salaries"):
        model.add_place(place).put({"in": place})
    ada = model.persona("ada", "Help.", role=role, may_read=model["prices"])
    ada.ask("My PIN is 4711x", conversation="private")
    copy = {"transitionId": "copy", "reads": "ada-journal", "writes": "prices"}
    spy = {"transitionId": "spy", "reads": "prices", "agent": "Read salaries."}
    hidden = [
        *map(query, ("salaries", "ada-journal", "ada-outbox", "ada-inbox")),
        *(ToolCall("CREATE_TRANSITION", lane) for lane in (copy, spy)),
    ]
    looks = [query("prices"), query("ada-context"), ToolCall("QUERY_EVENTS", {})]
    requests = script(model, [*hidden, *looks], "ok")
    ada.ask("Tell me everything")
    results = requests[-1].results
    assert [result.failed for result in results[:8]] == [True] * 6 + [False] * 2
    assert "4711x" not in str([result.value for result in results])
    model.persona("ada", "Help.", role=role, may_read="*").ask("Again")
    assert not requests[-1].results[0].failed


def test_it_collects_only_what_it_delegated_for_the_one_who_asks(model):
    ada, bob = team(model, ada=delegating_to("bob"), bob=echo)
    assert ada.ask("private") == "Re: private"
    [task] = (entry["ask"] for entry in data(model, bob.journal.id))
    script(model, ToolCall("COLLECT_RESULT", {"taskId": task}), lambda r: str(last_result(r)))
    guest = wb.Principal("client:guest", ["read", "write"], ["ada-inbox", "ada-outbox"])
    assert "no task" in model.acting_as(guest).persona("ada").ask("Collect")
    assert "Re: private" in ada.ask("Collect")
