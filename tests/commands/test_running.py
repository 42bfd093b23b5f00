"""What a command lane passes to a program, and what it makes of the program's end."""

import json
import os
import random
import signal
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.commands.stage import GATED, is_running, pids_in, until
from tests.contract.stage import data

HOSTILE = (
    "a'b\"c $(touch owned) `touch owned`; touch owned\n| touch owned # \\ ${input.data.x} * é\n"
)


def script(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)


def test_a_result_has_plain_fields_beside_those_of_the_input(each_stage):
    script("probe.sh", '#!/bin/sh\necho "{\\"up\\": \\"$1\\"}"; echo slow >&2')
    made = each_stage.run(["./probe.sh", "${input.data.name}"], {"name": "web"})
    assert made.pop("durationMs") >= 0
    assert made == {
        "name": "web",
        "success": True,
        "exitCode": 0,
        "stdout": '{"up": "web"}\n',
        "stderr": "slow\n",
        "parsedStdout": {"up": "web"},
    }


def test_a_relative_program_is_found_from_where_the_lane_was_written(stage, monkeypatch):
    script("here.sh", "#!/bin/sh\npwd -P")
    written_in, lane = Path.cwd(), stage.lane(["./here.sh"])
    monkeypatch.chdir("/")
    stage.inbox.put({})
    assert lane.fire().outputs[0]["data"]["stdout"] == f"{written_in}\n"


def test_a_lane_from_another_machine_does_not_work_on_the_executors_folder(stage):
    made = stage.run({"argv": ["ls"], "localDir": "/no/such/folder"})
    assert (made["exitCode"], made["stdout"]) == (0, "")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (["printf", "%s", "${input.data.text}"], {}),
        (["cat"], {"stdin": "${input.data.text}"}),
        ('printf %s "$TEXT"', {"env": {"TEXT": "${input.data.text}"}}),
        ("printf %s ${quote(input.data.text)} | cat", {}),
        (["sh", "-c", 'printf %s "$1"', "sh", "${input.data.text}"], {}),
    ],
    ids=["argv", "stdin", "env", "quote", "shell argument"],
)
def test_a_tokens_text_reaches_a_command_as_text(stage, command, options):
    dice = random.Random(7)
    texts = [HOSTILE, "", *("".join(dice.choices(HOSTILE, k=30)) for _ in range(5))]
    stage.inbox.put([{"text": text} for text in texts])
    stage.lane(command, **options).start()
    stage.model.settle(90)
    assert [token["stdout"] for token in data(stage.out)] == texts
    assert not Path("owned").exists()


