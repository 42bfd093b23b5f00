"""Crystallizing through a remote connection."""

import json

import pytest

import workbench as wb
from tests.crystal.desk import QUICK, Teacher, feed, tickets, topic_of, triage
from tests.llm.servers import LlmServer
from tests.mcp_server.agent import over_http


def test_the_server_runs_the_free_path_with_and_without_the_kernel(server, remote):
    with server.open(remote.name) as kernel:

        @kernel.lane(reads="inbox", writes="sorted", name="triage", concurrency=4)
        def label(ticket):
            return {"category": topic_of(ticket["text"]), "text": ticket["text"]}

        def texts(count, **options):
            return [{"text": ticket["text"]} for ticket in tickets(count, **options)]

        feed(kernel, texts(160))
        assert list(remote.crystallization_candidates()["lane"]) == ["triage"]
        proposal = remote["triage"].crystallize(audit=0.2, **QUICK)
        assert proposal.shadow().fires == 0
        assert proposal.approve().status == "approved"
        assert set(feed(kernel, texts(80, seed=1, hard=0.2))["path"]) == {"free", "audit", "python"}
        assert len(remote.events(types="free_path.audited")) > 0

    with pytest.warns(wb.WorkbenchWarning, match="No running kernel"):
        new = feed(remote, texts(10, seed=2, hard=1) + texts(100, seed=3))
    assert (new["path"] == "free").sum() > 90 and (new["status"] == "waiting").sum() >= 10
    assert proposal.rollback().status == "rolled back"


def test_an_llm_lane_is_crystallized_under_a_server_but_not_by_an_mcp_client(server, remote):
    teacher = Teacher()
    with LlmServer("ollama", lambda call: json.dumps(teacher.answer(call.prompt))) as llm:
        remote.use_llm("ollama:stand-in", base_url=llm.url)
        lane = triage(remote).start()
        feed(remote, tickets(130))
        query = f"catalog=full&model={remote.name}"
        with over_http(server.url, server.credential("admin", [remote.name]), query) as agent:
            proposed = agent("crystallize", lane="triage", **QUICK)
            assert not {"proposal_approve", "proposal_reject"} & agent.tools().keys()
        assert lane.crystallize(**QUICK).approve().id == proposed["id"]

        asked = len(llm.prompts)
        new = feed(remote, tickets(60, seed=1, hard=0.2))
        assert (new["path"] == "free").sum() > 30
        assert len(llm.prompts) - asked == (new["path"] != "free").sum()
