import json
import time

import psutil
import pytest

from tests.agents.scripts import data
from tests.keyless.standins import (
    claude_fails,
    claude_says,
    codex_fails,
    codex_says,
    item,
    settle_until,
)

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")

SAYS = {"claude-code": claude_says, "codex": codex_says}


def ask(model, llm, text="hello", **options):
    model.use_llm(llm)
    places = {"reads": "in", "writes": "out", "errors": "failed"}
    lane = model.lane("ask", llm="${input.data.text}", **places | options)
    model["in"].put({"text": text})
    lane.start()
    model.settle(30)
    return lane


@pytest.mark.parametrize("provider", SAYS)
def test_a_program_answers_from_stdin_with_none_of_our_secrets(
    model, programs, provider, monkeypatch
):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "WORKBENCH_CREDENTIAL", "DATABASE_URL"):
        monkeypatch.setenv(name, "hidden-value")
    program = programs[provider]
    program.replies(SAYS[provider]("no idea"), SAYS[provider]({"topic": "tea"}))
    schema = {"type": "object", "required": ["topic"]}
    ask(model, f"{provider}:big", "$(touch x) --help", schema=schema, system="Be brief.")

    assert data(model, "out") == [{"text": "$(touch x) --help", "topic": "tea"}]
    assert "$(touch x) --help" in program.saw("stdin") and "--model=big" in program.argv()
    assert not any("touch" in word or "brief" in word for word in program.argv())
    assert "hidden-value" not in program.saw("env")
    assert "cannot be used" in program.saw("stdin", 1)
    [fire] = model.fires().to_dict("records")
    assert (fire["llm"], fire["input_tokens"], fire["output_tokens"]) == (
        f"{provider}:big",
        230,
        14,
    )
    costs = model.fires()["cost_usd"]
    assert costs.isna().all() if provider == "codex" else costs.sum() == pytest.approx(0.004)


def test_claude_code_is_started_with_nothing_of_its_own(model, claude):
    claude.replies(claude_says("hi"))
    ask(model, "claude-code", "/login @/etc/hostname", system="Be brief.")

    assert claude.option("--tools") == claude.option("--setting-sources") == ""
    assert {"--safe-mode", "--strict-mcp-config", "--disable-slash-commands"} < set(claude.argv())
    assert not any(word.startswith("--model") for word in claude.argv())
    assert "CLAUDE_CODE_DISABLE_ATTACHMENTS=1" in claude.saw("env")
    assert not claude.saw("stdin").startswith("/") and claude.saw("system") == "Be brief."
    assert "workbench-programs-" in claude.saw("cwd")


def test_codex_has_no_tools_and_an_answer_that_used_one_is_dropped(model, codex):
    codex.replies(codex_says("the file says...", item("command_execution", command="ls")))
    ask(model, "codex")

    assert codex.option("--sandbox") == "read-only" and codex.argv()[-1] == "-"
    off = {"--ignore-user-config", "features.shell_tool=false", 'web_search="disabled"'}
    assert off < set(codex.argv()) and "CODEX_EXEC_SERVER_URL=none" in codex.saw("env")
    assert data(model, "out") == [] and data(model, "failed")[0]["cause"] == "tool_call"


@pytest.mark.parametrize(
    ("provider", "reply", "advice"),
    [
        ("claude-code", claude_fails("Not logged in · Please run /login"), "claude auth login"),
        ("claude-code", claude_fails("You've hit your session limit · resets 1am"), "usage limit"),
        ("claude-code", "echo \"error: unknown option '--safe-mode'\" >&2; exit 1", "Update it"),
        ("claude-code", claude_fails("Something new went wrong"), "not available"),
        ("codex", codex_fails("unexpected status 401 Unauthorized"), "codex login"),
        ("codex", codex_fails("You've hit your usage limit. Try again at 3 PM."), "usage limit"),
        ("codex", "exit 0", "gave no result"),
    ],
)
def test_tokens_wait_out_a_program_that_cannot_answer(model, programs, provider, reply, advice):
    programs[provider].replies(reply)
    lane = ask(model, provider)
    assert advice in lane.diagnose().message
    assert (model["in"].count(), data(model, "failed")) == (1, [])

    programs[provider].replies(SAYS[provider]({"ok": True}))
    settle_until(model, lambda: model["out"].count() == 1)


def test_a_missing_program_is_waited_for(model, claude):
    claude.uninstall()
    assert "not on the PATH" in ask(model, "claude-code:sonnet").diagnose().message
    claude.replies(claude_says("hi"))
    claude.install()
    model.settle(30)
    assert data(model, "out") == [{"text": "hello", "value": "hi"}]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([claude_fails("Prompt is too long")], "too_long"),
        ([claude_says("{", stop_reason="max_tokens")], "cut_off"),
        ([claude_fails("API Error: 400"), claude_says("OK")], "llm_error"),
    ],
)
def test_a_failure_of_one_prompt_fails_its_token(model, claude, replies, cause):
    claude.replies(*replies)
    ask(model, "claude-code", retry=1)
    assert data(model, "failed")[0]["cause"] == cause


def test_the_reported_cost_counts_against_the_budget(model, claude):
    claude.replies(claude_says("hi", total_cost_usd=9.999))
    lane = ask(model, "claude-code:sonnet")
    model["in"].put({"text": "more"})
    model.settle(30)
    assert (lane.diagnose().reason, claude.runs) == ("budget", 1)


def test_a_time_out_ends_the_whole_tree(model, codex):
    child = codex.folder / "child"
    codex.replies(f"setsid sleep 600 & echo $! > {child}; wait")
    ask(model, "codex", timeout_ms=1500, retry=1)
    assert data(model, "failed")[0]["cause"] == "timeout"

    def lives():
        try:
            return psutil.Process(int(child.read_text())).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while lives():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("provider", "binary"), [("claude-code", "claude"), ("codex", "codex")])
def test_an_agents_tools_stay_ours(model, programs, provider, binary):
    def calling(name, **arguments):
        return SAYS[provider]({"tool_calls": [{"name": name, "arguments": arguments}]})

    program = programs[provider]
    program.replies(
        SAYS[provider]('{"tool_calls": [{"name": "CREATE_TOKEN", '),
        calling("Bash", command="id"),
        calling("CREATE_TOKEN", placePath="notes", tokenData={"n": 1}),
        calling("DONE", summary="noted"),
    )
    model.add_place("notes")
    action = {"nl": "Note it.", "role": "rw", "llmMode": "bash", "binary": binary}
    lane = model.lane("worker", reads="in", writes="out", agent=action).start()
    model["in"].put({})
    model.settle(30)

    assert (data(model, "notes"), data(model, "out")) == ([{"n": 1}], [{"summary": "noted"}])
    calls = lane.transcript().query("kind == 'tool'")
    assert list(calls["cause"].fillna("")) == ["bad_arguments", "unknown_tool", "", ""]
    told = json.loads(program.saw("stdin", 3).rpartition("\n")[2])
    assert told[-1]["results"][0]["ok"] is True
