"""A proposed change is a token, and a person's decision applies it once."""

import pytest

import workbench as wb
from tests.crystal.desk import QUICK, taught

EVERY_RIGHT = ["read", "write", "control", "design", "admin"]


@pytest.fixture
def m(address):
    with wb.open(**address) as model:
        model.lane("scale", reads="in", map={"n": "${input.data.n * 2}"}, writes="out").start()
        yield model
        model.verify()


def tripled(m):
    return m["scale"].inscription | {"action": {"template": {"n": "${input.data.n * 3}"}}}


def test_a_persons_decision_applies_a_proposal_once(m):
    proposal = m.acting_as(wb.Principal("agent:steward", EVERY_RIGHT)).propose(tripled(m), "More")
    assert m["scale"].version == 1 and "* 3" in repr(proposal) and "agent:steward" in repr(proposal)

    m.proposal(proposal.id).approve("Fine").approve()

    m["in"].put({"n": 1})
    m.settle()
    assert m["scale"].version == 2 and m["out"].query()[0].data == {"n": 3}
    [decision] = m["workbench-decisions"].query()
    assert decision.data["note"] == "Fine" and decision.meta["author"].startswith("user:")
    assert m.proposal(proposal.id).rollback().status == "rolled back"
    assert m["scale"].inscription == m["scale"].versions()["inscription"][0]


def test_it_is_refused_once_the_base_has_moved(m):
    proposal = m.propose(tripled(m))
    m.deploy(m["scale"].inscription | {"priority": 1})
    with pytest.raises(wb.Refused, match="made for version 1"):
        proposal.approve()
    assert proposal.status == "stale" and m["scale"].version == 2


def test_an_approval_is_bound_to_the_version_that_was_seen(m):
    proposal = m.propose(tripled(m))
    edited = {"inscription": tripled(m) | {"priority": 9}}
    m["workbench-proposals"].update(proposal.id, edited)
    with pytest.raises(wb.Refused, match="you saw version 1"):
        proposal.approve()
    assert "priority" in m.proposal(proposal.id).approve().changes


def test_a_rejected_proposal_stays_rejected(m):
    proposal = m.propose(tripled(m)).reject("No")
    with pytest.warns(wb.WorkbenchWarning, match="rejected by user:"):
        proposal.approve()
    assert m["scale"].version == 1 and list(m.proposals()["status"]) == ["rejected"]


def test_a_lane_may_propose_but_only_people_decide(m):
    new = m["scale"].inscription | {"id": "second", "action": {"template": {}}}
    m.lane("steward", reads="ideas", writes="workbench-proposals").start()
    m["ideas"].put([{"inscription": new, "base": 0}, {"inscription": "nonsense"}])
    m.settle()
    [proposed] = m.proposals()["id"]

    for name in ("agent:helper", "mcp:someone"):
        with pytest.raises(wb.Refused, match="Only a person"):
            m.acting_as(wb.Principal(name, EVERY_RIGHT)).proposal(proposed).approve()
    with pytest.raises(wb.Refused, match="may watch it"):
        m.lane("forger", reads="ideas", writes="workbench-decisions")
    proposal = m.proposal(proposed).approve()
    assert not m["second"].running
    with pytest.raises(wb.Refused, match="is a record"):
        m["workbench-decisions"].put({"proposal": proposed})
    with pytest.raises(wb.Refused, match="is a record"):
        m["workbench-decisions"].delete("FROM $")
    assert proposal.rollback().status == "rolled back" and "second" not in m


def test_a_free_path_cannot_go_round_the_approval(model):
    lane, _ = taught(model)
    proposal = lane.crystallize(**QUICK)
    [token] = model["workbench-proposals"].query()
    with pytest.raises(wb.Refused, match="Nobody has approved"):
        model.deploy(token.data["inscription"])

    smuggled = {"inscription": token.data["inscription"] | {"priority": 9}}
    model["workbench-proposals"].update(token.id, smuggled)
    assert "priority" in repr(model.proposal(token.id))
    assert lane.crystallize(**QUICK).approve().id != proposal.id
    assert "priority" not in lane.inscription
