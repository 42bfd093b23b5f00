"""Agent lanes that come from a compact net, or from a client that is not Python."""

import json

import pytest

import workbench as wb
from tests.agents.scripts import DONE, data, script
from workbench.formats.net_file import read_net

CHARTER = "# Café\nAnswer ${task.data.job}.\n"


def compact_net(folder, **agent):
    lane = {"id": "a", "kind": "agent", "reads": {"task": "in"}, "writes": {"out": "out"}}
    for name in ("nets", "charters"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    path = folder / "nets" / "crew.net.json"
    path.write_text(json.dumps({"net": "crew", "transitions": [lane | {"agent": agent}]}))
    return path


@pytest.mark.parametrize(
    ("charter", "encoding"),
    [("cook", "utf-8"), ("charters/cook.md", "utf-8-sig"), ("../charters/cook.md", "utf-16")],
)
def test_a_charter_is_the_agents_task(model, tmp_path, charter, encoding):
    path = compact_net(tmp_path, charter=charter, autoEmit=True)
    (tmp_path / "charters" / "cook.md").write_text(CHARTER, encoding, newline="\r\n")
    requests = script(model, DONE)
    lane = model.deploy(*read_net(path).inscriptions)
    model["in"].put({"job": "it"})
    lane.fire()
    assert requests[0].prompt == "# Café\nAnswer it.\n" and "CREATE_TOKEN" in requests[0].tools
    assert data(model, "out") == [{"summary": "done"}]


def test_a_compact_agent_emits_nothing_unless_asked(tmp_path):
    [lane] = read_net(compact_net(tmp_path, nl="Go.")).inscriptions
    assert (lane["emit"], lane["action"]["maxIterations"]) == ([], 12)


def test_a_charter_is_never_read_from_outside_the_pack(tmp_path):
    (tmp_path / "diary.md").write_text("private")
    with pytest.raises(wb.Invalid, match="no charter"):
        read_net(compact_net(tmp_path / "pack", charter="../../diary.md"))


def test_lane_add_takes_an_agent(model):
    requests = script(model, DONE)
    lane = {"lane": "a", "agent": "Go.", "writes": "out", "options": {"role": "rw"}}
    model.connection.call("lane.add", lane)
    model["a"].fire()
    assert "CREATE_TOKEN" in requests[0].tools and data(model, "out") == [{"summary": "done"}]
