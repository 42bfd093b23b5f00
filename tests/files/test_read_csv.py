import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench.errors import Invalid, NotFound
from workbench.files import read_records

CLEAN = 'id,name,price\n1,"Zoë, Jr",12.5\n2,Bo,-3\n'
RECORDS = [{"id": 1, "name": "Zoë, Jr", "price": 12.5}, {"id": 2, "name": "Bo", "price": -3}]


def column(loaded, name):
    return [record[name] for record in loaded.records]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        "\n \n" + CLEAN + ",,\n,,\n",
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        "id;name;price\n1;Zoë, Jr;12,5\n2;Bo;-3\n",
        "sep=;\nid;name;price\n1;Zoë, Jr;12,5\n2;Bo;-3\n",
        "id\tname\tprice\n1\tZoë, Jr\t12.5\n2\tBo\t-3\n",
        "id|name|price\n1|Zoë, Jr|12.5\n2|Bo|-3\n",
        'id, name, price\n1, "Zoë, Jr", 12.5\n2, Bo, -3\n',
        '"id","name","price"\n"1","Zoë, Jr","12.5"\n"2","Bo","-3"\n',
        ',id ,name,,price\n,1,"Zoë, Jr",,12.5\n,2,Bo,,-3\n',
    ],
)
def test_a_file_as_people_save_it_loads_like_a_clean_one(load, content):
    loaded = load(content)
    assert (repr(loaded.records), loaded.notes) == (repr(RECORDS), [])


@pytest.mark.parametrize(
    "above",
    [
        "Prices\n",
        "Prices,,\n,,\n",
        "Prices, as of March\n\n",
        "Price list\nMarch 2024\n\n",
        "Exported:,2024-03-01\nBy:,Sales\n\n",
        "# Exported: 2024-03-01, 10:00, UTC\n# Source: sales\n",
    ],
)
def test_a_title_above_the_header_is_skipped_and_reported(load, above):
    loaded = load(above + CLEAN)
    assert loaded.records == RECORDS
    (note,) = loaded.notes
    assert "Skipped line" in note


def test_a_title_with_commas_does_not_hide_the_semicolons(load):
    loaded = load("Prices, March\n\nid;name;price\n1;Zoë, Jr;12,5\n2;Bo;-3\n")
    assert loaded.records == RECORDS


