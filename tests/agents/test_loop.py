import asyncio
import json
import threading
from itertools import pairwise

import pytest

import workbench as wb
from tests.agents.scripts import DONE, create, data, deploy, failure, query, run, script, think
from tests.faults.processes import until
from workbench import ToolCall
from workbench.core.outcome import Outage
from workbench.operations import Principal

SHAPE = {"required": ["items"], "types": {"items": "array"}}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (DONE, {"summary": "done"}),
        ("All is well.", {"value": "All is well."}),
        ({"n": 1}, {"n": 1}),
        ('```json\n{"n": 1}\n```', {"n": 1}),
    ],
)
def test_the_answer_is_done_or_a_plain_reply_and_keeps_the_input(model, reply, answer):
    requests = run(model, think(), reply)
    assert data(model, "out") == [{"job": "it", **answer}]
    assert [(r.prompt, r.turn) for r in requests] == [("Do it", 0), ("Do it", 1)]
    assert {"THINK", "DONE", "FAIL", "CREATE_TOKEN"} <= set(requests[0].tools)


def test_a_prompt_that_names_no_input_is_given_its_tokens(model):
    [request] = run(model, DONE, task="Do the job.")
    assert request.prompt == 'Do the job.\n\nInput tokens: {"input":{"job":"it"}}'


def test_fail_is_a_final_failure_with_its_reason(model):
    requests = run(model, [DONE, ToolCall("FAIL", {"reason": "no such order"})])
    assert failure(model)["cause"] == "gave_up" and "no such order" in failure(model)["error"]
    assert len(requests) == 1


def test_the_calls_of_one_turn_run_in_order_and_done_comes_last(model):
    run(model, [DONE, create("notes", n=1), create("notes", n=2), query("notes")])
    assert data(model, "notes") == [{"n": 1}, {"n": 2}]
    tools = model["worker"].transcript().query("kind == 'tool'")
    assert list(tools.tool) == ["CREATE_TOKEN", "CREATE_TOKEN", "QUERY_TOKENS", "DONE"]
    assert '"n": 2' in json.dumps(tools.result.iloc[2])


def test_done_beside_a_call_that_failed_does_not_end_the_fire(model):
    requests = run(model, [query("nowhere"), DONE], "It is missing.")
    assert [result.failed for result in requests[1].results] == [True, True]
    assert data(model, "out")[0]["value"] == "It is missing."


def test_reaching_the_iteration_cap_is_a_failure(model):
    requests = run(model, lambda request: think(request.turn), max_iterations=4)
    assert failure(model)["cause"] == "max_iterations" and len(requests) == 4
    assert "last" in requests[3].messages[-1].content
    assert model.fires().iloc[0].calls == 4


@pytest.mark.parametrize(
    "turn",
    [query("notes"), create("notes", n=1), lambda request: think(request.turn % 2)],
    ids=["reading", "writing", "alternating"],
)
def test_an_agent_that_repeats_itself_is_warned_and_then_stopped(model, turn):
    requests = run(model, turn, max_iterations=50)
    assert failure(model)["cause"] == "repeating" and len(requests) <= 5
    assert "before" in requests[-1].messages[-1].content


def test_reading_again_is_no_repetition_while_it_gives_something_new(model):
    def watch(request):
        model["notes"].put({"n": request.turn})
        return query("notes") if request.turn < 6 else DONE

    run(model, watch)
    assert len(data(model, "out")) == 1


def test_a_bad_payload_goes_back_for_repair(model):
    garbled = ToolCall("CREATE_TOKEN", '{"placePath": "notes", ')
    requests = run(model, garbled, ToolCall("CREATE_TOKEN", {}), create("notes", n=1), DONE)
    assert [r.value.get("cause") for r in requests[-1].results] == [*["bad_arguments"] * 2, None]
    assert data(model, "notes") == [{"n": 1}] and len(data(model, "out")) == 1


def test_repairs_of_a_payload_are_bounded(model):
    requests = run(model, ToolCall("CREATE_TOKEN", ["notes"]), tool_repairs=2)
    assert failure(model)["cause"] == "bad_tool_call" and len(requests) == 3


