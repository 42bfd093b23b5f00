"""Notebooks are played by an IPython shell, so that functions have cells for their source."""

import subprocess
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb
from tests.server.harness import Server


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])

    def run(*cells, **names):
        config = Config(HistoryManager=Config(enabled=False))
        shell = InteractiveShell(config=config, user_ns=dict(names))
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()

    yield run
    InteractiveShell.clear_instance()


HELPERS = """
import functools, os, urllib.parse
import collections as c
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from math import pi
Row = dict

@dataclass
class Shape:
    r: int
    def grown(self):
        return Circle(self.r + 1)

class Circle(Shape):
    def area(self):
        return round(pi * self.r**2, 2)

@functools.cache
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def marked(function):
    def wrapper(text):
        return f"<{function(text)}>"
    return wrapper

@marked
def quoted(text):
    return urllib.parse.quote(text)

half = lambda n: n / 2
"""

FUNCTIONS = {
    "helpers": '''
@m.lane(name=x, reads=a, writes=out, errors=out, save=save)
def f(row: Row) -> Row:
    print("noise", {"not": "the result"}); os.system("echo more noise")
    display(open(os.devnull).read())
    text = """two
    lines"""
    return {"area": Shape(row["n"]).grown().area(), "fib": fib(20), "quoted": quoted(text),
            "half": half(row["n"]), "count": c.Counter("aab"), "big": 2**80, "nan": float("nan"),
            "when": datetime(2020, 1, 2, tzinfo=UTC), "cents": Decimal("0.10"), "ü": (1, 2)}
''',
    "a list or None": """
@m.lane(name=x, reads=a, writes=out, save=save)
def f(row):
    return [{"i": i} for i in range(row["n"])] if row["n"] > 1 else None
""",
    "async": """
import asyncio
@m.lane(name=x, reads=a, writes=out, save=save)
async def f(row):
    await asyncio.sleep(0)
    return {"n": -row["n"]}
""",
    "aliases by name": """
@m.lane(name=x, reads={"left": a, "right": b}, writes=out, save=save)
def f(right, left):
    return {"difference": right["n"] - left["n"]}
""",
    "aliases in order": """
@m.lane(name=x, reads={"z": a, "y": b}, watches={"o": {"place": out + "?", "optional": True}},
        writes=out, save=save)
def f(first, second, third):
    return {"difference": second["n"] - first["n"], "third": third}
""",
    "a batch": """
@m.lane(name=x, reads=a, batch=10, writes=out, save=save)
def f(frame):
    return frame.assign(share=frame["n"] / frame["n"].sum())
""",
    "errors": """
@m.lane(name=x, reads=a, writes=out, errors=out, save=save)
def f(row):
    return row["missing"] if row["n"] == 1 else "no token"
""",
}


@pytest.mark.parametrize("case", FUNCTIONS)
def test_a_saved_function_gives_what_it_gave_in_the_notebook(m, own, notebook, case):
    def results(save):
        ids = {name: own(f"{name}-{save}") for name in ("x", "a", "b", "out")}
        m.add_place(ids["a"]).put([{"n": 1}, {"n": 3}])
        m.add_place(ids["b"]).put([{"n": 10}, {"n": 50}])
        notebook(HELPERS, FUNCTIONS[case], m=m, save=save, **ids)
        assert m[ids["x"]].kind == ("tool" if save else "python")
        m.settle(60)
        return [
            {field: v for field, v in token.data.items() if field not in ("lane", "traceback")}
            for token in m[ids["out"]].query()
        ]

    expected = results(save=False)
    assert len(expected) >= 2
    assert case == "errors" or not any("error" in data for data in expected)
    assert results(save=True) == expected


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("LIMIT, seen = 3, []\ndef g(t): return seen, LIMIT", ["LIMIT", "seen"]),
        ("key = 'planted-secret'\ndef g(t, key=key): return key", ["key"]),
        ("def g(t): return m['in'].count()", ["m"]),
        ("def g(t): return later(t)", ["later"]),
        ("n = 0\ndef g(t):\n  global n\n  n = 1", ["n"]),
        ("def make(k):\n  def g(t): return k\n  return g\ng = make(2)", ["k"]),
        ("import functools\ndef h(t): pass\ng = functools.cache(h)", ["g"]),
        ("from functools import *\n@singledispatch\ndef g(t): pass\ng.register(int, abs)", ["g"]),
        ("from beside_the_notebook import g", ["g"]),
        ("def g(t):\n  import beside_the_notebook", ["beside_the_notebook"]),
    ],
)
def test_what_prevents_saving_is_named(model, notebook, tmp_path, monkeypatch, cell, names):
    (tmp_path / "beside_the_notebook.py").write_text("def g(t): pass")
    monkeypatch.syspath_prepend(tmp_path)
    lane = "@m.lane(reads='in', save=True)\ndef f(t): return g(t)"
    with pytest.raises(wb.Invalid, match=repr(names[0])) as refused:
        notebook(cell, lane, m=model)
    assert refused.value.facts["names"] == names
    assert "planted-secret" not in str(refused.value)
    assert model.tools().empty and model.lanes().empty


def test_a_changed_helper_makes_a_version_and_the_same_cell_makes_none(model, notebook):
    lane = "@m.lane(reads='in', save=True)\ndef f(t): return t and f(helper())"
    cells = ["def helper(): return {}", lane, lane, "def helper(): return None", lane, lane]
    notebook(*cells, m=model)
    assert (model.tool("f").version, model["f"].version) == (2, 2)
    assert model["f"].rollback().inscription["action"]["tool"] == "f@1"


def test_saving_replaces_no_other_tool(model, notebook):
    model.add_tool("f", script="print(1)")
    with pytest.raises(wb.Refused, match="would replace"):
        notebook("@m.lane(reads='in', save=True)\ndef f(t): pass", m=model)


NOTEBOOK = """
import workbench as wb
from string import capwords

def tidy(text):
    return capwords(text)

with wb.open("saved", run=False) as m:
    @m.lane(reads="in", writes="out", save=True)
    def title(row):
        return {"title": tidy(row["text"])}
"""


def test_a_server_runs_a_saved_function_and_running_all_again_makes_no_version(tmp_path):
    (script := tmp_path / "notebook.py").write_text(NOTEBOOK)
    for _ in range(2):
        subprocess.run([sys.executable, script], check=True)
    script.unlink()
    with Server(wb.home.home(), "saved") as server, server.open("saved") as remote:
        assert (remote.tool("title").version, remote["title"].version) == (1, 1)
        remote["in"].put({"text": "hello world"})
        remote.settle(60)
        assert [token.data for token in remote["out"].query()] == [{"title": "Hello World"}]
        assert remote.tool("title").call({"text": "by rest"}) == {"title": "By Rest"}
        with pytest.raises(wb.Refused, match="machine's owner"):
            remote.add_tool("t", script="print(1)", scope="global")
