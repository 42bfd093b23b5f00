from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import Invalid
from workbench.files import frame_records, records_frame


@pytest.mark.parametrize(
    ("series", "values"),
    [
        (pd.Series([1.5, np.nan]), [1.5, None]),
        (pd.Series([0.1, np.nan], dtype="float32"), [0.1, None]),
        (pd.Series([0.1, None], dtype="Float32"), [0.1, None]),
        (pd.Series([2**63 - 1, None], dtype="Int64"), [2**63 - 1, None]),
        (pd.Series([2**64 - 1], dtype="uint64"), [2**64 - 1]),
        (pd.Series([2**63 - 1, None], dtype="Int64").astype("category"), [2**63 - 1, None]),
        (pd.Series([2**63 - 1, None], dtype=object).astype("category"), [2**63 - 1, None]),
        (pd.Series([True, None], dtype="boolean"), [True, None]),
        (pd.Series(["NA", None]), ["NA", None]),
        (pd.Series(pd.to_datetime(["2024-01-02 03:04", None])), ["2024-01-02T03:04:00", None]),
        (pd.Series([pd.Timestamp("2024-01-02", tz="UTC")]), ["2024-01-02T00:00:00+00:00"]),
        (pd.Series(pd.to_timedelta(["-90s", None])), ["-P0DT0H1M30S", None]),
        (pd.Series([pd.Timestamp("2024-01-02 00:00:00.5")]), ["2024-01-02T00:00:00.500000"]),
        (pd.Series([pd.Period("2024-03")]), ["2024-03"]),
        (pd.Series([date(2024, 1, 2), Decimal("1.5"), np.int8(1)]), ["2024-01-02", 1.5, 1]),
        (pd.Series([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (
            pd.Series([{"a": np.array([1, np.nan]), 2: (pd.NaT, pd.NA, np.True_, np.str_("x"))}]),
            [{"a": [1.0, None], "2": [None, None, True, "x"]}],
        ),
    ],
)
def test_cells_become_plain_values(series, values):
    records = frame_records(pd.DataFrame({"v": series}))
    assert repr([record["v"] for record in records]) == repr(values)


def test_integers_stay_exact_beside_a_float_column():
    frame = pd.DataFrame({"id": [2**60 + 1], "x": [0.5]})
    assert frame_records(frame) == [{"id": 2**60 + 1, "x": 0.5}]


def test_only_a_named_index_becomes_fields():
    frame = pd.DataFrame({"a": ["x"], "b": [1], "c": [2]}, index=[7])
    for shaped in (frame, frame.set_index(["a", "b"]), frame.set_index("a", drop=False)):
        assert frame_records(shaped) == [{"a": "x", "b": 1, "c": 2}]


def test_levels_of_column_names_are_joined():
    frame = pd.DataFrame({"k": ["x"], "v": [1]}).groupby("k").agg({"v": ["min", "max"]})
    assert frame_records(frame) == [{"k": "x", "v_min": 1, "v_max": 1}]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 1]], columns=["a", "a"]), "named 'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "named '1'"),
        (pd.DataFrame({"a": [1]}).rename_axis("a"), "named 'a'"),
        (pd.DataFrame({"a": [1, np.inf]}), "'a'.*position 1.*infinite"),
        (pd.DataFrame({"a": [b"x"]}), "'a'.*bytes"),
    ],
)
def test_a_frame_that_would_lose_data_is_refused(frame, message):
    with pytest.raises(Invalid, match=message):
        frame_records(frame)


def test_a_cell_that_contains_itself_is_refused():
    loop = {}
    loop["self"] = loop
    with pytest.raises(Invalid, match="100 deep"):
        frame_records(pd.DataFrame({"a": [loop]}))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2], "int64"),
        ([2**63 - 1, None], "Int64"),
        ([2**63, None], "object"),
        ([1, 2.5, None], "float64"),
        ([2**53 + 1, 0.5], "object"),
        ([True, False], "bool"),
        ([True, None], "boolean"),
        ([True, 1], "object"),
        (["a", None], "str"),
        ([[1], [2]], "object"),
        ([{"a": 1}, None], "object"),
        ([None], "object"),
    ],
)
def test_a_column_gets_the_dtype_that_holds_it_exactly(values, dtype):
    records = [{"v": value} for value in values]
    frame = records_frame(records)
    assert str(frame["v"].dtype) == dtype
    assert frame_records(frame) == records


def test_given_columns_come_first_and_the_rest_as_first_seen():
    assert list(records_frame([{"b": 1}, {"a": 1, "id": 2}], ["id"])) == ["id", "b", "a"]
    assert records_frame([], ["id"]).shape == (0, 1)
    assert records_frame([{}, {}]).shape == (2, 0)


cells = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3)
    | st.lists(st.integers(), max_size=2)
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({"a": cells, "b": cells}), max_size=3))
def test_records_survive_a_trip_through_a_frame(records):
    assert frame_records(records_frame(records)) == records
