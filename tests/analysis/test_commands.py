import json

import workbench as wb
from tests.analysis.nets import arc, document, place
from workbench.cli import main


def test_the_command_line_imports_explores_checks_and_exports(tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--model", str(tmp_path / "m.db")]) == 0
        return capsys.readouterr().out

    wb.open(tmp_path / "m.db").close()
    body = place("a", 2) + place("b") + "<transition id='t'/>" + arc("a", "t") + arc("t", "b")
    (tmp_path / "in.pnml").write_text(document(body))
    assert "1 stopped lane" in run("net", "import-pnml", tmp_path / "in.pnml")
    assert json.loads(run("model", "explore", "--json"))["states"] == 3
    assert "undrained" in run("model", "check")
    run("model", "export-pnml", tmp_path / "out.pnml")
    assert "initialMarking" in (tmp_path / "out.pnml").read_text()
