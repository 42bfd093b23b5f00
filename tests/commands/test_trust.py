"""Tokens choose no program, secrets stay out of the store, and an executor can do only its job."""

from pathlib import Path

import pytest

import workbench as wb
from tests.commands.stage import GATED, pids_in
from tests.contract.stage import data
from workbench.operations import OPERATIONS

X, QUOTED = "${input.data.x}", "${quote(input.data.x)}"
SECRET = "pl4nted/S3cret+ZqXv9Kw7"


@pytest.fixture
def model(model, monkeypatch):
    monkeypatch.setenv("WORKBENCH_LOCAL_EXECUTOR", "0")
    return model


@pytest.mark.parametrize(
    "command",
    [
        [X],
        [f"./{X}.sh"],
        ["env", "A=1", X],
        ["timeout", "5", X],
        f"echo {X}",
        QUOTED,
        f"true && {QUOTED} now",
        f"echo $({QUOTED})",
        f'echo "{QUOTED}"',
        f"echo '{QUOTED}'",
        f"echo `echo {QUOTED}`",
        f"echo $(({QUOTED} + 1))",
        f"echo ${QUOTED}",
        rf"echo \\{QUOTED}",
        f"true # {QUOTED}",
        f"[[ {QUOTED} -gt 1 ]]",
        f"cat <<END\n{QUOTED}\nEND",
        f"eval echo {QUOTED}",
        f"bash -c {QUOTED}",
        f"ssh host echo {QUOTED}",
        ["/bin/bash", "-euo", "pipefail", "-c", f"echo {X}"],
        ["sudo", "-u", "web", "sh", "-lc", f"echo {X}"],
        ["docker", "exec", "web", "sh", "-c", f"echo {X}"],
        ["bash", X],
        ["python3", "-c", f"print({QUOTED})"],
        ["node", "-e", f"f('{X}')"],
        ["ssh", "-p", "22", "host", "restart", X],
        ["ssh", X, "uptime"],
        {"argv": ["sh"], "stdin": f"echo {X}"},
        {"argv": ["python", "-"], "stdin": X},
        {"argv": ["ls"], "env": {"PATH": X}},
        {"argv": ["./run"], "workingDir": X},
        {"toolId": X},
        ["curl", "${credentials.KEY}"],
        [],
    ],
    ids=str,
)
def test_a_command_that_would_run_a_tokens_text_is_refused_at_deploy(model, command):
    with pytest.raises(wb.Invalid, match=r"token|quote\(\)|credential|no program"):
        model.lane("c", reads="in", command=command)


def test_commands_that_only_pass_values_on_are_accepted(model):
    for command in [
        ["grep", "-c", X, "sh"],
        ["python3", "-u", "job.py", "-c", X],
        ["bash", "job.sh", X],
        ["env", f"A={X}", "job"],
        ["ssh", "--", X, "restart", QUOTED],
        f'cd {QUOTED} && echo "it\'s" --name={QUOTED} > {QUOTED} 2>&1; A={QUOTED} job # done',
        f"wc -c <<< {QUOTED}; echo $(basename {QUOTED}) \\${{HOME}}",
        {"argv": ["python3", "job.py"], "stdin": "${input.data}", "workingDir": "jobs"},
    ]:
        assert model.lane("c", reads="in", command=command).kind == "command"


def test_a_map_lane_cannot_splice_text_into_a_command_token(model):
    token = {"executor": "bash", "command": "exec", "args": {"command": f"echo {X}"}}
    with pytest.raises(wb.Invalid, match="quote"):
        model.lane("prepare", reads="in", map=token, writes="commands")
    token["args"]["command"] = f"echo {QUOTED}"
    model.lane("prepare", reads="in", map=token, writes="commands")


def stored_bytes(model):
    path = Path(model.connection.runner.store.address)
    files = [*path.parent.glob(f"{path.name}*"), *path.parent.glob(f"{path.name}-locks/*")]
    return b"".join(file.read_bytes() for file in files if file.is_file())


@pytest.mark.parametrize("status", [0, 1])
def test_a_secret_that_a_command_prints_is_stored_nowhere(stage, status):
    command = f"""
        printf %s "$KEY" > got; echo "$KEY $AS_HEADER"; printf %s "$KEY" | base64; echo "$KEY" >&2
        echo '{{"to": "{stage.side.id}", "data": {{"key": "'"$KEY"'"}}}}' > "$WORKBENCH_EMIT"
        exit {status}"""
    env = {"AS_HEADER": "Bearer ${credentials.KEY}"}
    made = stage.run(command, secrets={"KEY": SECRET}, env=env, emits=stage.side)
    assert Path("got").read_text() == SECRET
    assert made["stdout"] == "[redacted] Bearer [redacted]\n[redacted]\n"
    assert data(stage.side) == [{"key": "[redacted]"}] * (not status)
    assert b"ZqXv9Kw7" not in stored_bytes(stage.model)


