import json
import os
import random
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Literal

import pytest
from rich.cells import cell_len

import workbench as wb
from workbench.cli import COMMANDS, OPERATION_GROUPS, catalog
from workbench.home import home
from workbench.operations import OPERATIONS, operation

COMMAND = [sys.executable, "-m", "workbench.cli"]


@pytest.fixture(params=["name", "path", "postgres", "server"])
def anywhere(request, monkeypatch):
    """The flags for a new model, and the model, which this process or the server runs."""
    kind, name, more = request.param, uuid.uuid4().hex, {}
    target = {"name": name, "path": str(request.getfixturevalue("tmp_path") / "m.db")}.get(kind)
    if target is None:
        host, more = request.getfixturevalue(kind), {"name": name}
        target = host.url
    if kind == "server":
        monkeypatch.setenv("WORKBENCH_CREDENTIAL", host.credential("admin"))
    with wb.open(target, **more) as model:
        yield ["--model", target, *(["--name", name] if more else [])], model


def test_a_net_is_built_run_and_read_alike_wherever_the_model_is(workbench, anywhere):
    flags, model = anywhere
    Path("rows.csv").write_text("n;note\r\n2;é\r\n3;b\r\n", encoding="utf-8-sig")
    template = '{"n": "${input.data.n * 2}"}'

    for ended in (
        workbench("lane add double --reads in --writes out --map", template, *flags),
        workbench("lane start double", *flags),
        workbench('place put in {"n":1} --idempotency-key k', *flags),
        workbench('place put in {"n":1} --idempotency-key k', *flags),
        workbench("place load in rows.csv", *flags),
        workbench("model settle --seconds 60", *flags),
        workbench("place export out out.json", *flags),
    ):
        assert (ended.status, ended.err) == (0, "")
    assert "Pass --again" in workbench("place load in rows.csv", *flags).out
    assert json.loads(Path("out.json").read_text()) == [{"n": 2}, {"n": 4}, {"n": 6}]
    assert workbench("place count out --json --arcql", "$.n > 2", *flags).json == 2
    assert workbench("backup", flags[1], "copy.db", *flags[2:]).status == 0
    assert "Did you mean 'double'" in workbench("lane stop duble", *flags).err
    assert model["out"].count() == 3


def test_a_misspelt_model_is_never_created(workbench, anywhere):
    flags, _ = anywhere
    flags[-1] = flags[-1].replace(".db", "x.db") if flags[-1].endswith(".db") else flags[-1] + "x"
    for _ in range(2):
        ended = workbench("place add in --json", *flags)
        assert (ended.status, ended.out) == (1, "")
        assert "no model" in ended.err


def test_the_model_is_the_flags_the_environments_or_the_only_one(workbench, monkeypatch):
    def meant(*flags):
        return workbench("model overview --json", *flags).json["name"]

    assert "model create" in workbench("model ids").err
    workbench("model create one")
    assert meant() == "one"
    assert workbench("model ids --name two").status == 1
    assert workbench("model ids --model", "").status == 1

    workbench("model create two")
    assert "already" in workbench("model create two").err
    assert "'one', 'two'" in workbench("model ids").err
    assert {row["name"] for row in workbench("models --json").json} == {"one", "two"}
    monkeypatch.setenv("WORKBENCH_MODEL", "two")
    assert (meant(), meant("--model", "one")) == ("two", "one")
    assert workbench("model ids --name one").status == 1


def test_every_operation_has_a_command_with_help(workbench):
    catalog.verbs.cache_clear()
    commands = {path.partition(":")[2] for panel in COMMANDS.values() for path in panel}
    assert commands.isdisjoint(catalog.groups())
    assert catalog.groups() >= OPERATION_GROUPS.keys()
    assert {row["operation"] for row in workbench("call --json").json} == OPERATIONS.keys()
    for name in OPERATIONS:
        assert workbench(f"call {name} --describe --json").json["description"]
        if name.partition(".")[0] in catalog.groups():
            words = name.replace(".", " ").replace("_", "-")
            assert f"Usage: workbench {words} " in workbench(f"{words} --help").out


def test_a_new_operation_is_a_command_with_no_more_work(workbench, support, monkeypatch):
    monkeypatch.setitem(OPERATIONS, "shop.re_order", None)

    @operation("shop.re_order", "read")
    def echo(
        call,
        count: int,
        tags: list[str],
        size: Literal["s", "l"] = "s",
        ids: list[int] | None = None,
        wrap: bool = True,
        name: str | None = None,
        extra: dict[str, int] | None = None,
        secret: str | None = None,
    ):
        """Order it again."""
        return [count, tags, size, ids, wrap, name, extra, secret]

    monkeypatch.setattr(catalog, "verbs", catalog.from_registry)
    line = 'shop re-order 3 a b --size l --ids 1,2 3 --no-wrap --arg-name 7 --extra {"x":1} --json'

    assert workbench(line, "--ask-secret", stdin=b"s3cret\n").json == (
        [3, ["a", "b"], "l", [1, 2, 3], False, "7", {"x": 1}, "s3cret"]
    )
    assert "Order it again." in workbench("shop --help").out
    assert workbench("shop re-order three a").status == 2
    assert workbench("shop re-order 3 a --secret s3cret").status == 2


