"""What a lane learns from, what its proposal shows, and running those cells again."""

import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.crystal.desk import PROMPT, QUICK, Teacher, feed, taught, tickets, topic_of, triage

pytestmark = pytest.mark.filterwarnings("error::workbench.WorkbenchWarning")

JOB = """
import sys
import workbench as wb
from tests.crystal.desk import *

m, teacher = wb.open(sys.argv[1]), Teacher()
m.use_llm(teacher.llm)
lane = triage(m)
if not len(lane.results()):
    m["inbox"].put(tickets(300, hard=0.15))
lane.preview(20)
lane.start()
m.settle()
lane.redo('$.category == "billing"')
proposal = lane.crystallize(**QUICK).approve()
m.settle()
print(proposal.id, proposal.status, lane.version, len(teacher.asked))
"""


def test_the_first_job_runs_again_without_paying_or_undoing(model, tmp_path, capsys, monkeypatch):
    path = str(tmp_path / "job.db")
    monkeypatch.setattr(sys, "argv", ["job", path])

    def run():
        cells = {}
        exec(JOB, cells)
        cells["m"].close()
        return capsys.readouterr().out.split()

    proposal, *rest = run()
    assert rest == ["approved", "2", "300"]
    assert run() == [proposal, "approved", "2", "0"]
    root = Path(__file__).parents[2]
    kernel = subprocess.run([sys.executable, "-c", JOB, path], capture_output=True, cwd=root)
    assert (kernel.stdout.decode().split(), kernel.stderr) == (
        [proposal, "approved", "2", "0"],
        b"",
    )

    with wb.open(path) as m:
        m.proposal(int(proposal)).rollback()
    with pytest.warns(wb.WorkbenchWarning, match="rolled back"):
        assert run() == [proposal, "rolled", "back", "3", "0"]


def test_cells_run_again_do_not_crystallize_a_later_prompt(model):
    lane, _ = taught(model)
    proposal = lane.crystallize(**QUICK).approve()
    later = lane.inscription | {"action": {"prompt": "Now " + PROMPT}}
    model.connection.call("lane.deploy", {"inscription": later, "origin": "another kernel"})
    assert "freePath" not in lane.inscription
    feed(model, tickets(300, seed=1))

    with pytest.warns(wb.WorkbenchWarning, match="stays at version 3|replaced"):
        assert triage(model).crystallize(**QUICK).approve() == proposal
    assert lane.version == 3 and len(model.proposals()) == 1


def test_a_free_path_outlasts_a_setting_but_not_its_prompt(model):
    lane, _ = taught(model)
    proposal = lane.crystallize(**QUICK).approve()
    triage(model, concurrency=2)
    assert proposal.status == "approved" and model.lanes()["crystallized"][0]
    proposal.rollback()
    assert lane.inscription["concurrency"] == 2 and "freePath" not in lane.inscription

    second = lane.crystallize(again=True, **QUICK).approve()
    with pytest.warns(wb.WorkbenchWarning, match="has ended"):
        triage(model, "Now " + PROMPT)
    assert (proposal.status, second.status) == ("rolled back", "replaced")


def test_only_the_current_prompt_and_llm_count(model):
    lane, teacher = taught(model)
    model.use_llm(Teacher("another").llm)
    feed(model, tickets(30, seed=1))
    with pytest.raises(wb.Refused, match="has 30") as refusal:
        lane.crystallize(**QUICK)
    assert refusal.value.facts["needs"] > 0

    model.use_llm(teacher.llm)
    assert lane.crystallize(**QUICK).report["lessons"] == 300
    with pytest.raises(wb.Refused, match="too little history"):
        triage(model, "Now " + PROMPT).crystallize(**QUICK)


def test_learning_again_skips_free_answers_and_trusts_only_the_fair_sample(model):
    lane, _ = taught(model)
    first = lane.crystallize(audit=0.1, **QUICK).approve()
    assert lane.crystallize(audit=0.1, again=True, **QUICK) == first
    paths = feed(model, tickets(500, seed=2, hard=0.3))["path"].value_counts()

    second = lane.crystallize(audit=0.1, again=True, **QUICK)

    assert second.report["lessons"] == 300 + paths["llm"] + paths["audit"]
    assert 0.75 * paths["llm"] < second.report["biased"] < paths["llm"]
    assert lane.crystallize(audit=0.1, **QUICK) == first
    second.approve()
    assert (first.status, second.status) == ("replaced", "approved")
    second.rollback()
    assert (first.status, second.status) == ("approved", "rolled back")


