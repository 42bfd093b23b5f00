"""Prices, budgets, and answers that are not bought twice."""

import math

import pytest

import workbench as wb
from tests.llm.lanes import answers, blocked, deploy, failure, run, start, use, wait_until
from tests.llm.servers import Fail, Say

# claude-haiku-4-5 lists 1 USD for a million input tokens, and 5 for a million output tokens.
ONE_DOLLAR = Say("fine", input_tokens=0, output_tokens=200_000)


@pytest.mark.parametrize(
    ("name", "usd_per_million"),
    [("anthropic", (1, 5, 0.1, 1.25)), ("openai", (0.75, 4.5, 0.075, 0.75))],
)
def test_cache_tokens_are_counted_and_priced_at_their_own_rates(
    model, serve, name, usd_per_million
):
    counts = (1000, 200, 30_000, 4000)
    use(model, serve(name, lambda call: Say("fine", "complete", *counts)))
    run(model)
    fire = model.fires().iloc[0]
    assert (fire.input_tokens, fire.output_tokens) == (35_000, 200)
    assert (fire.cache_read_tokens, fire.cache_write_tokens) == (30_000, 4000)
    expected = sum(count * usd for count, usd in zip(counts, usd_per_million, strict=True)) / 1e6
    assert fire.cost_usd == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "llm", "key"),
    [("openai", "unlisted", "sk-for-a-gateway"), ("ollama", "gpt-oss:20b-cloud", "")],
)
def test_an_unknown_price_is_not_shown_as_zero(model, serve, monkeypatch, name, llm, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    use(model, serve(name), llm)
    run(model)
    assert math.isnan(model.fires().cost_usd.astype(float).iloc[0])


def test_a_local_llm_is_free_and_has_no_cap(model, serve, provider):
    use(model, serve(provider, lambda call: Say("fine", input_tokens=9_000_000)), "gpt-oss-20b")
    run(model, "one", "two")
    assert list(model.fires().cost_usd) == [0, 0]


def test_spending_stops_at_ten_dollars_a_day_and_resumes_when_raised(model, serve):
    server = serve("anthropic", lambda call: ONE_DOLLAR)
    use(model, server)
    lane = start(model, *["hello"] * 12, maxTokens=200_000, lane={"mode": "FOREACH", "retry": 1})
    assert "set_budget" in blocked(lane, "budget")
    wait_until(lambda: len(answers(model)) == 9)
    assert len(server.calls) == 9
    model.set_budget(usd_per_day=20)
    wait_until(lambda: len(answers(model)) == 12)
    assert model.fires().cost_usd.sum() == pytest.approx(12)


def test_an_unpriced_llm_stops_at_five_million_tokens_a_day(model, serve):
    server = serve("ollama", lambda call: Say("fine", input_tokens=0, output_tokens=1_000_000))
    use(model, server, "gpt-oss:20b-cloud")
    lane = start(model, *["hello"] * 6, maxTokens=1_000_000)
    assert "price is unknown" in blocked(lane, "budget")
    assert len(server.calls) == len(answers(model)) == 4


def test_a_lane_has_a_budget_of_its_own(model, serve):
    server = serve("anthropic", lambda call: ONE_DOLLAR)
    use(model, server)
    deploy(model)
    model.set_budget(lane="ask", usd_per_day=2.5)
    blocked(start(model, *["hello"] * 3, maxTokens=200_000), "budget")
    assert len(server.calls) == 2


def test_a_repair_is_not_bought_past_the_budget_of_its_fire(model, serve):
    server = serve("anthropic", lambda call: ONE_DOLLAR)
    use(model, server)
    model.set_budget(usd_per_fire=1.5)
    run(model, maxTokens=200_000, rule={"from": "@response.json"})
    assert failure(model)["cause"] == "fire_budget"
    assert len(server.calls) == 1
    assert model.fires().cost_usd.sum() == pytest.approx(1)


def test_a_rejected_call_gives_back_what_it_reserved(model, serve):
    use(model, serve("anthropic", lambda call: Fail("bad_request")))
    run(model, *["hello"] * 12, maxTokens=200_000)
    assert model["failed"].count() == 12


def test_a_probe_is_paid_for_like_any_call(model, serve):
    server = serve("anthropic", lambda call: "OK" if call.is_probe else Fail("broken"))
    use(model, server)
    run(model, lane={"retry": 1})
    assert model.fires().output_tokens.sum() == 20


def test_a_call_before_an_outage_is_still_on_the_bill(model, serve):
    replies = iter([Say("Not JSON."), Fail("rate_limit", {"retry-after": "0"}), {"ok": True}])
    use(model, serve("anthropic", lambda call: next(replies)))
    start(model, rule={"from": "@response.json"})
    wait_until(lambda: answers(model) == [{"ok": True}])
    assert model.usage().output_tokens.sum() == 40


def test_previewed_answers_are_not_bought_again_even_after_a_restart(serve, tmp_path):
    server = serve("anthropic", lambda call: {"echo": call.prompt})
    with wb.open(tmp_path / "model.db") as model:
        use(model, server)
        deploy(model)
        model["inbox"].put([{"text": text} for text in "abcd"])
        preview = model["ask"].preview(2)
        assert list(preview["echo"]) == ["a", "b"]
        assert preview.projected_cost_usd > 0
    with wb.open(tmp_path / "model.db") as model:
        model["ask"].start()
        model.settle(timeout=60)
        assert answers(model) == [{"echo": text} for text in "abcd"]
        assert model.fires().output_tokens.sum() == 80
    assert sorted(server.prompts) == list("abcd")


@pytest.mark.parametrize("change", ["prompt", "system", "llm", "rule"])
def test_a_previewed_answer_is_not_reused_for_another_question(model, serve, change):
    server = serve("ollama")
    use(model, server)
    lane = deploy(model)
    model["inbox"].put({"text": "hello"})
    lane.preview(1)
    server.answer = lambda call: {"fresh": True}
    if change == "llm":
        use(model, server, "another")
    elif change == "rule":
        deploy(model, rule={"from": "@response.json"})
    else:
        deploy(model, **{change: "Changed."})
    lane.start()
    model.settle(timeout=60)
    assert answers(model) == [{"fresh": True}]


def test_a_previewed_answer_is_not_reused_for_an_edited_mock(model):
    model.use_llm(wb.MockLLM(lambda request: {"draft": 1}))
    lane = deploy(model)
    model["inbox"].put({"text": "hello"})
    lane.preview(1)
    model.use_llm(wb.MockLLM(lambda request: {"draft": 2}))
    lane.start()
    model.settle(timeout=60)
    assert answers(model) == [{"draft": 2}]
