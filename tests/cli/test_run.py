import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import workbench as wb


def lane(id, source, target, **action):
    return {
        "id": id,
        "kind": "llm" if "prompt" in action else "map",
        "presets": {"input": {"placeId": source}},
        "postsets": {"out": {"placeId": target}},
        "action": action,
    }


DOUBLE = lane("double", "in", "out", template={"n": "${input.data.n * 2}"})
ASK = lane("ask", "in", "out", prompt="${input.data.n}")
RUN = "run net.json --load in=in.csv --export out=out.json"


def exported(name="out.json"):
    return json.loads(Path(name).read_text())


@pytest.fixture(autouse=True)
def rows(tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\n2\n3\n")


@pytest.fixture
def llm(serve):
    """A server that echoes the prompt, and the flags that choose it."""

    def start(answer=lambda call: json.dumps({"said": call.prompt})):
        server = serve("ollama", answer=answer)
        return server, f" --llm ollama:tiny --base-url {server.url}"

    return start


@pytest.mark.parametrize("net", [DOUBLE, [DOUBLE]], ids=["one", "list"])
def test_a_net_runs_from_file_to_file_and_leaves_nothing_else(workbench, save, net):
    save("net.json", net)
    ended = workbench(RUN)
    assert (ended.status, ended.err) == (0, "")
    assert exported() == [{"n": 2}, {"n": 4}, {"n": 6}]
    assert {path.name for path in Path().iterdir()} == {"net.json", "in.csv", "out.json"}


def test_running_again_in_a_kept_model_pays_nothing_and_adds_nothing(workbench, save, llm):
    server, flags = llm()
    save("net.json", ASK)
    for _ in range(2):
        assert workbench(f"{RUN}{flags} --model kept").status == 0
        assert exported() == [{"said": "1"}, {"said": "2"}, {"said": "3"}]
    assert len(server.calls) == 3


def test_a_model_can_be_kept_on_either_store(workbench, save, address):
    save("net.json", DOUBLE)
    name = ["--name", address["name"]] if "name" in address else []
    assert workbench(RUN, "--model", address["target"], *name).status == 0
    with wb.open(**address) as model:
        assert model["out"].count() == 3


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("--export out=out.pdf", "must end in one of"),
        ("--export out=in.csv/more.csv", "Cannot write"),
        ("--export out=in.csv", "already reads or writes"),
        ("--export in=out.json", "already reads or writes"),
        ("--export outt=more.csv", "Did you mean 'out'"),
        ("--export out", "PLACE=FILE"),
        ("--load inn=in.csv", "Did you mean 'in'"),
        ("--load in=gone.csv", "gone.csv"),
        ("--option encodng=utf-8", "Did you mean 'encoding'"),
        ("--option out:sheet=A", "applies to no --load"),
        ("--option key=id", "no key 'id'"),
        ("--timeout 0", "above 0"),
    ],
)
def test_a_mistake_is_named_before_anything_is_paid(workbench, save, llm, mistake, message):
    server, flags = llm()
    save("net.json", ASK)
    ended = workbench(f"{RUN}{flags} {mistake}")
    assert ended.status == 1
    assert message in ended.err
    assert not server.calls
    assert {path.name for path in Path().iterdir()} == {"net.json", "in.csv"}


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ([], "there is no net"),
        ([7], "inscription 1"),
        ([DOUBLE, DOUBLE], "2 lanes have the id 'double'"),
        ([DOUBLE, {"id": "think", "kind": "agent"}], "needs a 'prompt'"),
        ({"net": "n", "transitions": [{"id": "sh", "kind": "agent"}]}, "needs 'agent'"),
        ({"net": {"places": {}}}, "only the drawing"),
        (ASK, "--llm chooses"),
    ],
)
def test_a_net_that_cannot_run_is_refused_plainly(workbench, save, net, message):
    save("net.json", net)
    ended = workbench(RUN)
    assert ended.status == 1
    assert message in ended.err


