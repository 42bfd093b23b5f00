"""Stand-ins for `claude` and `codex`: shell scripts that record a run and print a set reply."""

import json
import os
import shlex
import shutil

SCRIPT = """#!/bin/sh
PATH=/usr/bin:/bin
here={here}
n=0; while ! mkdir "$here/run$n" 2>/dev/null; do n=$((n + 1)); done
printf '%s\\0' "$@" > "$here/run$n/argv"
env > "$here/run$n/env"; pwd > "$here/run$n/cwd"; cat > "$here/run$n/stdin"
if [ -f system.txt ]; then cp system.txt "$here/run$n/system"; fi
if [ -f "$here/reply$n" ]; then . "$here/reply$n"; else . "$here/reply"; fi
"""


class StandIn:
    def __init__(self, folder, binary):
        self.folder, self.path = folder / binary, folder / "bin" / binary
        self.folder.mkdir()
        self.path.write_text(SCRIPT.format(here=shlex.quote(str(self.folder))))
        self.path.chmod(0o755)

    def uninstall(self):
        self.path.rename(self.folder / "away")

    def install(self):
        (self.folder / "away").rename(self.path)

    def replies(self, *scripts):
        """For the runs to come. The last is repeated."""
        for number, script in enumerate(scripts[:-1], self.runs):
            (self.folder / f"reply{number}").write_text(script)
        (self.folder / "next").write_text(scripts[-1])
        (self.folder / "next").replace(self.folder / "reply")

    @property
    def runs(self):
        return len(list(self.folder.glob("run*")))

    def saw(self, what, run=0):
        return (self.folder / f"run{run}" / what).read_text()

    def argv(self, run=0):
        return self.saw("argv", run).split("\0")[:-1]

    def option(self, name, run=0):
        return self.argv(run)[self.argv(run).index(name) + 1]


def only_stand_ins(folder, monkeypatch):
    """The PATH holds nothing else, so a real program can never be reached."""
    (folder / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder / "bin"))
    programs = StandIn(folder, "claude"), StandIn(folder, "codex")
    assert [shutil.which(p.path.name) for p in programs] == [os.fspath(p.path) for p in programs]
    return programs


def settle_until(model, condition):
    """A retry that was already under way may still meet the outage that has just ended."""
    for _ in range(5):
        model.settle(60)
        if condition():
            return
    raise AssertionError(model.settle(60))


def prints(*lines, status=0):
    words = " ".join(shlex.quote(json.dumps(line)) for line in lines)
    return f"printf '%s\\n' {words}; exit {status}"


def _text(answer):
    return answer if isinstance(answer, str) else json.dumps(answer)


def claude_says(answer, status=0, **more):
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 5,
        "output_tokens": 7,
    }
    result = {"type": "result", "subtype": "success", "is_error": False, "num_turns": 1}
    result |= {"result": _text(answer), "total_cost_usd": 0.002, "usage": usage}
    return prints(result | more, status=status)


def claude_fails(error, **more):
    return claude_says(error, 1, **{"is_error": True, "total_cost_usd": 0, "usage": {}} | more)


def item(kind, **more):
    return {"type": "item.completed", "item": {"id": "item_0", "type": kind, **more}}


def codex_says(answer, *before):
    usage = {"input_tokens": 115, "cached_input_tokens": 100, "output_tokens": 7}
    return prints(
        {"type": "thread.started", "thread_id": "t"},
        {"type": "error", "message": "Reconnecting... 1/5"},
        item("agent_message", text="Let me see."),
        *before,
        item("agent_message", text=_text(answer)),
        {"type": "turn.completed", "usage": usage},
    )


def codex_fails(error):
    return prints({"type": "turn.failed", "error": {"message": error}}, status=1)
