from datetime import date, datetime, time, timedelta
from zipfile import ZipFile

import pytest

from workbench.errors import Invalid
from workbench.files import read_records

TABLE = [["id", "name"], [1, "Al"], [2, "Bo"]]
RECORDS = [{"id": 1, "name": "Al"}, {"id": 2, "name": "Bo"}]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (3.0, 3),
        (2.5, 2.5),
        (False, False),
        ("007", "007"),
        ("NA", "NA"),
        (None, None),
        (date(2024, 2, 29), "2024-02-29"),
        (datetime(2024, 2, 29, 13, 5, 7), "2024-02-29T13:05:07"),
        (time(9, 30), "09:30:00"),
        (timedelta(hours=26), "P1DT2H0M0S"),
    ],
)
def test_cells_become_plain_values(workbook, cell, value):
    loaded = read_records(workbook(A=[["k", "v"], ["x", cell]]))
    assert (repr(loaded.records[0]["v"]), loaded.notes) == (repr(value), [])


def test_dates_at_midnight_match_the_times_in_their_column(workbook):
    path = workbook(A=[["at"], [datetime(2024, 1, 1)], [datetime(2024, 1, 1, 9)]])
    assert [r["at"] for r in read_records(path).records] == [
        "2024-01-01T00:00:00",
        "2024-01-01T09:00:00",
    ]


def test_zeros_that_a_number_format_shows_are_kept(workbook):
    def pad(book):
        book["A"]["C3"].number_format = book["A"]["C4"].number_format = "00000"

    path = workbook(pad, A=[[], [None, "n", "zip"], [None, 1, 501], [None, 2, 90210]])
    loaded = read_records(path)
    assert loaded.records == [{"n": 1, "zip": "00501"}, {"n": 2, "zip": "90210"}]
    assert loaded.notes == []


def test_a_column_of_numbers_and_text_gets_one_type(workbook):
    path = workbook(A=[["code", "n"], ["007", 1], [12, "2"]])
    assert read_records(path).records == [{"code": "007", "n": 1}, {"code": "12", "n": 2}]
    assert read_records(path, text=["n"]).records[0]["n"] == "1"


def test_numbers_stored_as_text_stay_text_unless_asked(workbook):
    path = workbook(A=[["k", "v"], ["x", "1,5"]])
    loaded = read_records(path)
    assert loaded.records[0]["v"] == "1,5"
    assert "decimal=" in loaded.notes[0]
    assert read_records(path, decimal=",").records[0]["v"] == 1.5


@pytest.mark.parametrize(("cell", "note"), [("#N/A", "#N/A in row 2"), ("=1+1", "no saved result")])
def test_a_cell_with_no_value_is_null_and_reported(workbook, cell, note):
    loaded = read_records(workbook(A=[["k", "v"], ["x", cell]]))
    assert loaded.records == [{"k": "x", "v": None}]
    assert note in loaded.notes[0]


def test_an_id_that_the_sheet_has_rounded_is_reported(workbook):
    (note,) = read_records(workbook(A=[["id"], [12345678901234567890]])).notes
    assert "Row 2 has a number of over 15 digits" in note


def test_a_cell_merged_down_belongs_to_each_row(workbook):
    path = workbook(lambda book: book["A"].merge_cells("B2:B3"), A=TABLE)
    assert [record["name"] for record in read_records(path).records] == ["Al", "Al"]


def test_rows_are_counted_as_the_sheet_shows_them(workbook):
    path = workbook(A=[[], ["People"], [], *TABLE])
    loaded = read_records(path)
    assert loaded.records == read_records(path, header_row=4).records == RECORDS
    assert "Skipped row 2" in loaded.notes[0]


def test_several_tables_need_a_choice(workbook):
    path = workbook(March=TABLE, April=TABLE[:2])
    with pytest.raises(Invalid, match=r"'March', 'April'.*sheet="):
        read_records(path)
    with pytest.raises(Invalid, match="Did you mean 'April'"):
        read_records(path, sheet="april")
    assert read_records(path, sheet="April").records == RECORDS[:1]
    assert read_records(path, sheet="April").digest != read_records(path, sheet="March").digest


def test_empty_and_hidden_sheets_and_remarks_need_no_choice(workbook):
    def hide(book):
        book["Lists"].sheet_state = "hidden"

    path = workbook(hide, Empty=[], Data=TABLE, Lists=TABLE, Notes=[["Ask sales"]])
    loaded = read_records(path)
    assert loaded.records == RECORDS
    assert "not 'Notes'" in loaded.notes[0]
    assert loaded.digest == read_records(path, sheet="Data").digest


def test_a_stray_cell_far_from_the_table_is_refused_before_memory_runs_out(workbook):
    def stray(book):
        book["A"]["XFD1048576"] = "oops"

    with pytest.raises(Invalid, match="stray cells"):
        read_records(workbook(stray, A=TABLE))


def test_an_opendocument_sheet_loads(tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(kind, attribute="", text=""):
        return (
            f'<table:table-cell office:value-type="{kind}" {attribute}>'
            f"<text:p>{text}</text:p></table:table-cell>"
        )

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    rows = row(cell("string", text="n"), cell("string", text="on")) + row(
        cell("float", 'office:value="3"'), cell("date", 'office:date-value="2024-02-01"')
    )
    with ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_records(tmp_path / "a.ods").records == [{"n": 3, "on": "2024-02-01"}]


def test_a_damaged_workbook_is_refused(workbook, load):
    for content in (b"", b"id,name\n1,Al\n", workbook(A=TABLE).read_bytes()[:900]):
        with pytest.raises(Invalid, match="damaged, or is not a workbook"):
            load(content, "bad.xlsx")