@pytest.mark.parametrize(
    ("content", "message", "options", "records"),
    [
        (CLEAN.encode("cp1252"), "line 2.*0xEB.*cp1252", {"encoding": "cp1252"}, RECORDS),
        (CLEAN + "Total,,9.5\n", "line 4.*last_row=3", {"last_row": 3}, RECORDS),
        (CLEAN + "(2 rows)\n", "line 4.*last_row=3", {"last_row": 3}, RECORDS),
        ("Who,,How much\n" + CLEAN, "line 1.*header_row=2", {"header_row": 2}, RECORDS),
        (CLEAN[14:], "line 1.*columns=", {"columns": ["id", "name", "price"]}, RECORDS),
        (
            "a;b\nx;1.234\n",
            "line 2, column 'b'.*decimal=",
            {"decimal": ","},
            [{"a": "x", "b": 1234}],
        ),
        ('a,b\nx,"1,234"\n', "line 2.*text=", {"text": "b"}, [{"a": "x", "b": "1,234"}]),
        ("Report\n\na, b\nx, y\n", "delimiter=','", {"delimiter": ","}, [{"a": "x", "b": "y"}]),
        ("a,b;c\nx,y;z\n", "delimiter=", {"delimiter": ";"}, [{"a,b": "x,y", "c": "z"}]),
        ('a,b\nx,"y\n', "line 2.*never closed", {"quotes": False}, [{"a": "x", "b": '"y'}]),
        (
            'a\tb\n"Hi" I said\tx\n',
            "line 2.*quotes=",
            {"quotes": False},
            [{"a": '"Hi" I said', "b": "x"}],
        ),
        (
            "name\nLi,Bo\nWu,Al\n",
            "delimiter=''",
            {"delimiter": ""},
            [{"name": "Li,Bo"}, {"name": "Wu,Al"}],
        ),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_option_that_settles_it(
    load, content, message, options, records
):
    with pytest.raises(Invalid, match=message):
        load(content)
    assert load(content, **options).records == records


def test_an_unclosed_quote_does_not_swallow_the_rows_up_to_the_next_quote(load):
    with pytest.raises(Invalid, match="line 3"):
        load('id,text\n1,ok\n2,"open\n3,"closed"\n')


def test_a_row_that_is_too_long_is_refused_by_the_line_an_editor_shows(load):
    with pytest.raises(Invalid, match="3 cells, but the header has 2") as caught:
        load('id,text\n1,"two\nlines"\n\n2,hello, world\n3,x\n')
    assert caught.value.facts["line"] == 5


def test_a_short_row_is_filled_with_null_and_reported(load):
    loaded = load("a,b,c\nx,y\nx,y,z\n")
    assert column(loaded, "c") == [None, "z"]
    assert "Line 2 has fewer cells" in loaded.notes[0]


def test_repeated_and_missing_names_lose_no_column(load):
    loaded = load(",a,a,a_2\n0,x,y,z\n1,x,y,z\n")
    assert loaded.records[0] == {"column_1": 0, "a": "x", "a_3": "y", "a_2": "z"}
    assert len(loaded.notes) == 2


@pytest.mark.parametrize(
    "content",
    [
        "id,note,extra\n1,,\n\n2,x,y\n3,x,y\n",
        "name,2023,2024\nx,1,2\ny,3,4\nz,5,6\n",
        "# of open items,name\n1,x\n2,y\n3,z\n",
        "#,name\n1,x\n2,y\n3,z\n",
        "kind,count\ntotal,1\npart,2\ntotal,3\n",
        "id,tags\n1,a;b;c\n2,d;e;f\n3,g;h;i\n",
        "id,text\n1,hello\n2,\n3,\n",
        "a,,c\nx,y,z\nx,y,z\nx,y,z\n",
    ],
)
def test_unusual_tables_keep_their_first_row_as_the_header_and_every_other_as_data(load, content):
    loaded = load(content)
    assert len(loaded.records) == 3
    assert next(iter(loaded.records[0])) == content.split(",")[0]


@pytest.mark.parametrize("name", ["text", "Customer message"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "No comma", "One, two, three"],
        ["Hello, world", "Hi, there", "No, thanks"],
        ["I paid 1,000", "Fine", "Thanks", "Bye"],
        ["a; b", "c|d", "plain"],
    ],
)
def test_one_column_keeps_its_punctuation(load, name, lines):
    assert column(load("\n".join([name, *lines])), name) == lines


def test_a_ragged_table_is_not_mistaken_for_one_column(load):
    with pytest.raises(Invalid):
        load("Report\nid,text\n1,hello, you\n2,b, c\n3,c\n")
    with pytest.raises(Invalid, match=r"line 4.*3 cells"):
        load("id,tags\n1,a;b;c\n2,d;e;f\n3,g;h;i,x\n")


def test_ids_that_an_export_wrapped_for_excel_are_unwrapped(load):
    assert column(load('k,v\nx,="007"\ny,\n'), "v") == ["007", None]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", " -2 "], [1, None, -2]),
        (["1", "2.50", ".5", "1e-05", "\u22123"], [1, 2.5, 0.5, 1e-05, -3]),
        (["12345678901234567890123", "1"], [12345678901234567890123, 1]),
        (["0.10000000000000001"], [0.1]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000", "3\u00a0000", "4 000,5"], [1234.5, 2000, 3000, 4000.5]),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_a_column_is_typed_when_nothing_is_lost(load, cells, values):
    loaded = load("k;v\n" + "".join(f"x;{cell}\n" for cell in cells))
    assert repr(column(loaded, "v")) == repr(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["+4930123", "+4930124"],
        ["12E3", "44E1"],
        ["1.1", "1.10"],
        ["0.12345678901234567890123"],
        ["1e+999"],
        ["9" * 5000],
        ["NA", "null", "None", "nan"],
        ["1", "n/a"],
        ["true", "1"],
        ["yes", "no"],
        ["192.168.100.200"],
        ["555 123 456"],
        ["1_000", "\u0663"],
        ["01/02/2024"],
        ["1,2", "3,4"],
        [" padded ", "two\r\nlines"],
        ["'-ish' is a suffix", "- so is this"],
        ["x" * 1_000_000],
    ],
    ids=lambda cells: cells[0][:20],
)
def test_a_column_stays_as_written_when_typing_could_lose_something(load, cells):
    assert column(load("k,v\n" + "".join(f'x,"{cell}"\n' for cell in cells)), "v") == cells


def test_another_column_settles_the_decimal_mark(load):
    assert load("a;b\n1.234;0,5\n").records == [{"a": 1234, "b": 0.5}]
    assert load("a;b\n1.234;0.5\n").records == [{"a": 1.234, "b": 0.5}]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("k,v\nx,1\nx,2\nx,n/a\n", "line 4 has 'n/a'"),
        ("k,v\nx,$1.50\n", "line 2 has '$1.50'"),
        ("k,v\nx,1.23457E+15\n", "has rounded it"),
        ("k,due date\nx,45323\n", "2024-02-01"),
        ("k,v\n", "no records"),
        ("", "no records"),
    ],
)
def test_a_likely_surprise_is_reported(load, content, note):
    assert note in load(content).notes[0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"text": ["nmae"]}, "Did you mean 'name'"),
        (CLEAN, {"sheet": "A"}, "sheet= does not apply"),
        (CLEAN, {"header_row": 0}, "counts from 1"),
        (CLEAN, {"header_row": 9}, "no header here"),
        (CLEAN, {"last_row": 1, "header_row": 2}, "last_row="),
        (CLEAN, {"encoding": "klingon"}, "no text encoding"),
        (CLEAN, {"delimiter": "::"}, "one character"),
        (CLEAN, {"name": "data.pdf"}, "must end in"),
        (b"PK\x03\x04", {}, "workbook or an archive"),
        (f"```csv\n{CLEAN}```\n", {}, "code fence"),
    ],
)
def test_a_wrong_option_or_kind_of_file_is_named(load, content, options, message):
    with pytest.raises(Invalid, match=message):
        load(content, **options)


@pytest.mark.parametrize("typed", ["inbox/tikets.csv", "inbx/tickets.csv"])
def test_a_missing_file_suggests_the_nearest(tmp_path, typed):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/tickets.csv").touch()
    with pytest.raises(NotFound) as caught:
        read_records(tmp_path / typed)
    assert caught.value.facts["nearest"] == str(tmp_path / "inbox/tickets.csv")


def test_the_digest_follows_the_content_and_not_the_name(load):
    assert load(CLEAN).digest == load(CLEAN, "other.CSV").digest != load(CLEAN + "\n").digest


def test_reading_a_csv_file_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    script = (
        "import sys; from workbench.files import read_records; read_records(sys.argv[1]);"
        "print({'pandas', 'numpy', 'xlsxwriter', 'python_calamine'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.csv"], text=True)
    assert output.strip() == "set()"


@settings(
    derandomize=True,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from([*"\n\n\r,,;\t\"' #:.-01a", "Total", "1,234", "2.50", "a b"])))
def test_any_text_loads_as_even_records_or_is_refused_clearly(load, pieces):
    with suppress(Invalid):
        assert len({tuple(record) for record in load("".join(pieces)).records}) <= 1
