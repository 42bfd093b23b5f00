import pytest

import workbench as wb

ADMIN = wb.Principal("client:admin", ["read", "write", "control", "design", "admin"])


def register_elsewhere(model, tool, source):
    definition = {"kind": "script", "source": source}
    arguments = {"tool": tool, "definition": definition, "origin": "another process"}
    return model.connection.call("tool.register", arguments)


def test_only_a_changed_definition_makes_a_version(model):
    model.add_tool("t", script="print(1)")
    events = len(model.events())
    assert model.add_tool("t", script="print(1)", runtime="python").version == 1
    assert len(model.events()) == events

    tool = model.add_tool("t", http="https://example.com/")
    assert (tool.version, tool.kind) == (2, "http")
    assert list(tool.versions()["kind"]) == ["script", "http"]
    assert model.tool("t@1").definition == {"kind": "script", "source": "print(1)"}


def test_running_a_notebook_again_undoes_no_later_version(model):
    register_elsewhere(model, "t", "print(1)")
    register_elsewhere(model, "t", "print(2)")
    with pytest.warns(wb.WorkbenchWarning, match="force=True"):
        assert model.add_tool("t", script="print(1)").version == 2
    assert model.add_tool("t", script="print(1)", force=True).version == 3


def test_a_model_falls_back_on_the_global_catalog(model, tmp_path):
    with wb.open(tmp_path / "other.db") as other:
        other.add_tool("t", script="print('global')", scope="global")
        assert model.tool("t").scope == "global"

        model.add_tool("t", script="print('own')")
        assert model.tools()[["id", "scope"]].values.tolist() == [["t", "model"]]
        assert "global" in other.tool("t").definition["source"]

        model.tool("t").remove()
        assert "global" in model.tool("t").definition["source"]
        model.tool("t").remove()
        assert other.tools().empty


def test_a_damaged_global_catalog_is_named_and_left_alone(model):
    model.add_tool("own", script="print(1)")
    model.add_tool("t", script="print(1)", scope="global")
    path = wb.home.home() / "tools.json"
    path.write_text('{"tool:t": ')
    with pytest.raises(wb.StorageError, match=r"tools\.json"):
        model.add_tool("u", script="print(2)", scope="global")
    assert path.read_text() == '{"tool:t": '
    assert model.tool("own").version == 1


def test_the_catalog_outlives_pruning_and_is_in_a_backup(address, tmp_path):
    with wb.open(**address) as model:
        model.add_tool("t", script="print(1)")
        model.add_tool("t", script="print(2)")
        model.prune("0s")
        model.verify()
        model.backup(tmp_path / "copy.db")
    with wb.open(tmp_path / "copy.db") as copy:
        sources = [each["source"] for each in copy.tool("t").versions()["definition"]]
    assert sources == ["print(1)", "print(2)"]


def test_a_tool_in_use_stays_and_no_version_number_is_used_twice(model):
    tool = model.add_tool("t", script="print(1)")
    lane = model.lane("user", reads="in", tool="t@1")
    with pytest.raises(wb.Refused, match="'user'"):
        tool.remove()
    assert tool.version == 1

    lane.remove()
    tool.remove()
    with pytest.raises(wb.NotFound):
        model.tool("t@1")
    assert model.add_tool("t", script="print(2)").version == 2


def test_an_unknown_tool_or_version_is_named(model):
    model.add_tool("resize", script="print(1)")
    with pytest.raises(wb.NotFound, match="Did you mean 'resize'"):
        model.tool("resise")
    with pytest.raises(wb.NotFound, match="versions 1 to 1, not 2"):
        model.tool("resize@2")


def test_each_verb_needs_its_right(model):
    model.add_tool("t", script="print('source')")
    designer = model.acting_as(wb.Principal("designer", ["read", "write", "design"]))
    for attempt in (
        lambda: designer.add_tool("u", script="print(1)"),
        lambda: designer.tool("t").remove(),
        lambda: designer.tool("t").call(),
        lambda: designer.tool("t").set_credentials(KEY="secret"),
        lambda: model.acting_as(ADMIN).add_tool("u", script="print(1)", scope="global"),
    ):
        with pytest.raises(wb.Refused):
            attempt()
    assert list(model.tools()["id"]) == ["t"]

    model.add_tool("shared", script="print(1)", scope="global")
    with pytest.raises(wb.Refused, match="machine's owner"):
        model.acting_as(ADMIN).tool("shared").remove()


def test_a_reader_of_some_places_sees_no_source(model):
    model.add_tool("t", script="print('private')", description="Counts.")
    guest = model.acting_as(wb.Principal("guest", ["read"], reads=["inbox"]))
    assert list(guest.tools()["description"]) == ["Counts."]
    assert guest.tool("t").definition is None
    assert "private" not in guest.tool("t").versions().to_csv() + guest.events().to_csv()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what tool"),
        ({"script": "x", "http": "https://example.com"}, "Say what tool"),
        ({"script": "echo $(date) done"}, "not Python.*'bash'"),
        ({"script": "\n"}, "empty"),
        ({"script": "job.py"}, "pathlib.Path"),
        ({"script": "#" * 2**20}, "1 MiB"),
        ({"script": "1", "timeout": 5}, "timeoutMs"),
        ({"script": "1", "env": {"A=B": "c"}}, "variable's name"),
        ({"script": "1", "input_schema": {"type": "thing"}}, "inputSchema"),
        ({"script": "1", "runtime": "bash", "function": "main"}, "only a Python script"),
        ({"image": "--privileged"}, "image"),
        ({"net": ("same", "same")}, "two different places"),
        ({"http": "https://example.com/${inptu.data.x}"}, "inptu"),
        ({"http": "https://a.example", "headers": {"Authorization": "Bearer abc"}}, "secret"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(model, options, message):
    with pytest.raises(wb.Invalid, match=message):
        model.add_tool("t", **options)
    assert model.tools().empty


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_script_file_is_the_same_however_it_was_saved(model, tmp_path, encoding, newline):
    source = "#!/usr/bin/env bash\necho 'Grüße'\n"
    (tmp_path / "greet").write_text(source, encoding, newline=newline)
    tool = model.add_tool("t", script=tmp_path / "greet")
    assert tool.definition == {"kind": "script", "source": source, "runtime": "bash"}
