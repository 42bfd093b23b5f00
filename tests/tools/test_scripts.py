import json
import shutil
import subprocess

import pytest

import workbench as wb
from workbench.tools import command_for

AWKWARD = 'it\'s "quoted" $(touch x) `id` ${HOME}\nsecond line Grüße'


def failure_of(tool, *given, **options):
    with pytest.raises(wb.WorkbenchError) as failed:
        tool.call(*given, **options)
    return failed.value.facts


def test_a_lane_gives_a_script_its_input_and_arguments_as_text(m, own):
    source = (
        "import json, sys; print(json.dumps({'in': json.load(sys.stdin), 'argv': sys.argv[1:]}))"
    )
    tool = m.add_tool(own("echo"), script=source)
    arguments = ["${input.data.text}", "${input.data.n}"]
    m.lane(own("x"), reads=own("in"), tool=tool, args=arguments, writes=own("out")).start()
    m[own("in")].put(data := {"text": AWKWARD, "n": 2**70})
    m.settle(60)
    [token] = m[own("out")].query()
    assert token.data == data | {"in": data, "argv": [AWKWARD, str(2**70)]}


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("echo '{\"a\": 1}'", {"a": 1}),
        ('echo \'[{"a": 1}, {"a": 2}]\'', [{"a": 1}, {"a": 2}]),
        ("echo null", None),
        ("true", {}),
        ("echo 42", {"value": 42}),
        ('echo "$GREETING"; echo ignored >&2', {"value": "hello"}),
    ],
)
def test_what_a_shell_script_prints_is_its_answer(m, own, source, answer):
    tool = m.add_tool(own("t"), script=source, runtime="sh", env={"GREETING": "hello"})
    assert tool.call() == answer


def test_failures_have_codes(m, own):
    def script(source, **options):
        return m.add_tool(own("t"), script=source, runtime="sh", **options)

    assert failure_of(script("echo broken >&2; exit 3"))["cause"] == "exit_code"
    assert failure_of(script("sleep 60", timeout_ms=100))["cause"] == "timeout"
    own_code = failure_of(script("""echo '{"error": "No stock.", "cause": "sold_out"}'; exit 1"""))
    assert (own_code["cause"], own_code["error"]) == ("sold_out", "No stock.")


def test_python_scripts_get_thirty_seconds_unless_told(model):
    model.add_tool("python", script="pass")
    model.add_tool("patient", script="pass", timeout_ms=90_000)
    model.add_tool("shell", script="true", runtime="sh")
    setup = model.connection.runner.resources
    limits = [
        command_for(setup, t, [], {}, "", None).timeout for t in ("python", "patient", "shell")
    ]
    assert limits == [30, 90, 600]
    assert command_for(setup, "python", [], {}, "", 5).timeout == 5


def test_a_credential_reaches_a_script_and_is_scrubbed(m, own):
    tool = m.add_tool(own("t"), script='echo "${#KEY} $KEY"', runtime="sh")
    tool.set_credentials(KEY="planted-secret")
    assert tool.call() == {"value": "14 [redacted]"}


def test_a_named_function_of_a_script_is_called_without_its_main_block(m, own):
    source = "def add(given):\n  return {'sum': sum(given)}\nif __name__ == '__main__':\n  1 / 0"
    assert m.add_tool(own("t"), script=source, function="add").call([1, 2]) == {"sum": 3}


def test_a_command_token_runs_a_global_script(m, own):
    m.add_tool(own("t"), script='echo "{\\"got\\": \\"$1 $WHO\\"}"', runtime="sh", scope="global")
    m.lane(own("run"), reads=own("in"), command=True, writes=own("out")).start()
    args = {"toolId": own("t"), "argv": ["hello"], "env": {"WHO": "you"}}
    m[own("in")].put({"kind": "command", "executor": "script", "command": "invoke", "args": args})
    m.settle(60)
    assert m[own("out")].query()[0].data["parsedStdout"] == {"got": "hello you"}


