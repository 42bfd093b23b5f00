import pytest

from workbench.errors import Invalid
from workbench.files import read_json

RECORDS = [{"id": 2**80, "tags": [{"a": None}]}, {"id": "007", "text": "a\u2028b"}]
FIRST = f'{{"id": {2**80}, "tags": [{{"a": null}}]}}'
SECOND = '{"id": "007", "text": "a\u2028b"}'


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.ndjson"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [f"[{FIRST},\n{SECOND}]", f"{FIRST}\r\n \r\n{SECOND}"])
def test_a_list_or_one_object_a_line_loads_exactly(load, name, encoding, text):
    loaded = load(text.encode(encoding), name)
    assert (loaded.records, loaded.notes) == (RECORDS, [])


def test_an_object_is_one_record_unless_it_only_wraps_a_list(load):
    assert load(SECOND, "a.json").records == RECORDS[1:]
    wrapped = load(f'{{"rows": [{FIRST}, {SECOND}]}}', "a.json")
    assert wrapped.records == RECORDS
    assert "'rows'" in wrapped.notes[0]


def test_an_object_with_records_inside_needs_a_choice(load):
    with pytest.raises(Invalid, match=r"field='tags'.*field=''"):
        load(FIRST, "a.json")
    whole, inner = load(FIRST, "a.json", field=""), load(FIRST, "a.json", field="tags")
    assert (whole.records, inner.records) == (RECORDS[:1], [{"a": None}])
    assert whole.digest != inner.digest


def test_nan_is_null_and_reported(load):
    loaded = load('[{"a": NaN, "b": "NaN"}]', "a.json")
    assert loaded.records == [{"a": None, "b": "NaN"}]
    assert "NaN" in loaded.notes[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": Infinity}', "column 7.*infinite"),
        ('{"a": -1e999}', "column 7.*infinite"),
        ('{"a": 1, "b": {"a": 1}, "a": 2}', "column 25.*'a' is repeated"),
        ('{"a": 1,}', "column 8.*remove the comma"),
        ("{'a': 1}", "double quotes"),
        ('{"a": True}', "true, false and null"),
        ("// done", "no comments"),
        ('{"a": "cut', "ends before"),
        ('{"a": "\\ud83d"}', "surrogate"),
        ('"text"', "not an object"),
        pytest.param(f'{{"a": {"9" * 5000}}}', "digits", id="long number"),
        pytest.param(nested(101), "column 501.*100 deep", id="deep"),
        pytest.param("[" * 200_000, "100 deep", id="very deep"),
    ],
)
def test_a_fault_is_named_with_its_line(load, line, message):
    with pytest.raises(Invalid, match=f"line 2.*{message}"):
        load(f'{{"a": "\\ud83d\\ude00 [NaN"}}\n{line}', "a.jsonl")


def test_a_record_may_be_nested_100_deep_in_any_wrapper(load):
    for wrapper in ("%s", "[%s]", '{"rows": [%s]}'):
        assert len(load(wrapper % nested(100), "a.json").records) == 1
        with pytest.raises(Invalid, match="100 deep"):
            load(wrapper % nested(101), "a.json")


def test_read_json_returns_any_one_document(tmp_path):
    (tmp_path / "net").write_text('[1, {"a": "é"}]', encoding="utf-16")
    assert read_json(tmp_path / "net") == [1, {"a": "é"}]


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [('{\n  "a": 1\n  "b": 2}', 3, 3), ("{}\n{}", 2, 1), ("[1,\r\n NaN]", 2, 2), (" ", None, None)],
)
def test_read_json_gives_the_line_and_column_of_a_fault(tmp_path, text, line, column):
    (tmp_path / "net.json").write_bytes(text.encode())
    with pytest.raises(Invalid) as caught:
        read_json(tmp_path / "net.json")
    assert (caught.value.facts["line"], caught.value.facts.get("column")) == (line, column)
