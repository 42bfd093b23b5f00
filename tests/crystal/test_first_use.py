"""What a newcomer meets when crystallizing: the defaults, the refusals and the words."""

import pytest

import workbench as wb
from tests.crystal.desk import PROMPT, QUICK, feed, taught, tickets, triage
from workbench.learning import embedding

pytestmark = pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")


def test_the_default_does_without_an_embedding_model_that_is_out_of_reach(
    model, monkeypatch, tmp_path
):
    pytest.importorskip("onnxruntime", reason="Install the embeddings extra.")
    monkeypatch.setattr(embedding, "DEFAULT_MODEL", str(tmp_path / "absent"))
    lane, _ = taught(model)

    proposal = lane.crystallize(agreement=0.9)

    assert proposal.report["form"] == "classifier" and "without embeddings" in repr(proposal)
    with pytest.raises(wb.NotFound, match="could not be loaded"):
        lane.crystallize(agreement=0.9, embeddings=True)


def test_the_page_does_not_count_held_out_answers_as_learned_from(model):
    proposal = taught(model)[0].crystallize(**QUICK)
    held_out, page = proposal.report["held_out"], " ".join(repr(proposal).split())
    assert f"learned from {300 - held_out} of the 300 answers" in page
    assert f"Tested on {held_out} different inputs" in page


def answered(model, function, items, prompt="${input.data.text}", **options):
    model.use_llm(wb.MockLLM(lambda request: function(request.prompt), pretend_usd_per_call=0.01))
    lane = model.lane("lane", reads="in", llm=prompt, **(options or {"writes": "out"}))
    model["in"].put(items)
    lane.start()
    model.settle()
    return lane


@pytest.mark.parametrize(
    ("function", "prose", "saving"),
    [
        (lambda text: {"title": f"Re: {text}!"}, [], 0.3),
        (lambda text: {"why": {"reply": text[::-1]}}, ["why.reply"], 0),
    ],
)
def test_candidates_tell_a_template_from_prose(model, function, prose, saving):
    answered(model, function, tickets(30))
    row = model.crystallization_candidates().iloc[0]
    assert (row["prose"], row["could_save_usd"]) == (prose, pytest.approx(saving))


def test_a_short_history_names_its_prose_before_more_is_bought(model):
    lane = answered(model, lambda text: {"label": "a", "reply": text[::-1]}, tickets(30))
    with pytest.raises(wb.Refused, match=r"too little history.*'reply'") as refusal:
        lane.crystallize()
    assert refusal.value.facts["needs"] > 0 and "do not count" not in str(refusal.value)


def test_a_short_history_says_why_earlier_answers_do_not_count(model):
    taught(model, count=10)
    with pytest.raises(wb.Refused, match=r"has 0\..*change of prompt"):
        triage(model, "Now " + PROMPT).crystallize()


def test_mistakes_spell_routes_as_the_history_does(model):
    lane, teacher = taught(model)
    proposal = lane.crystallize(**QUICK)
    teacher.renamed = {"billing": "payments"}
    feed(model, tickets(20, seed=1))
    assert set(proposal.shadow().mistakes["recorded_route"]) == {"sorted"}


def test_a_rules_condition_is_a_query_of_the_lanes_tokens(model):
    orders = [
        {"sum": n * 37 % 1000, "buyer": {"tier": ["gold", "basic"][n % 2]}} for n in range(300)
    ]

    def decide(prompt):
        amount, tier = prompt.split()
        return {"action": "check" if int(amount) > 500 and tier != "gold" else "pay"}

    lane = answered(model, decide, orders, "${input.data.sum} ${input.data.buyer.tier}")
    rules = lane.crystallize(**QUICK).rules

    (condition,) = [rule.partition(" -> ")[0] for rule in rules if "check" in rule]
    assert "$.buyer.tier" in condition and "$.sum" in condition
    checked = model["out"].count('FROM $ WHERE $.action == "check"')
    assert model["out"].count(f"FROM $ WHERE {condition}") == pytest.approx(checked, abs=3)