def test_one_bad_lane_deploys_none_and_loads_nothing(workbench, save):
    save("net.json", [DOUBLE, lane("bad", "out", "end", template="${nobody.data}")])
    assert workbench(f"{RUN} --model kept").status == 1
    with wb.open("kept") as model:
        assert model.events().empty


def test_load_options_reach_the_files_that_they_name(workbench, save):
    save("net.json", DOUBLE)
    Path("names.csv").write_bytes("id,name\n7,Zoë\n".encode("cp1252"))
    line = f"{RUN} --load out=names.csv"
    assert "--option NAME=VALUE" in workbench(line).err
    assert workbench(f"{line} --option out:encoding=cp1252 --option out:text=id").status == 0
    assert exported()[0] == {"id": "7", "name": "Zoë"}


def test_blocked_work_is_explained_and_the_rest_is_exported(workbench, save):
    save("net.json", DOUBLE)
    save("more.json", [{"m": 4}])
    ended = workbench(f"{RUN} --load in=more.json")
    assert ended.status == 1
    assert "Lane 'double'" in ended.err
    assert "input.data.n" in ended.err
    assert len(exported()) == 3


def test_work_that_waits_for_a_tick_is_not_called_done(workbench, save):
    save("net.json", DOUBLE | {"schedule": {"type": "interval", "intervalMs": 3_600_000}})
    ended = workbench(RUN)
    assert ended.status == 1
    assert "next tick" in ended.err


def test_a_run_that_times_out_says_so(workbench, save):
    save("net.json", lane("spin", "in", "in", template={"n": 1}) | {"maxVisits": 10**9})
    ended = workbench("run net.json --load in=in.csv --export in=out.json --timeout 0.2")
    assert ended.status == 1
    assert "not done after 0.2 s" in ended.err
    assert len(exported()) == 3


def test_answers_that_were_paid_for_outlive_an_unfinished_run(workbench, save, llm):
    server, flags = llm()
    ask = lane("ask", "in", "said", prompt="${input.data.n}")
    save("net.json", [ask, lane("next", "said", "out", template={"n": "${input.data.typo}"})])
    ended = workbench(RUN + flags)
    assert ended.status == 1
    kept = ended.err.split("--model ")[1].split()[0]

    save("net.json", [ask, lane("next", "said", "out", template={"n": "${input.data.said}"})])
    assert workbench(f"{RUN}{flags} --model {kept}").status == 0
    assert exported() == [{"n": "1"}, {"n": "2"}, {"n": "3"}]
    assert len(server.calls) == 3


def test_a_terminated_run_exports_what_it_has(workbench, save, llm):
    asked, terminated = threading.Event(), threading.Event()

    def answer(call):
        if call.prompt == "2":
            asked.set()
            terminated.wait(30)
        return json.dumps({"said": call.prompt})

    _, flags = llm(answer)
    save("net.json", ASK)
    command = [sys.executable, "-m", "workbench.cli", *(RUN + flags).split()]
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert asked.wait(30)
        process.send_signal(signal.SIGTERM)
        terminated.set()
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert exported()[:2] == [{"said": "1"}, {"said": "2"}]


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from workbench.cli import main; main(['run', '--help']);"
        "sys.exit(len({'sqlalchemy', 'pandas', 'pydantic', 'jupyterlab'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "--export" in done.stdout) == (0, True)


def test_a_net_may_run_commands(workbench, save):
    arcs = {"presets": {"input": {"placeId": "in"}}, "postsets": {"out": {"placeId": "out"}}}
    action = {"argv": ["echo", "${input.data.word}"]}
    save("net.json", {"id": "say", "kind": "command", "action": action, **arcs})
    save("in.json", [{"word": "$(hello)"}])

    assert workbench("run net.json --load in=in.json --export out=out.json").status == 0
    assert json.loads(Path("out.json").read_text())[0]["stdout"] == "$(hello)\n"