def test_json_comes_from_an_argument_a_file_or_standard_input(workbench, support):
    Path("notepad.json").write_text('[{"n": "é"}]', encoding="utf-16")
    workbench('place put in [{"n":1},{"n":2}]')
    workbench("place put in @notepad.json")
    workbench("place put in -", stdin=b'{"n": 3}\r\n{"n": 4}\r\n')
    workbench('call place.put {"place":"in","items":[{"n":5}]}')

    for bad, cause in [
        ("{'n':1}", "double quotes"),
        ('{"n":1,"n":2}', "repeated"),
        ("notepad.json", "@notepad.json"),
        ("@notepad.jsn", "Did you mean"),
        ("", "empty"),
    ]:
        ended = workbench("place put in --json", bad)
        assert (ended.status, ended.out) == (1, "")
        assert cause in ended.err
    assert [token.data["n"] for token in support["in"].query()] == [1, 2, "é", 3, 4, 5]


def test_a_page_says_that_there_is_more_and_all_fetches_it(workbench, support):
    support["in"].put([{"n": n} for n in range(250)])
    first = workbench("place query in")
    assert len(first.out.splitlines()) == 101
    cursor = first.err.split("'")[1]
    assert workbench(f"place query in --json --cursor {cursor}").json["tokens"][0]["id"] == 101

    for flags in ("--all", "--all --limit 7"):
        tokens = workbench(f"place query in --json {flags}").json["tokens"]
        assert [token["data"]["n"] for token in tokens] == list(range(250))
        ids = workbench(f"history events --json --since 1h {flags}").json["columns"]["id"]
        assert ids == list(support.events().id)
        assert len(workbench(f"history trail --json {flags}").json["events"]) == len(ids)


def test_it_runs_no_lanes_and_says_so_when_nobody_else_does(workbench, support):
    support["in"].put({"n": 1})
    assert "No process runs" in workbench("lane start double").err
    assert workbench("model settle").status == 1
    assert support["out"].count() == 0

    with wb.open("support"):
        assert workbench('place put in {"n":2}').err == ""
        assert workbench("model settle --seconds 60").status == 0


def test_a_fire_that_fails_fails_the_command(workbench, support):
    support["in"].put([{"n": 1}, {}])

    assert workbench("lane fire double").status == 0
    failed = workbench("lane fire double --json")
    assert (failed.status, json.loads(failed.out)["status"]) == (1, "parked")


@pytest.mark.parametrize(
    "line", ["lnae", "lane strat x", "lane start", "--model m lane", "work claim", "tail -n -1"]
)
def test_a_malformed_command_exits_with_2(workbench, line):
    ended = workbench(line)
    assert (ended.status, ended.out) == (2, "")


def test_secrets_are_never_taken_from_the_command_line(workbench, support, monkeypatch):
    def kept():
        return support.connection.runner.resources.secrets("double")

    monkeypatch.setenv("B", "from-env")
    assert workbench("lane set-credentials double A", stdin=b"piped \r\n").status == 0
    assert workbench("lane set-credentials double B --from-env").status == 0
    assert kept() == {"A": "piped ", "B": "from-env"}

    for mistake in ("A=hunter2", "A hunter2", "hunter2 --from-env", "A"):
        ended = workbench(f"lane set-credentials double {mistake}")
        assert ended.status == 1
        assert "hunter2" not in ended.out + ended.err
    workbench("lane set-credentials double A --remove")
    assert kept() == {"B": "from-env"}


def test_users_text_is_shown_and_never_obeyed(workbench, support):
    hostile = "\x1b]0;title\x07\x9b2J\r\n\u202e[bold]x[/]"
    support["in"].put({hostile: hostile, "nested": [{"a": hostile}], "at": 1_700_000_000})
    support.add_place("labelled", hostile)

    for line in ("place query in", "model overview", "lane dry-run double", "history lineage 1"):
        assert "[bold]x[/]" in workbench(line).out
        for ended in (workbench(line), workbench(line, "--json")):
            assert ended.out.replace("\n", "").isprintable()
    assert workbench("place query in --json").json["tokens"][0]["data"][hostile] == hostile
    assert workbench("place count in", hostile).err.replace("\n", "").isprintable()
    assert "1700000000" in workbench("place query in").out
    assert f"{support.events().at[0, 'at']:%Y-%m-%d %H:%M:%S}Z" in workbench("history events").out


def test_a_table_fits_the_terminal_and_says_when_it_cut_a_cell(workbench, support, monkeypatch):
    chance = random.Random(1)
    texts = ["".join(chance.choices("ab 日本", k=chance.randrange(90))) + "." for _ in range(40)]
    support["in"].put([{"a": a, "b": b} for a, b in zip(texts[:20], texts[20:], strict=True)])
    assert all(text in workbench("place query in").out for text in texts[:3])

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for width in (40, 61, 80):
        monkeypatch.setenv("COLUMNS", str(width))
        *lines, notice = workbench("place query in").out.splitlines()
        assert max(map(cell_len, lines)) <= width
        assert "was cut" in notice
    wide = workbench("place query in --wide").out
    assert all(text in wide for text in texts)
    assert "…" not in wide


def test_a_closed_pipe_is_quiet(support):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, "models"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_stale_or_damaged_list_of_operations_is_made_again():
    def fresh():
        catalog.verbs.cache_clear()
        return catalog.verbs()

    expected, path = fresh(), home() / "cache" / "operations.json"
    assert fresh().keys() == expected.keys()
    for content in ('["of other source", {}]', "[", ""):
        path.write_text(content)
        assert fresh() == expected


def test_help_loads_no_registry():
    code = (
        "import sys, workbench.cli as c; c.main(['--help']); assert 'pydantic' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