def test_allowed_tools_narrow_the_role_and_never_widen_it(model):
    calls = [create("notes", n=1), ToolCall("FIRE_ONCE"), ToolCall("QUERY_TOKEN")]
    with pytest.warns(match="FIRE_ONCE.*'x' flag"):
        requests = run(model, calls, DONE, allowed_tools=["QUERY_TOKENS", "FIRE_ONCE"])
    assert requests[0].tools == ["QUERY_TOKENS", "THINK", "DONE", "FAIL"]
    errors = [result.value["error"] for result in requests[1].results]
    assert "allowedTools" in errors[0] and "'x'" in errors[1] and "Did you mean" in errors[2]
    assert data(model, "notes") == []


def test_one_shot_offers_no_tools_and_its_repairs_are_no_iterations(model):
    options = {"one_shot": True, "max_iterations": 1, "answer_schema": SHAPE | {"retries": 1}}
    requests = run(model, {"items": []}, {"items": [1]}, **options)
    assert requests[0].tools == [] and "items" in requests[0].system
    assert "missing or empty" in requests[1].messages[-1].content
    assert data(model, "out")[0]["items"] == [1]


@pytest.mark.parametrize("reply", [ToolCall("DONE", {"items": "x"}), {"items": "x"}])
def test_an_answer_that_breaks_its_schema_is_a_failure(model, reply):
    requests = run(model, reply, answer_schema=SHAPE | {"retries": 4})
    assert failure(model)["cause"] == "schema" and len(requests) == 5


def test_an_answer_that_done_wraps_is_unwrapped_to_fit_its_schema(model):
    run(model, ToolCall("DONE", {"result": {"items": [1]}}), answer_schema=SHAPE)
    assert data(model, "out") == [{"job": "it", "items": [1]}]


def test_an_agent_cannot_end_before_its_required_writes(model):
    requests = run(model, DONE, create("notes", n=1), DONE, require_writes_to="notes")
    assert requests[1].results[0].value["cause"] == "missing_writes"
    assert len(data(model, "out")) == 1


def test_an_agent_that_never_makes_its_required_writes_fails(model):
    run(model, "I wrote it.", require_writes_to="notes")
    assert failure(model)["cause"] == "missing_writes"


@pytest.mark.parametrize(("auto_emit", "emitted"), [(True, [{"summary": "done"}]), (False, [])])
def test_auto_emit_decides_whether_the_sole_postset_gets_the_answer(model, auto_emit, emitted):
    script(model, DONE)
    action = {"type": "agent", "nl": "Go.", "autoEmit": auto_emit, "modelId": "x", "sessionId": "y"}
    lane = model.deploy({"id": "a", "postsets": {"out": {"placeId": "out"}}, "action": action})
    assert lane.fire().status == "succeeded" and data(model, "out") == emitted


def test_think_escalates_for_a_turn_and_trouble_for_good(model):
    turns = query("notes"), think(), query("in"), ToolCall("QUERY_TOKENS", 7), query("out"), DONE
    for tier in ("low", "high"):
        script(model, *turns, tier=tier)
    run(model, tools_model="low", thinking_model="high")
    llms = model["worker"].transcript().llm.dropna().str.removeprefix("mock:")
    assert list(llms) == ["low", "low", "high", "low", "high", "high"]


def test_the_active_tier_can_start_it_on_the_thinking_llm(model):
    cheap, strong = (script(model, DONE, tier=tier) for tier in ("low", "high"))
    run(model, tools_model="low", thinking_model="high", active_tier="thinking")
    assert (len(cheap), len(strong)) == (0, 1)


def test_a_time_out_ends_the_fire_and_keeps_what_it_spent(model):
    async def slow(request):
        await asyncio.sleep(60 * request.turn)
        return think()

    model.use_llm(wb.MockLLM(slow))
    run(model, timeout_ms=1000, allowed_tools=[])
    assert (failure(model)["cause"], failure(model)["attempts"]) == ("timeout", 1)
    assert model.fires().iloc[0].calls == model.usage().iloc[0].calls == 1


def test_a_fires_budget_ends_it(model):
    model.set_budget(tokens_per_fire=20_000)
    requests = run(model, lambda request: think(f"{request.turn}" * 4000), max_tokens=2000)
    assert failure(model)["cause"] == "fire_budget" and len(requests) > 1
    fire = model.fires().iloc[0]
    assert fire.input_tokens + fire.output_tokens <= 20_000


