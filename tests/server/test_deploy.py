"""The commands of the compose file and the Dockerfile, run as plain processes."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import yaml

import workbench as wb
from workbench.connection import records

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]


def test_only_loopback_is_published_and_the_executor_shares_nothing_but_its_credential():
    def shared(part, *others):
        names = {name: {it.split(":")[0] for it in SERVICES[name][part]} for name in others}
        own = {it.split(":")[0] for it in SERVICES["executor"][part]}
        return own & set().union(*names.values())

    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert shared("volumes", "server", "postgres") == set()
    assert shared("environment", "server", "postgres") == set()
    assert shared("networks", "postgres") == set()
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith(
        "${POSTGRES_PASSWORD:?"
    )


def test_the_services_run_a_command_on_the_executor(postgres, tmp_path):
    model = uuid.uuid4().hex
    local = {
        "${MODEL:-main}": model,
        "--host=0.0.0.0": "--port=0",
        "postgresql://workbench@postgres/workbench": postgres.url,
        "/executor/": f"{tmp_path}/",
        "$$": "$",
    }

    def localized(text):
        return re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], text)

    def start(name, **more):
        service = SERVICES[name]
        given = {key: localized(it) for key, it in service.get("environment", {}).items() if it}
        env = os.environ | {key: it for key, it in given.items() if "${" not in it} | more
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        command = list(map(localized, service["command"]))
        process = stack.enter_context(subprocess.Popen(command, env=env, cwd=tmp_path))
        stack.callback(process.terminate)
        return process

    with ExitStack() as stack:
        server = start("server")
        assert [start("enrol").wait() for _ in range(2)] == [0, 0]
        while not records.running():
            assert server.poll() is None
            time.sleep(0.05)
        url = local["http://server:8765"] = records.running()[0].url
        executor = start("executor", WORKBENCH_HOME=str(tmp_path / "elsewhere"))

        check = json.loads(re.search(r"^ +CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])
        code = check[2].replace("8765", url.rpartition(":")[2])
        assert subprocess.run([sys.executable, check[1], code]).returncode == 0

        with wb.open(url, name=model) as m:
            m.lane("where", reads="in", command=["pwd"], writes="out").start()
            m["in"].put({})
            while not (done := m["out"].query()):
                assert executor.poll() is None
                time.sleep(0.05)
        assert done[0].data["stdout"].strip() == str(tmp_path)

    assert (server.returncode, executor.returncode) == (0, 0)
