import json
import os
import sys
import time

import psutil
import pytest

import workbench as wb
from tests.server.harness import Server
from workbench.server import tunnel

URL = "https://four-plain-test-words.trycloudflare.com"
WORKS = f"""
say("INF Terms of use: https://www.cloudflare.com/website-terms/")
say("INF Requesting new quick Tunnel on trycloudflare.com...")
say("INF |  {URL}    |")
for _ in range(5000):
    say("INF more than a pipe holds " + "." * 40)
Path(__file__).with_name("drained").touch()
time.sleep(120)
"""


@pytest.fixture
def cloudflared(tmp_path, monkeypatch):
    """Makes a stand-in the only program on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        program = tmp_path / "cloudflared"
        program.write_text(
            f"#!{sys.executable} -S\n"
            "import json, os, signal, sys, time\n"
            "from pathlib import Path\n"
            "Path(__file__).with_name('run').write_text(json.dumps([os.getpid(), *sys.argv[1:]]))\n"
            "def say(line): print(line, file=sys.stderr)\n" + script
        )
        program.chmod(0o755)
        return lambda: json.loads((tmp_path / "run").read_text())

    return install


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_tunnel_gives_its_url_and_ends_with_its_block(cloudflared, tmp_path):
    run = cloudflared(WORKS)

    with tunnel.opened("http://127.0.0.1:1") as url:
        wait_for((tmp_path / "drained").exists)
        pid, *arguments = run()
        assert psutil.pid_exists(pid)

    assert url == URL
    assert arguments[0] == "tunnel" and arguments[-2:] == ["--url", "http://127.0.0.1:1"]
    assert not psutil.pid_exists(pid)


def test_a_cloudflared_that_fails_is_quoted(cloudflared):
    cloudflared("""sys.exit('failed: Post "https://api.trycloudflare.com/tunnel": no such host')""")

    with pytest.raises(wb.Refused, match=r"stopped without .* no such host"), tunnel.opened("x"):
        pass


def test_a_missing_cloudflared_is_named(cloudflared):
    with pytest.raises(wb.Refused, match="not on PATH"), tunnel.opened("x"):
        pass


def test_a_killed_server_leaves_no_tunnel_even_one_that_ignores_sigterm(cloudflared, tmp_path):
    run = cloudflared("signal.signal(signal.SIGTERM, signal.SIG_IGN)" + WORKS)

    with Server(os.environ["WORKBENCH_HOME"], "shop", options=["--tunnel"]) as server:
        with server.open("shop") as m:
            assert m.webhook("orders", writes="in").url == f"{URL}/hooks/shop/orders"
        assert run()[-1] == server.url
        server.kill()

    wait_for(lambda: not psutil.pid_exists(run()[0]))
