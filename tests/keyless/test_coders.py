import pytest

import workbench as wb
from tests.agents.scripts import data
from tests.keyless.standins import claude_fails, claude_says, codex_says, item, settle_until

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")

LIMIT = "You've hit your weekly limit"


def deploy(model, coder="claude-code:opus", **options):
    usual = {"prompt": "Fix: ${input.data.bug}", "cwd": "/clones", "allowed_tools": ["Bash"]}
    return model.lane("dev", reads="in", writes="out", coder=coder, **usual | options)


def test_a_coder_works_in_its_folder_and_another_can_replace_it(model, claude, codex, tmp_path):
    (shop := tmp_path / "clones" / "shop").mkdir(parents=True)
    where = {"cwd": f"{tmp_path}/clones/${{input.data.repo}}"}

    def fix(bug, repo="shop"):
        model["in"].put({"bug": bug, "repo": repo})
        model.settle(60)

    denied = [{"tool_name": "Bash", "tool_input": {"command": "git push"}}]
    claude.replies("touch one; " + claude_says("Fixed.", num_turns=9, permission_denials=denied))
    lane = deploy(model, allowed_tools=["Read", "Edit", "Bash(git diff *)"], **where).start()
    fix("typo")
    assert (shop / "one").exists() and claude.saw("stdin") == "Fix: typo"
    assert claude.option("--tools") == "Read,Edit,Bash"
    assert claude.argv()[-3:] == ["Read(./**)", "Edit(./**)", "Bash(git diff *)"]
    [done] = data(model, "out")
    assert (done["summary"], done["denied"], done["costUsd"]) == ("Fixed.", ["Bash"], 0.002)
    assert list(model.fires()["cost_usd"]) == [0.002]

    for elsewhere in ("../..", "shop/../..", "/etc", ""):
        fix("escape", elsewhere)
    assert (len(lane.parked()), claude.runs) == (4, 1)
    model["in"].delete("FROM $")

    claude.replies(claude_fails(LIMIT))
    fix("waits")
    assert "usage limit" in lane.diagnose().message and len(lane.parked()) == 0

    codex.uninstall()
    codex.replies("touch two; " + codex_says("Done.", item("file_change")))
    deploy(model, "codex", allowed_tools=["Bash", "Edit"], **where)
    model.settle(60)
    assert "PATH of the executor" in lane.diagnose().message
    codex.install()
    settle_until(model, lambda: model["out"].count() == 2)
    assert (shop / "two").exists() and codex.option("--sandbox") == "workspace-write"
    assert data(model, "out")[1].keys() == done.keys()

    claude.replies(claude_fails(LIMIT, num_turns=30))
    deploy(model, **where)
    fix("half done")
    assert "Look at what it has changed" in lane.parked()["error"][0]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"coder": "claud-code"}, "Did you mean 'claude-code'"),
        ({"allowed_tools": None}, "needs a 'prompt', a 'workingDir' and its 'allowedTools'"),
        ({"allowed_tools": ["--help"]}, "is not a tool"),
        ({"allowed_tools": ["Bash(${input.data.x})"]}, "a token would choose"),
        ({"coder": "codex", "allowed_tools": ["Bash(git *)"]}, "cannot be held to"),
        ({"coder": "codex", "allowed_tools": ["Read"]}, "Add 'Bash'"),
        ({"cwd": "${input.data.folder}"}, "could work anywhere"),
        ({"prompt": "${credentials.KEY}"}, "a credential goes only"),
        ({"stdin": "x"}, "Leave out 'stdin'"),
    ],
)
def test_a_coder_that_could_not_be_bounded_is_refused(model, options, advice):
    with pytest.raises(wb.Invalid, match=advice):
        deploy(model, **options)