def test_a_lane_follows_its_tool_from_a_net_to_a_script(m, own):
    m.add_tool(own("t"), net=(own("asked"), own("answered")))
    m.lane(own("x"), reads=own("in"), tool=own("t"), writes=own("out")).start()
    m[own("in")].put({})
    with pytest.warns(wb.WorkbenchWarning):
        m.settle(60)
    with pytest.raises(wb.Refused, match="wait for answers"):
        m.add_tool(own("t"), script="echo script", runtime="sh")

    m.lane(own("net"), reads=own("asked"), map={"value": "net"}, writes=own("answered")).start()
    m.settle(60)
    m.add_tool(own("t"), script="echo script", runtime="sh")
    m[own("in")].put({})
    m.settle(60)
    assert [token.data["value"] for token in m[own("out")].query()] == ["net", "script"]


def test_a_container_gets_input_and_credentials_but_no_secret_as_an_argument(m, own):
    tool = m.add_tool(
        own("t"), image="tiny", command=["go"], options=["--network=none"], env={"A": "b"}
    )
    tool.set_credentials(KEY="planted-secret")
    seen = tool.call({"n": 1}, args=[AWKWARD])
    assert seen["argv"][:3] == ["run", "--rm", "--interactive"]
    assert seen["argv"][-4:] == ["--network=none", "tiny", "go", AWKWARD]
    assert "--env=A=b" in seen["argv"] and "KEY" in seen["passed"]
    assert "redacted" not in json.dumps(seen)
    assert seen["stdin"] == {"n": 1}


def test_a_container_that_times_out_is_killed(m, own, engines):
    assert failure_of(m.add_tool(own("t"), image="slow", timeout_ms=200))["cause"] == "timeout"
    assert [file.name[:10] for file in (engines / "killed").iterdir()] == ["workbench-"]


def test_tokens_wait_for_an_image_that_cannot_run(m, own):
    m.add_tool(own("t"), image="absent", engine="docker")
    lane = m.lane(own("x"), reads=own("in"), tool=own("t"), writes=own("out")).start()
    m[own("in")].put({})
    with pytest.warns(wb.WorkbenchWarning, match="image not known"):
        m.settle(60)
    assert lane.parked().empty

    m.add_tool(own("t"), image="tiny", engine="docker")
    m.settle(60)
    assert m[own("out")].count() == 1


def test_podman_runs_an_image_and_leaves_no_container(request, tmp_path, monkeypatch):
    if not request.config.getoption("--long"):
        pytest.skip("Running real containers is part of --long.")
    if not (shutil.which("podman") and shutil.which("runc")):
        pytest.skip("podman and runc are not installed.")
    wrapper = tmp_path / "bin" / "podman"
    wrapper.parent.mkdir()
    private = f"--root {tmp_path}/store --runroot /tmp/{tmp_path.name[-20:]} --storage-driver vfs"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("podman")} {private} --runtime runc "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    files = "/bin/sh /bin/cat /bin/sleep"
    libraries = f"$(ldd {files} | grep -o '/[^ ]*\\.so[^ ]*' | sort -u)"
    subprocess.run(
        f"tar -ch {files} {libraries} | podman import - localhost/tiny", shell=True, check=True
    )

    options = ["--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    image = {"image": "localhost/tiny", "options": options}
    with wb.open(tmp_path / "model.db") as model:
        report = 'echo "{\\"in\\": $(cat), \\"key\\": \\"${#KEY} $KEY\\"}"'
        tool = model.add_tool("t", command=["/bin/sh", "-c", report], **image)
        tool.set_credentials(KEY="planted-secret")
        assert tool.call({"text": AWKWARD[:20]}) == {
            "in": {"text": AWKWARD[:20]},
            "key": "14 [redacted]",
        }

        slow = model.add_tool("t", command=["/bin/sleep", "60"], timeout_ms=3000, **image)
        assert failure_of(slow)["cause"] == "timeout"
        assert subprocess.check_output(["podman", "ps", "--quiet"]) == b""

        missing = model.add_tool("t", image="localhost/none", options=["--pull=never"])
        with pytest.raises(wb.Refused, match="image not known"):
            missing.call()