def test_turns_tokens_and_cost_can_be_emitted(model):
    model.use_llm(wb.MockLLM(lambda r: DONE if r.turn else think(), pretend_usd_per_call=0.25))
    run(model, meter="costs")
    [meta], fire = data(model, "costs"), model.fires().iloc[0]
    assert (meta["turns"], meta["tool_calls"], meta["cost_usd"]) == (2, 2, 0.5)
    assert meta["tokens"] == fire.input_tokens + fire.output_tokens > 0


def test_results_are_bounded_and_old_ones_are_cut_seldom(model):
    def read(request):
        place = model.add_place(f"page {request.turn}")
        place.put({"text": "x" * 1500})
        return query(place.id) if request.turn < 30 else DONE

    requests = run(model, read, max_iterations=40, max_result_chars=1000, max_history_chars=8000)
    fresh = [request.results[-1].value for request in requests[1:]]
    assert all(
        it["truncated"] and it["originalLength"] > len(it["content"]) == 1000 for it in fresh
    )
    assert sum(len(result.text) for result in requests[-1].results) < 20_000
    pairs = pairwise(requests)
    assert 0 < sum(b.messages[: len(a.messages)] != a.messages for a, b in pairs) <= 4


def test_each_step_is_an_event_as_soon_as_it_happens(model):
    seen = []

    def look(request):
        seen.append(model["worker"].transcript())
        return DONE

    run(model, create("notes", n=1), look)
    assert list(seen[0].kind) == ["prompt", "reply", "tool"]
    events = model.events(lane="worker")
    [event] = events[events.detail.astype(str).str.contains("CREATE_TOKEN")].itertuples()
    assert (event.type, event.actor, event.detail["ok"]) == ("agent.tool", "lane:worker", True)


def test_transcripts_tell_fires_apart(model):
    run(model, lambda request: ToolCall("FAIL") if "other" in request.prompt else DONE)
    model["in"].put({"job": "other"})
    model.settle(30)
    first = model["worker"].transcript(model.fires().id[0])
    assert (first.text[0], first.ok.iloc[-1]) == ("Do it", True)
    assert model["worker"].transcript().cause.iloc[-1] == "gave_up"
    assert list(model.transcripts().groupby("transcript").size()) == [4, 4]
    assert model.transcripts("worker", since=2e10).empty


def test_a_transcript_is_not_for_those_who_may_read_only_some_places(model):
    run(model, DONE)
    guest = model.connection.acting_as(Principal("guest", reads=["in", "out", "failed"]))
    with pytest.raises(wb.Refused, match="may quote any"):
        guest.call("agent.transcripts", {"lane": "worker"})


def test_a_lanes_secret_reaches_neither_the_llm_nor_the_transcript(model):
    requests = script(model, query("notes"), DONE)
    lane = deploy(model)
    lane.set_credentials(KEY="hunter2-hunter2")
    model["notes"].put({"leaked": "hunter2-hunter2"})
    lane.fire()
    assert "[redacted]" in requests[1].results[0].text
    assert "hunter2" not in repr(requests) + lane.transcript().to_csv()


def test_a_retry_starts_afresh_but_repeats_no_write(model):
    script(model, create("notes", n=1), ToolCall("FAIL"))
    lane = deploy(model, errors=None)
    assert lane.fire().status == "parked"
    script(model, think(), [create("notes", n=1), create("notes", n=2)], DONE)
    lane.retry()
    assert lane.fire().status == "succeeded"
    assert data(model, "notes") == [{"n": 1}, {"n": 2}]


def test_a_fire_by_hand_outlasts_an_outage_and_a_prune(model):
    back = threading.Event()

    def flaky(request):
        if not back.is_set():
            raise Outage("no_provider", "The provider is down.")
        return DONE

    requests = script(model, think(), create("notes", n=1), flaky)
    with pytest.raises(wb.Refused, match="goes on by itself"):
        deploy(model).fire()
    model.prune(2e10)
    back.set()
    until(lambda: data(model, "out"))
    assert [request.turn for request in requests][:3] == [0, 1, 2] and requests[-1].turn == 2
    assert data(model, "notes") == [{"n": 1}]
    fire = model.fires().iloc[0]
    assert (fire.attempts, fire.calls, model.usage().iloc[0].calls) == (1, 3, 3)


