import json
import signal
import subprocess
import sys
from contextlib import ExitStack

from tests.server.harness import Server


def events_of(ended):
    return [json.loads(line) for line in ended.out.splitlines()]


def test_it_begins_with_the_last_events_that_match(workbench, support):
    support["in"].put([{"n": 1}, {"n": 2}, {}])
    for _ in range(3):
        support["double"].fire()
    support["in"].put([{"n": n} for n in range(1500)])

    def shown(flags):
        return events_of(workbench(f"tail --no-follow --json {flags}"))

    ids = list(support.events().id)
    assert [event["id"] for event in shown("")] == ids[-10:]
    assert [event["id"] for event in shown("--after 2")] == ids[2:]
    assert len(shown("--since 1h")) == len(ids)
    assert shown("-n 0") == []
    assert [e["type"] for e in shown("--type fire -n 2")] == ["fire.succeeded", "fire.parked"]
    assert [e["type"] for e in shown("--place out")] == ["place.added", *["fire.succeeded"] * 2]
    assert "lane=double" in workbench("tail --no-follow --lane double").out
    assert "Did you mean 'double'" in workbench("tail --lane duble").err
    assert "Did you mean 'fire.failed'" in workbench("tail --no-follow --type fire.faild").err


def test_it_misses_and_repeats_nothing_across_a_servers_death(tmp_path, monkeypatch, open_ports):
    with Server(tmp_path / "home", "m") as server, ExitStack() as stack:
        open_ports.add(server.port)
        model = stack.enter_context(server.open("m"))
        monkeypatch.setenv("WORKBENCH_CREDENTIAL", server.credential("reader"))
        inbox = model.add_place("in")
        ids = inbox.put({})
        flags = ["--json", "--type=token", f"--model={server.url}"]
        with subprocess.Popen(
            [sys.executable, "-m", "workbench.cli", "tail", *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as tail:
            try:
                seen = [tail.stdout.readline()]
                server.kill()
                assert "Trying again" in tail.stderr.readline()
                server.start()
                for _ in range(2):
                    ids += inbox.put({})
                    seen.append(tail.stdout.readline())
                tail.send_signal(signal.SIGINT)
                rest, notes = tail.communicate(timeout=60)
            finally:
                tail.kill()

    assert [json.loads(line)["token"] for line in seen] == ids
    assert (rest, tail.returncode) == ("", 130)
    assert "Connected again" in notes
