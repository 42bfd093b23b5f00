import csv
import json
import os
from itertools import repeat

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench.errors import Invalid, Refused
from workbench.files import read_records, write_records

TABLES = ["csv", "tsv", "xlsx"]
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", "{=1+1}"]

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
tricky = st.sampled_from([*"=+-@'\",;\t|\r\n #:.1a", "_x0041_", "<r>", "</r>", "sep=", "\ufeff"])
texts = st.lists(tricky | st.characters(codec="utf-8"), min_size=1, max_size=6).map("".join)
floats = st.floats(allow_nan=False, allow_infinity=False)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | floats | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def tables(draw, integers):
    """Records whose columns each have one type, and the names of the text columns."""
    names = texts.map(str.strip).filter(lambda name: name not in ("", "row") and "\0" not in name)
    kinds = draw(
        st.dictionaries(
            names, st.sampled_from([texts, integers, floats, st.booleans()]), max_size=4
        )
    )
    cells = {name: st.none() | kind for name, kind in kinds.items()}
    rows = draw(st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=5))
    records = [
        {name: row[name] for name in kinds} | {"row": number} for number, row in enumerate(rows)
    ]
    return records, [name for name, kind in kinds.items() if kind is texts]


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@seeded
@given(st.lists(st.dictionaries(texts, json_values, max_size=3), max_size=4))
def test_json_gives_back_exactly_what_was_written(tmp_path, suffix, records):
    assert write_records(tmp_path / f"out.{suffix}", iter(records)) == len(records)
    assert repr(read_records(tmp_path / f"out.{suffix}").records) == repr(records)


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@seeded
@given(tables(st.integers()))
def test_delimited_text_gives_back_what_was_written(tmp_path, suffix, table):
    records, text = table
    write_records(tmp_path / f"out.{suffix}", records)
    loaded = read_records(tmp_path / f"out.{suffix}", text=text, header_row=1)
    assert repr(loaded.records) == repr(records)


@seeded
@given(tables(st.integers(-(10**15) + 1, 10**15 - 1)))
def test_excel_gives_back_what_was_written(tmp_path, table):
    records, _ = table
    write_records(tmp_path / "out.xlsx", records)
    assert read_records(tmp_path / "out.xlsx", header_row=1).records == records


@seeded
@given(texts, texts)
def test_no_text_in_a_csv_file_starts_a_formula(tmp_path, name, text):
    write_records(tmp_path / "out.csv", [{name: text}])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (header,), (cell,) = csv.reader(file)
    assert not header.lstrip().startswith(tuple("=+-@"))
    assert not cell.lstrip().startswith(tuple("=+-@"))


@pytest.mark.parametrize("suffix", TABLES)
def test_formulas_come_back_as_text_and_negative_numbers_as_numbers(tmp_path, suffix):
    records = [{"=name": text, "n": -1.5} for text in [*FORMULAS, "'=1", "-5"]]
    write_records(tmp_path / f"out.{suffix}", records)
    loaded = read_records(tmp_path / f"out.{suffix}")
    assert (loaded.records, loaded.notes) == (records, [])


def test_a_csv_file_is_what_other_programs_expect(tmp_path):
    write_records(tmp_path / "out.csv", [{"a": -3, "b": "=1"}, {"c": {"x": [1]}, "a": True}])
    expected = b'a,b,c\r\n-3,\'=1,\r\ntrue,,"{""x"": [1]}"\r\n'
    assert (tmp_path / "out.csv").read_bytes() == expected


def test_excel_is_told_that_a_csv_file_with_accents_is_utf8(tmp_path):
    write_records(tmp_path / "out.csv", [{"a": "é"}])
    assert (tmp_path / "out.csv").read_bytes() == "a\r\né\r\n".encode("utf-8-sig")


def test_excel_cells_hold_text_as_text_and_long_integers_whole(tmp_path):
    values = [*FORMULAS[:4], "{=1+1}", "https://example.com", "007", 10**15 + 1, {"a": 1}]
    write_records(tmp_path / "out.xlsx", [{"=A2": value} for value in [*values, -7]])
    *text, number = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert {(cell.data_type, cell.hyperlink) for cell in text} == {("s", None)}
    assert [cell.value for cell in text] == ["=A2", *values[:-2], "1000000000000001", '{"a": 1}']
    assert number.value == -7


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"a": "x" * 32_768}], "'a' in record 1 has 32,768 characters"),
        ([{"a": "😀" * 16_384}], "32,768 characters"),
        ([dict.fromkeys(map(str, range(16_385)))], "16,385 fields"),
        (repeat({}, 1_048_576), "1,048,576 records"),
    ],
)
def test_what_excel_cannot_hold_is_refused_and_not_cut(tmp_path, records, message):
    with pytest.raises(Invalid, match=message):
        write_records(tmp_path / "out.xlsx", records)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", [*TABLES, "json", "jsonl"])
@pytest.mark.parametrize(
    "bad", [object(), float("inf"), "\ud800"], ids=["object", "infinity", "surrogate"]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, suffix, bad):
    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(Invalid):
        write_records(path, [{"a": 1}, {"a": bad}])
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and links")
def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    private, link = tmp_path / "private.json", tmp_path / "link.json"
    private.touch(mode=0o600)
    link.symlink_to(private)
    write_records(link, [{"a": 1}])
    assert json.loads(private.read_text()) == [{"a": 1}]
    assert private.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", TABLES)
def test_no_records_still_give_a_header_in_a_new_folder(tmp_path, suffix):
    path = tmp_path / "new" / f"out.{suffix}"
    assert write_records(path, [], columns=["a", "b"]) == 0
    assert read_records(path, text=["a", "b"]).records == []


def test_a_path_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(Refused, match="Nothing was changed"):
        write_records(tmp_path / "folder.csv", [{"a": 1}])
    with pytest.raises(Invalid, match=r"must end in one of \.csv"):
        write_records(tmp_path / "out.xls", [{"a": 1}])