def test_a_pause_halts_an_agent_before_its_next_step(model):
    def pause(request):
        model.pause()
        return create("notes", n=1)

    requests = script(model, think(), pause, DONE)
    deploy(model).start()
    until(
        lambda: (
            model.paused and model.connection.call("history.in_flight")[0]["status"] != "running"
        )
    )
    assert data(model, "notes") == []
    model.resume()
    model.settle(30)
    assert data(model, "notes") == [{"n": 1}] and len(requests) == model.fires().calls[0] == 3


def test_a_cancelled_agent_writes_no_more_and_its_spending_is_counted(model):
    def cancel(request):
        assert model["worker"].cancel() == 1
        return create("notes", n=1)

    requests = run(model, think(), cancel)
    until(lambda: model.usage().calls[0] == 2)
    assert failure(model)["cause"] == "cancelled" and data(model, "notes") == []
    assert len(requests) == 2


def test_without_an_llm_tokens_wait(model):
    lane = deploy(model).start()
    assert lane.diagnose().reason == "no_provider" and not model.readiness().ready[0]
    script(model, DONE)
    model.settle(30)
    assert len(data(model, "out")) == 1


def test_a_dry_run_shows_the_prompt_and_the_tools(model):
    request = deploy(model, role="r").dry_run().request
    assert request["prompt"] == "Do it" and "QUERY_TOKENS" in request["tools"]
    assert "CREATE_TOKEN" not in request["tools"]


def test_only_an_agent_that_cannot_write_is_previewed(model):
    script(model, query("notes"), DONE)
    with pytest.raises(wb.Refused, match="real effects"):
        deploy(model).preview(1)
    assert list(deploy(model, role="r").preview(1).summary) == ["done"]
    assert model.transcripts().empty and model["in"].count() == 2


def test_a_previewed_answer_that_used_no_tools_is_not_bought_twice(model):
    requests = script(model, {"n": 1})
    lane = deploy(model, one_shot=True)
    lane.preview(1)
    lane.fire()
    assert len(requests) == 1 and data(model, "out")[0]["n"] == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_iteration": 3}, "max_iterations"),
        ({"role": "r", "require_writes_to": "notes"}, "'w' flag"),
        ({"task": "Use ${credentials.KEY}"}, "would see the secret"),
        ({"task": " "}, "needs a 'prompt'"),
    ],
)
def test_a_mistake_is_refused_at_deploy(model, options, complaint):
    with pytest.raises(wb.Invalid, match=complaint):
        deploy(model, **options)


def test_a_bootstrap_agent_seeds_lanes_that_work_while_it_goes_on(model):
    places = [f"p-{n}" for n in range(9)]
    command = {"kind": "command", "executor": "bash", "command": "exec", "expect": "text"}
    definitions = [
        {
            "placePath": f"/root/workspace/places/{place}",
            "tokenName": f"cmd-{place}",
            "tokenData": command | {"id": place, "args": {"command": f"echo {place}"}},
        }
        for place in places
    ]

    def bootstrap(request):
        given = json.loads(request.prompt.removeprefix("Create "))["data"]["definitions"]
        if request.turn == 2:
            until(lambda: model["log"].count())
        return [think(), *(ToolCall("CREATE_TOKEN", it) for it in given), DONE][request.turn]

    for place in places:
        model.lane(f"run {place}", reads=place, command=True, writes="log").start()
    model.use_llm(wb.MockLLM(bootstrap))
    lane = model.deploy(
        {
            "id": "bootstrap",
            "presets": {"context": {"placeId": "context", "consume": False}},
            "postsets": {"result": {"placeId": "result"}},
            "action": {"type": "agent", "nl": "Create ${context}", "role": "rw", "writes": places},
        }
    )
    model["context"].put({"definitions": definitions})
    for fires in (1, 2):
        assert lane.fire().status == "succeeded"
        model.settle(60)
        assert [model[p].count() for p in ("context", "result", "log")] == [1, fires, 9 * fires]
    assert model.fires("bootstrap").calls.tolist() == [11, 11]


@pytest.mark.parametrize(("action", "emitted"), [({"autoEmit": True}, 1), ({}, 0)])
def test_an_empty_emit_drops_the_answer_unless_auto_emit_is_stated(model, action, emitted):
    script(model, DONE)
    lane = {"id": "a", "postsets": {"out": {"placeId": "out"}}, "emit": []}
    model.deploy(lane | {"action": {"type": "agent", "nl": "Go.", **action}}).fire()
    assert model["out"].count() == emitted