def test_peoples_corrections_override_and_an_agents_do_not(model):
    lane, _ = taught(model, hard=0)
    mine, theirs, noted = model["sorted"].query()[:3]
    model["sorted"].update(mine.id, {"category": "fraud"})
    model["sorted"].update(noted.id, {"note": "seen"})
    agent = model.acting_as(wb.Principal("agent:helper", ["read", "write"]))
    agent["sorted"].update(theirs.id, {"category": "spam"})

    assert lane.crystallize(audit=0.0, **QUICK).approve().report["corrections"] == 1
    new = feed(model, [{"text": mine.data["text"]}, {"text": theirs.data["text"]}])
    assert list(new["category"]) == ["fraud", theirs.data["category"]]

    free = feed(model, [{"text": "please help refund today thanks order"}])
    assert list(free["path"]) == ["free"]
    model["sorted"].update(model["sorted"].query()[-1].id, {"category": "account"})
    lane.crystallize(audit=0.0, again=True, **QUICK).approve()
    assert list(feed(model, free[["text"]])["category"]) == ["account"]


def test_shadow_compares_newer_traffic_and_changes_nothing(model):
    lane, teacher = taught(model)
    proposal = lane.crystallize(**QUICK)
    assert proposal.shadow().fires == 0
    teacher.renamed = {"billing": "payments"}
    new = feed(model, tickets(90, seed=3))
    events = len(model.events())

    shadow = proposal.shadow()

    assert shadow.fires == 90 and shadow.coverage > 0.9 and 0.5 < shadow.agreement < 0.8
    assert set(shadow.mistakes["recorded.category"]) == {"payments"}
    assert set(new["path"]) == {"llm"} and len(model.events()) == events and lane.version == 1


def test_the_page_shows_the_evidence_and_keeps_text_as_text(model):
    lane, teacher = taught(model)
    proposal = lane.crystallize(**QUICK)
    saved = f"{1000 * 0.002 * proposal.coverage * 0.98:.2f} USD"
    for page in (repr(proposal), proposal._repr_html_()):
        assert f"{proposal.coverage:.1%}" in page and f"≥ {int(proposal.agreement * 100)}." in page
        assert saved in page and "pretend" in page and "Rules" in page

    teacher.renamed = {"billing": "<img src=x onerror=alert(1)>\x1b[2J\nApproved"}
    feed(model, tickets(20, seed=4))
    shadow = proposal.shadow()
    assert "&lt;img" in shadow._repr_html_() and "<img" not in shadow._repr_html_()
    assert "\\x1b[2J\\nApproved" in repr(shadow)


def test_prose_is_named_ranked_last_and_never_invented(model):
    taught(model, count=40)

    def writer(request):
        text = request.prompt.partition(": ")[2]
        return {"category": topic_of(text), "reply": f"Dear customer, about {text[::-1]}"}

    model.use_llm(wb.MockLLM(writer, pretend_usd_per_call=0.01), tier="high")
    lane = model.lane(
        "reply", reads="mail", llm="JSON: ${input.data.text}", tier="high", writes="out"
    )
    model.lane("copy", reads="a", writes="b")
    model["mail"].put(tickets(200))
    lane.start()
    model.settle()

    ranked = model.crystallization_candidates()
    assert list(ranked["lane"]) == ["triage", "reply"] and ranked["prose"][1] == ["reply"]
    assert list(ranked["could_save_usd"]) == pytest.approx([0.08, 0])
    with pytest.raises(wb.Refused, match="'reply' cannot be learned"):
        lane.crystallize(**QUICK)
    assert "will lack 'reply'" in repr(lane.crystallize(fields=["category"], **QUICK))


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({}, "free already"),
        ({"command": ["true"]}, "has effects"),
        ({"http": "https://example.com", "method": "DELETE"}, "has effects"),
        ({"llm": "${input}", "batch": 5}, "one token at a time"),
    ],
)
def test_a_lane_that_no_free_path_suits_says_why(model, options, why):
    with pytest.raises(wb.Refused, match=why):
        model.lane("lane", reads="in", **options).crystallize()
