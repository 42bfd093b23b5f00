"""Crystallizing through a remote connection."""

import pytest

import workbench as wb
from tests.crystal.desk import QUICK, feed, tickets, topic_of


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
