import json
from contextlib import suppress
from functools import cmp_to_key

from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import Invalid
from workbench.language import (
    NOW,
    EvaluationError,
    compile_condition,
    compile_query,
    compile_template,
    identity,
)

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)

close_calls = st.sampled_from(
    [None, True, False, 0, -0.0, 1, 1.0, -1, "", "1", "a", "a\0", 2**53 + 1, 2.0**53, 10**400]
)
scalars = close_calls | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
        ),
        max_leaves=4,
    )


def records(values):
    return st.fixed_dictionaries({}, optional={"a": values, "b": values})


def canonical(value):
    """The oracle: a form that Python compares and sorts as the language should."""
    match value:
        case None:
            return (5,)
        case bool():
            return (0, value)
        case int() | float():
            return (1, value)
        case str():
            return (2, value)
        case list():
            return (3, [canonical(item) for item in value])
    return (4, [(key, canonical(value[key])) for key in sorted(value)])


def respelled(value):
    if isinstance(value, dict):
        return {key: respelled(value[key]) for key in reversed(value)}
    if isinstance(value, list):
        return [respelled(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@quick
@given(st.lists(nested(scalars), max_size=6))
def test_identities_are_equal_exactly_when_the_values_are(values):
    equal = compile_condition("a == b").holds
    values = values + respelled(values)
    for a in values:
        assert len(identity(a)) <= 64
        for b in values:
            expected = canonical(a) == canonical(b)
            assert equal({"a": a, "b": b}, {}) == (identity(a) == identity(b)) == expected


def test_stored_keys_never_change():
    assert [identity(v) for v in (255, 0.5, "é", {"a": [None, True]})] == [
        b"iff",
        b"f0x1.0000000000000p-1",
        b"s\xc3\xa9",
        b"o\x02sa\x05l\x01n\x01T",
    ]
    rank = compile_query("ORDER BY a, b DESC").rank
    assert rank({"a": 3, "b": "x"}) == b"\x22\x80\0\0\x01c\0\xbf\x87\xff\xff"


@quick
@given(st.lists(records(scalars | nested(close_calls)), max_size=10), st.booleans(), st.booleans())
def test_rank_sorts_as_order_by_says(rows, a_descends, b_descends):
    keys = {"a": a_descends, "b": b_descends}

    def compare(left, right):
        for name, descends in keys.items():
            x, y = canonical(left.get(name)), canonical(right.get(name))
            if x != y:
                reverse = descends and canonical(None) not in (x, y)
                return -1 if (x < y) != reverse else 1
        return 0

    order = ", ".join(f"$.{name} {'DESC' if down else 'ASC'}" for name, down in keys.items())
    rank = compile_query(f"FROM $ ORDER BY {order}").rank
    assert json.dumps(sorted(rows, key=rank)) == json.dumps(sorted(rows, key=cmp_to_key(compare)))


@quick
@given(scalars, scalars, st.sampled_from(["==", "!=", "<", "<=", ">", ">=", "+", "-"]))
def test_a_literal_means_the_same_as_a_field_that_holds_it(a, b, symbol):
    literal = json.dumps(b).replace("$", r"\u0024")
    same = compile_condition(f"(a {symbol} {literal}) == (a {symbol} b)")
    assert same.holds({"a": a, "b": b}, {})


operands = st.sampled_from(
    ["$.a", "b", "${p.data.a}", "${p.data.b}", "1", "'a'", "null", "true", "a + 1", "now()"]
)
comparisons = st.tuples(
    operands, st.sampled_from(["==", "==", "!=", "<", ">=", "IN", "CONTAINS"]), operands
).map(" ".join)
conditions = st.recursive(
    comparisons,
    lambda inner: (
        st.tuples(inner, st.sampled_from(["AND", "AND", "OR"]), inner).map(" ".join)
        | inner.map("({})".format)
        | inner.map("NOT {}".format)
    ),
    max_leaves=4,
)
few = records(st.sampled_from([None, True, 1, 2, "a", ["a", 1]]))


@quick
@given(conditions, st.lists(st.tuples(few, few), min_size=4, max_size=4))
def test_the_parts_of_a_query_agree_with_its_whole_condition(text, pairs):
    query = compile_query(text, ["p"])
    whole = compile_condition(f"NOT NOT ({text})", ["p"])
    for data, partner in pairs:
        scope = {"p": {"data": partner}, NOW: 0.0}
        accepted = query.accepts is None or query.accepts(data)
        joined = query.joins is None or query.joins(data, scope)
        assert (accepted and joined) == whole.holds(data, scope)
        if accepted and joined:
            assert all(needle in data.values() for needle in query.needles)
            for equality in query.equalities:
                assert identity(equality.own(data)) == identity(equality.other(scope))


EVERY_OPERATION = [
    *(f"x.a {symbol} x.b" for symbol in ["+", "-", "*", "/", "%", "<", "IN", "CONTAINS", "AND"]),
    *(f"{name}(x.a)" for name in ["json", "urlencode", "quote", "lower", "number", "len", "abs"]),
    *(f"{name}(x.a)" for name in ["round", "sum", "min", "join", "-", "NOT"]),
    *(f"{name}(x.a, x.b)" for name in ["match", "round", "sum", "max", "pluck", "join", "merge"]),
    "x.a[x.b]",
    "x.a.a.0",
]


@quick
@given(records(nested(scalars)))
def test_odd_data_never_breaks_a_query_and_fails_a_template_cleanly(data):
    for expression in EVERY_OPERATION:
        assert compile_query(f"({expression}) == null").accepts({"x": data}) in (True, False)
        template = compile_template("${" + expression + "}", ["x"])
        with suppress(EvaluationError):
            json.dumps(template.render({"x": data}), allow_nan=False)


@quick
@given(
    st.lists(
        st.sampled_from(
            [*"$(){}[].,:'\"`\\-+ 1a", "${", "==", " IN ", "NOT ", "len(", "ORDER BY ", "LIMIT "]
        ),
        max_size=10,
    ).map("".join)
)
def test_any_text_compiles_or_is_invalid(text):
    with suppress(Invalid):
        assert compile_query(text, ["a"]).text == text
    with suppress(Invalid):
        assert compile_template("${" + text + "}", ["a"]).references <= {"a"}
