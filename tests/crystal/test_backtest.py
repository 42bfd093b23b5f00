import math

import pytest

import workbench as wb
from tests.llm.servers import LlmServer

PROMPT = "Give JSON for: ${input.data.text}"
TEXTS = ["card lost", "card lost", "refund please", "card or refund", "hello"]
ROUTES = {"confidence >= 0.8": "sorted", "otherwise": "review"}


def judge(prompt):
    text = prompt.rpartition(": ")[2]
    order = ("refund", "card") if prompt.startswith("Refunds first") else ("card", "refund")
    category = next((word for word in order if word in text), "other")
    return {"category": category, "confidence": 0.3 if category == "other" else 0.9}


@pytest.fixture
def asked():
    return []


@pytest.fixture
def triage(address, asked):
    with wb.open(**address) as model:
        model.use_llm(wb.MockLLM(lambda request: asked.append(request) or judge(request.prompt)))
        lane = model.lane("triage", reads="inbox", llm=PROMPT, routes=ROUTES).start()
        model["inbox"].put([{"text": text} for text in TEXTS])
        model.settle(30)
        asked.clear()
        lane.model = model
        yield lane
        model.verify()


def test_a_prompt_is_compared_by_field_and_route_and_changes_nothing(triage):
    before = len(triage.model.events()), triage.model.usage(), triage.version

    test = triage.backtest(f"Refunds first. {PROMPT}")

    assert (test.coverage, test.agreement, test.route_agreement) == (1, 0.8, 1)
    assert test.fields["agreement"].to_dict() == {"category": 0.8, "confidence": 1}
    assert test.routes["fires"].to_dict() == {"review": 1, "sorted": 4}
    [row] = test.disagreements.itertuples()
    assert (row.text, row.recorded_category, row.candidate_category) == (TEXTS[3], "card", "refund")
    assert (len(triage.model.events()), triage.version) == before[::2]
    assert triage.model.usage().equals(before[1])


def test_no_answer_is_bought_twice(triage, asked):
    assert triage.backtest(PROMPT).agreement == 1
    assert not asked

    better = f"Refunds first. {PROMPT}"
    triage.backtest(better, n=3)
    triage.backtest(better)
    triage.backtest(better)
    triage.model.lane("triage", reads="inbox", llm=better, routes=ROUTES)
    triage.redo()
    triage.model.settle(30)

    assert len(asked) == len(set(TEXTS))
    assert triage.backtest(better).report["fires"] == len(TEXTS)


def test_a_function_may_abstain_or_fail_and_its_score_counts_by_its_route(triage):
    async def rules(ticket):
        if ticket["text"] == "hello":
            raise ValueError("no idea")
        return {"category": "card", "confidence": 1} if "card" in ticket["text"] else None

    test = triage.backtest(rules)

    assert (test.coverage, test.agreement, test.report["errors"]) == (0.6, 1, 1)
    assert "ValueError: no idea" in repr(test)
    assert triage.backtest(rules, fields=["confidence"]).agreement == 0
    assert triage.backtest(lambda t: judge(t["text"]) | {"confidence": 0}).route_agreement == 0.2
    assert math.isnan(triage.backtest(lambda ticket: None).agreement)


def test_an_inscription_covers_only_what_its_query_takes(triage):
    test = triage.backtest(
        {
            "kind": "map",
            "presets": {"t": {"placeId": "inbox", "arcql": 'text CONTAINS "refund"'}},
            "action": {"template": {"category": "refund", "confidence": 1}},
            "emit": [{"to": "sorted"}],
        }
    )
    assert (test.coverage, test.agreement, test.cost_usd) == (0.4, 0.5, 0)


def test_a_map_lane_can_be_checked_against_a_rewrite(model):
    lane = model.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out").start()
    model["in"].put([{"n": n, "note": "<script>"} for n in range(4)])
    model.settle(30)

    test = lane.backtest({"action": {"template": {"n": "${input.data.n * input.data.n}"}}})

    assert test.disagreements["n"].tolist() == [1, 3]
    assert "<script>" not in test._repr_html_()


def test_what_cannot_be_tested_is_refused(triage):
    with pytest.raises(wb.Refused, match="no outside effects"):
        triage.backtest({"kind": "http", "action": {"url": "http://127.0.0.1:1/"}})
    with pytest.raises(wb.Invalid, match="Did you mean 'category'"):
        triage.backtest(PROMPT, fields=["categry"])
    with pytest.raises(wb.Refused, match="no successful fire"):
        triage.model.lane("new", reads="nothing", writes="sorted").backtest(PROMPT)


def test_the_likely_cost_comes_before_any_spending(model, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    with LlmServer("openai", lambda call: judge(call.prompt)) as server:
        model.use_llm("openai:gpt-4o", base_url=server.url)
        lane = model.lane("triage", reads="inbox", llm=PROMPT, routes=ROUTES).start()
        model["inbox"].put([{"text": text} for text in TEXTS])
        model.settle(30)
        before = model.usage()["cost_usd"].sum()

        with pytest.raises(wb.Refused, match=r"4 calls to openai:gpt-4o, at about .* USD"):
            lane.backtest(f"Be brief. {PROMPT}", max_usd=0)
        model.set_budget(usd_per_day=before)
        with pytest.raises(wb.Refused, match="budget"):
            lane.backtest(f"Be brief. {PROMPT}")
        assert len(server.prompts) == len(TEXTS)
        model.set_budget(usd_per_day=None)
        test = lane.backtest(f"Be brief. {PROMPT}")

    assert "This takes 4 calls to openai:gpt-4o, likely at" in capsys.readouterr().out
    assert test.cost_usd == pytest.approx(model.usage()["cost_usd"].sum() - before)
    assert test.cost_usd > 0