@pytest.mark.parametrize(
    ("command", "token", "cause", "says"),
    [
        ("echo so far; echo no disk >&2; exit 3", {}, "exit_code", "status 3: no disk"),
        ("kill -9 $$", {}, "signal", "SIGKILL"),
        (["no-such-program"], {}, "not_found", "PATH"),
        (["ls -l"], {}, "not_found", "item of its own"),
        ({"argv": ["ls"], "workingDir": "gone"}, {}, "not_found", "no folder"),
        (["/etc/passwd"], {}, "cannot_start", "chmod"),
        (["echo", "${input.data.a}"], {"a": "nul\0"}, "cannot_start", "stdin"),
        (["echo", "${input.data.a}"], {"a": "x" * 3_000_000}, "cannot_start", "stdin"),
        (["echo", "${input.data.a}"], {}, "missing_path", "default("),
        ({"argv": ["echo", "3"], "output": "json"}, {}, "bad_result", "JSON object"),
        ('echo oops > "$WORKBENCH_EMIT"', {}, "bad_emit", "Line 1"),
        ("""echo '{"to": "never", "data": {}}' > "$WORKBENCH_EMIT" """, {}, "bad_emit", "postset"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_has_a_typed_cause_and_is_not_repeated(stage, command, token, cause, says):
    error = stage.run(command, token)
    assert (error["cause"], error["attempts"]) == (cause, 1)
    assert says in error["error"]
    if cause == "exit_code":
        assert (error["exitCode"], error["stdout"], error["stderr"]) == (3, "so far\n", "no disk\n")


def test_a_lane_with_retry_repeats_a_failed_command_under_one_key(stage):
    command = "echo $WORKBENCH_IDEMPOTENCY_KEY >> keys; [ $(wc -l < keys) -eq 3 ]"
    assert stage.run(command, retry={"maxAttempts": 3, "backoffMs": 10})["success"]
    first, *others = Path("keys").read_text().split()
    assert others == [first] * 2


@pytest.mark.parametrize(
    ("printed", "made"), [('{"a": 1}', [1]), ('[{"a": 1}, {"a": 2}]', [1, 2]), ("", [])]
)
def test_json_output_is_routed_as_a_functions_result_is(stage, printed, made):
    stage.inbox.put({"n": 0})
    stage.lane(["echo", printed], output="json").fire()
    assert data(stage.out) == [{"n": 0, "a": a} for a in made]


def test_a_script_emits_with_its_fire_or_not_at_all(each_stage):
    stage = each_stage
    line = json.dumps({"to": stage.side.id, "data": {"found": 1}})
    emit = f"""printf '%s\\r\\n\\n' '{line}' '{line}' >> "$WORKBENCH_EMIT"; """
    assert stage.run(emit + "false", emits=stage.side)["cause"] == "exit_code"
    assert data(stage.side) == []
    assert stage.run(emit + "true", emits=stage.side)["success"]
    assert data(stage.side) == [{"found": 1}] * 2


def test_large_output_reads_back_whole_and_larger_is_marked_as_cut(stage):
    assert stage.run("seq 300000")["stdout"] == "".join(f"{n}\n" for n in range(1, 300001))
    made = stage.run("echo first; head -c 50000000 /dev/zero; echo last")
    assert made["stdoutCut"] and "[cut from 50,000,011 bytes]" in made["stdout"]
    assert made["stdout"].startswith("first\n") and made["stdout"].endswith("last\n")
    error = stage.run("head -c 9000000 /dev/zero >&2; false")
    assert "[cut from 9,000,000 bytes]" in error["stderr"] and len(error["stderr"]) < 17_000


def test_output_that_is_not_utf8_is_kept_readable(stage):
    assert stage.run(r"printf 'caf\351'")["stdout"] == "caf\ufffd"


TREE = f"""
echo begun
sleep 600 & echo $! >> pids
env -i "$0" -c 'echo $$ >> pids; exec /bin/sleep 600' &
{sys.executable} -I -S -c '
import os, time
if not os.fork():
    os.setsid(); open("pids", "a").write(f"{{os.getpid()}}\\n"); time.sleep(600)'
echo $$ >> pids; wait
"""


def test_cancelling_ends_the_whole_tree_and_only_retry_runs_it_again(each_stage):
    stage = each_stage
    stage.inbox.put({})
    lane = stage.lane(TREE, errors=None).start()
    pids = pids_in("pids", 4)
    assert lane.cancel() == 1
    until(lambda: not any(map(is_running, pids)))
    [parked] = lane.parked().to_dict("records")
    assert (parked["cause"], parked["outcome"]) == ("cancelled", "unknown")
    stage.lane(["true"])
    assert lane.diagnose().reason == "parked"
    assert lane.retry() == 1
    until(stage.out.count)


def test_a_time_out_ends_even_a_command_that_ignores_the_request(stage):
    error = stage.run("trap '' TERM; echo $$; sleep 600", timeout_ms=1000)
    assert (error["cause"], error["outcome"]) == ("timeout", "unknown")
    assert not is_running(int(error["stdout"]))


def test_commands_run_side_by_side_up_to_the_concurrency_and_one_can_be_cancelled(stage):
    ids = stage.inbox.put([{"n": n} for n in range(4)])
    lane = stage.lane(GATED, concurrency=3).start()
    pids_in("began", 3)
    assert list(stage.model.executors().running) == [3]
    assert lane.cancel(ids[1]) == 1
    Path("go").touch()
    stage.model.settle(90)
    assert sorted(token["n"] for token in data(stage.out)) == [0, 2, 3]


@pytest.mark.parametrize("verb", ["stop", "remove"])
def test_stopping_or_removing_a_lane_lets_its_command_finish(stage, verb):
    stage.inbox.put([{}, {}])
    lane = stage.lane(GATED).start()
    pids_in("began")
    getattr(lane, verb)()
    Path("go").touch()
    stage.model.settle(90)
    assert (stage.inbox.count(), stage.out.count()) == (1, 1)


def test_a_service_that_a_command_starts_lives_on_and_may_write(stage):
    service = "(until [ -e go ]; do sleep 0.05; done; echo late; touch wrote; exec sleep 600) &"
    pid = int(stage.run(service + " echo $!")["stdout"])
    try:
        Path("go").touch()
        until(Path("wrote").exists)
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_scheduled_command_runs_on_its_ticks(stage):
    stage.lane(["echo", "tick"], reads=None, schedule="50ms").start()
    until(lambda: stage.out.count() >= 2)


def test_only_firing_runs_a_command(stage):
    stage.inbox.put({"name": "made"})
    lane = stage.lane(["touch", "${input.data.name}"], idempotent=True)
    assert lane.dry_run().request["argv"] == ["touch", "made"]
    with pytest.raises(wb.Refused, match="dry_run"):
        lane.preview()
    assert not Path("made").exists()
    assert lane.fire().status == "succeeded" and Path("made").exists()


def exec_token(text, **more):
    arguments = {"command": text, **more}
    return {"kind": "command", "id": text, "executor": "bash", "command": "exec", "args": arguments}


def test_a_command_token_says_what_to_run(stage):
    Path("sub").mkdir()
    token = exec_token(
        'echo "[\\"$WHO\\", \\"${PWD##*/}\\"]"; echo noise >&2',
        env={"WHO": "me"},
        workingDir="sub",
        captureStderr=False,
    )
    made = stage.run(True, token)
    assert (made["status"], made["parsedStdout"], made["stderr"]) == ("SUCCESS", ["me", "sub"], "")
    assert json.loads(made["batchResults"])[0]["exitCode"] == 0
    assert stage.run(True, exec_token("sleep 600", timeoutMs=50))["cause"] == "timeout"
    assert stage.run(True, {"executor": "bash"})["cause"] == "bad_command"


def test_a_lane_with_its_own_command_does_not_obey_a_command_token(stage):
    assert stage.run(["echo", "mine"], exec_token("echo theirs"))["stdout"] == "mine\n"


def test_a_batch_runs_every_command_and_counts_them(stage):
    stage.inbox.put([exec_token(text) for text in ("echo a", "exit 4", "echo c")])
    stage.lane(True, batch=10).fire()
    [error] = data(stage.failed)
    counts = [error[name] for name in ("totalCommands", "successCount", "failedCount", "exitCode")]
    assert counts == [3, 2, 1, 4]
    assert [row["stdout"] for row in json.loads(error["batchResults"])] == ["a\n", "", "c\n"]


def test_a_token_invokes_a_script_of_the_catalog(stage):
    stage.model.add_tool("shout", script="import sys; print(sys.argv[1].upper())")
    token = {"executor": "script", "command": "invoke", "args": {"toolId": "shout", "argv": ["a"]}}
    assert stage.run(True, token)["stdout"] == "A\n"
    token["args"]["toolId"] = "whisper"
    assert stage.run(True, token)["cause"] == "no_tool"


def test_a_compact_net_runs_its_command_tokens(stage):
    from workbench.formats import compact

    lane = {"id": stage.id, "kind": "command", "reads": {"input": stage.inbox.id}}
    lane["writes"] = {"log": stage.out.id, "other": stage.side.id}
    [inscription] = compact.parse({"net": "n", "transitions": [lane]}).inscriptions(str)
    stage.inbox.put(exec_token("""echo '{"to": "other", "data": {}}' > $WORKBENCH_EMIT"""))
    assert stage.model.deploy(inscription).fire().status == "succeeded"
    assert (data(stage.out)[0]["status"], data(stage.side)) == ("SUCCESS", [{}])