def test_no_part_of_a_secret_shows_where_output_is_cut(stage):
    made = stage.run('yes "$KEY" | head -c 9000002; echo', secrets={"KEY": "ZqXv" * 20})
    # Only the last line, which the command itself has cut, holds some of it.
    assert made["stdoutCut"] and "Zq" not in made["stdout"].rstrip().rpartition("\n")[0]


def test_a_secret_that_is_replaced_while_its_command_runs_is_still_scrubbed(stage):
    lane = stage.lane(f'{GATED}; echo "$KEY"')
    lane.set_credentials(KEY=SECRET)
    stage.inbox.put({})
    lane.start()
    pids_in("began")
    lane.set_credentials(KEY="another-one")
    Path("go").touch()
    stage.model.settle(90)
    assert data(stage.out)[0]["stdout"] == "finished\n[redacted]\n"


def test_a_command_inherits_none_of_the_runners_secrets(stage):
    variables = stage.run(["env"])["stdout"]
    assert "PATH=" in variables
    assert "the-runners-own-key" not in variables and "WORKBENCH_VAULT" not in variables


def test_tokens_wait_for_a_missing_credential(stage):
    stage.inbox.put({})
    lane = stage.lane(["true"], env={"A": "${credentials.KEY}"}).start()
    assert lane.diagnose().reason == "no_provider"
    lane.set_credentials(KEY=SECRET)
    assert SECRET not in repr(lane.dry_run())
    stage.model.settle(90)
    assert stage.out.count() == 1


class Remote:
    """Speaks an executor's side of the protocol, and runs nothing."""

    def __init__(self, model, name):
        self.call = model.acting_as(wb.Principal(f"client:{name}", {"execute"})).connection.call

    def poll(self, serial, holding=(), key=None):
        asked = {"worker": "w", "serial": serial, "holding": list(holding), "ending": []}
        return self.call("executor.poll", asked | {"slots": 9, "seconds": 0}, key=key)["orders"]

    def report(self, order, **ending):
        told = {"worker": "w", "attempt": order["attempt"], "endings": [{"exitCode": 0, **ending}]}
        self.call("executor.report", told)


def test_an_executor_gets_only_the_commands_and_secrets_addressed_to_it(model):
    for name in ("build", "deploy", "local", "*"):
        model.lane(f"on-{name}", reads=name, command=["true"], executor=name)
        model[f"on-{name}"].set_credentials(KEY=f"key-of-{name}")
        model[name].put({})
    model.lane("ask", reads="build", llm="Hello")
    model.start()
    orders = Remote(model, "build").poll(1)
    assert {(o["lane"], o["commands"][0]["env"]["KEY"]) for o in orders} == {
        ("on-build", "key-of-build"),
        ("on-*", "key-of-*"),
    }
    assert Remote(model, "local").poll(1) == []
    with pytest.raises(wb.Refused, match="no longer holds"):
        Remote(model, "deploy").report(orders[0])
    assert model["on-deploy"].diagnose().reason == "no_executor"


def test_an_executor_can_call_nothing_else_and_no_other_worker_gets_a_command(model):
    model.lane("c", reads="in", command=["true"]).start()
    model["in"].put({})
    for name, operation in OPERATIONS.items():
        if operation.right and not name.startswith("executor."):
            with pytest.raises(wb.Refused, match="lacks the"):
                Remote(model, "build").call(name)
    with pytest.raises(wb.Refused, match="only an executor"):
        model.connection.call("work.claim", {"lane": "c", "worker": "w"})
    asked = {"worker": "w", "serial": 1, "offers": [{"lane": "c"}], "holding": [], "seconds": 0}
    assert model.connection.call("work.poll", asked)["fires"] == []


def test_the_model_keeps_no_order_and_scrubs_what_an_executor_did_not(model):
    model.lane("c", reads="in", command=["true"], writes="out").start().set_credentials(KEY=SECRET)
    model["in"].put({})
    remote = Remote(model, "build")
    with pytest.raises(wb.Invalid, match="idempotency key"):
        remote.poll(1, key="keep-the-reply")
    remote.report(remote.poll(2)[0], stdout=f'"{SECRET}"')
    assert data(model["out"])[0]["parsedStdout"] == "[redacted]"
    assert b"ZqXv9Kw7" not in stored_bytes(model)


def test_an_order_that_never_arrived_is_given_out_again_and_one_that_did_is_not(model):
    model.lane("c", reads="in", command=["true"], writes="out").start()
    model["in"].put({})
    remote = Remote(model, "build")
    [lost] = remote.poll(1)
    [arrived] = remote.poll(3)
    assert remote.poll(2) == remote.poll(4, holding=[arrived["attempt"]]) == []
    with pytest.raises(wb.Refused, match="no longer holds"):
        remote.report(lost)
    remote.report(arrived)
    assert list(model.fires().attempts) == [1]
