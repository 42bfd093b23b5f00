import pytest

from workbench.errors import Invalid
from workbench.language import NOW, EvaluationError, TokenList, compile_condition, compile_query

TICKET = {
    "status": "new",
    "n": 1,
    "score": 0.8,
    "code": "1",
    "open": True,
    "none": None,
    "tags": ["a", 1, [True]],
    "who": {"name": "O'Neil", "0": "zero"},
    "Ticket ID": 7,
    "a-b": 2,
    "a.b": 3,
    "größe": 4,
    "नाम": 5,
    "price": "${cost}",
}


def token(**data):
    return {"data": data, "_meta": {"id": "t1"}}


@pytest.mark.parametrize(
    "text",
    [
        'FROM $ WHERE $.status=="new" LIMIT 1',
        "from $ where $.status == 'new' and $.n >= 1 order by $.n desc limit 5",
        "status == 'new' AND (score >= .8 OR n > 5)",
        "n == 5 AND n == 6 OR n == 1",
        "NOT n == 2 AND NOT (n == 1 AND score == 0)",
        "n == 1.0 AND 1 == n AND n != true AND open != 1 AND code != 1 AND open",
        "$.gone == null AND $.none == null AND $.gone.deeper[0] == null AND $.gone != 'x'",
        "status IN ('old', 'new') AND status IN ('new') AND n IN [1, 2] AND n NOT IN [true]",
        "tags CONTAINS 'a' AND status CONTAINS 'ew' AND who CONTAINS 'name' AND 'a' IN tags",
        "tags NOT CONTAINS true AND tags CONTAINS [true] AND tags NOT CONTAINS [1]",
        "tags[0] == 'a' AND $.tags.0 == 'a' AND tags[-1][0] AND tags[n] == 1 AND who.0 == 'zero'",
        "$.status[0] == null AND $.status.0 == null",
        r"""who.name == 'O\'Neil' AND who.name == "O\u0027Neil" """,
        """$["Ticket ID"] == 7 AND `Ticket ID` == 7 AND $['a-b'] == 2 AND $["a.b"] == 3""",
        "$.größe == 4 AND größe == 4 AND नाम == 5",
        "n-1 == 0 AND $.n-$.n == 0 AND n + 2 * 3 == 7 AND -n == -1 AND 7 - 2 - 1 == 4",
        "code + 1 == null AND n / 0 == null AND len(n) == null AND number(code) == 1",
        "status < 'old' AND upper(status) == 'NEW' AND match(status, '^n(.)') == 'e'",
        r'price == "\${cost}"',
    ],
)
def test_a_true_condition_accepts(text):
    assert compile_query(text).accepts(TICKET) is True


@pytest.mark.parametrize(
    "text",
    ["code == 1", "open == 1", "code < 2", "code >= 0", "gone < 1", "open > 0", "n", "status"],
)
def test_types_are_strict_and_only_true_holds(text):
    assert compile_query(text).accepts(TICKET) is False
    assert compile_condition(text).holds(TICKET, {}) is False


@pytest.mark.parametrize(
    "word",
    ["order", "limit", "desc", "asc", "in", "from", "where", "not", "and", "or", "by", "count"],
)
def test_a_keyword_can_name_a_field_or_an_alias(word):
    query = compile_query(
        f"{word} == 1 AND $.{word} == ${{{word}.data.{word}}} ORDER BY {word} DESC LIMIT 2", [word]
    )
    assert query.accepts({word: 1})
    assert query.joins({word: 1}, {word: token(**{word: 1})})
    assert query.rank({word: 2}) < query.rank({word: 1})
    assert query.limit == 2


@pytest.mark.parametrize(
    ("text", "limit"), [("", None), (" FROM $ ", None), ("FROM $ LIMIT 3", 3), ("limit 3", 3)]
)
def test_a_query_without_a_condition_filters_nothing(text, limit):
    query = compile_query(text)
    assert (query.accepts, query.joins, query.rank, query.limit) == (None, None, None, limit)


@pytest.mark.parametrize("parameter", ["${d.data.id}", '"${d.data.id}"', "'${d.data.id}'"])
def test_a_parameter_is_a_value_and_never_query_text(parameter):
    query = compile_query(f"FROM $ WHERE $.id == {parameter}", ["d"])
    tricky = 'x" OR 1 == 1 OR "'
    assert not query.joins({"id": "x"}, {"d": token(id=tricky)})
    assert query.joins({"id": tricky}, {"d": token(id=tricky)})
    assert query.joins({"id": 5}, {"d": token(id=5)})
    assert query.joins({}, {})
    assert (query.references, query.needles, len(query.equalities)) == ({"d"}, (), 1)


def test_text_around_a_quoted_parameter_is_joined_to_its_value():
    query = compile_query('$.id == "order-${d.data.id}"', ["d"])
    assert query.joins({"id": "order-5"}, {"d": token(id=5)})
    assert not query.joins({"id": "order-"}, {"d": token()})


def test_a_parameter_can_be_the_list_of_in():
    for text in ("id IN ${d.data.ids}", "id IN (${d.data.ids})"):
        query = compile_query(text, ["d"])
        assert query.joins({"id": 2}, {"d": token(ids=[1, 2])})
        assert not query.joins({"id": 3}, {"d": token(ids=[1, 2])})


def test_only_terms_that_an_index_can_serve_are_equalities():
    query = compile_query(
        "${a.data.k} == lower($.k) AND ($.x == ${b._meta.id} AND $.t == now()) AND "
        "$.y == ${a.data.y} + $.z AND ${a.data.k} == 'K' AND ($.u == ${a.data.u} OR $.v)",
        ["a", "b"],
    )
    first, second = query.equalities
    assert (first.own({"k": "K"}), first.other({"a": token(k=3)})) == ("k", 3)
    assert (first.references, second.references) == ({"a"}, {"b"})
    assert (query.accepts, query.uses_meta, query.uses_now) == (None, True, True)


def test_needles_come_only_from_terms_that_must_hold():
    query = compile_query("a == 'x' AND 'y' == b.c AND (d == 'p' OR e) AND lower(f) == 'q'")
    assert query.needles == ("x", "y")


def test_now_is_the_time_in_the_scope():
    query = compile_query("$.due <= now()")
    assert query.joins({"due": "2001-09-09"}, {NOW: 1e9})
    assert not query.joins({"due": "2001-09-10"}, {NOW: 1e9})


def test_a_condition_reads_the_value_and_the_scope():
    condition = compile_condition("total > ${sum(items, 'amount')}", ["items"])
    scope = {"items": TokenList([token(amount=1), token(amount=2), token()])}
    assert condition.holds({"total": 4}, scope)
    assert not condition.holds({"total": 3}, scope)
    assert not condition.holds("plain text", scope)
    assert compile_condition("$ == 'yes'").holds("yes", {})


def test_a_slow_regex_is_an_error_and_a_bad_one_matches_nothing():
    query = compile_query("default(match(text, rule), '') != ''")
    assert not query.accepts({"text": "a", "rule": "("})
    with pytest.raises(EvaluationError) as caught:
        query.accepts({"text": "a" * 80 + "!", "rule": "(a|aa)+$"})
    assert caught.value.code == "regex_timeout"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("$.a = 1", "Compare with =="),
        ("a === 1", "Compare with =="),
        ("a == 1 && b == 2", "AND instead"),
        ("a == 1 || b == 2", "OR instead"),
        ("a <> 1", "!= instead"),
        ("!a", "NOT instead"),
        ("a IS NULL", "== null"),
        ("a LIKE 'x%'", "CONTAINS"),
        ("1 < a < 3", "Join two with AND"),
        ("a == \u201cx\u201d", "straight quotes"),
        ("a == 'x", "never closed"),
        ("(a == 1", "ends too soon"),
        ("Ticket ID == 1", r'\["Ticket ID"\]'),
        ("$.ticket-id == 1", r'\$\["ticket-id"\]'),
        ("SELECT * FROM t", r"FROM \$ WHERE"),
        ("WHERE a == 1", r"FROM \$ WHERE"),
        ("FROM $ LIMIT 1.5", "whole number"),
        ("FROM $ LIMIT -1", "whole number"),
        ("a == 1e999", "too large"),
        ("lowr(a) == 'x'", "Did you mean 'lower'"),
        ("lower(a, b) == 'x'", r"lower\(text\)"),
        ("match(a, 'x')", "never true"),
        ("match(a, '(') != ''", "regex is not valid"),
        ("id == ${decison.data.id}", "Did you mean 'decision'"),
        ("id == decision.data.id", r"Write \$\{decision.data.id\}"),
        ("ORDER BY ${decision.data.id}", "own fields"),
        ("ORDER BY 'Due date'", "own fields"),
    ],
)
def test_a_slip_gets_advice(text, advice):
    with pytest.raises(Invalid, match=advice):
        compile_query(text, ["decision"])


def test_an_error_shows_the_spot():
    with pytest.raises(Invalid) as caught:
        compile_query("FROM $\nWHERE $.a = 1\nLIMIT 1")
    assert str(caught.value).splitlines()[1:] == ["  WHERE $.a = 1", "            ^"]


@pytest.mark.parametrize("text", ["", "a == 1 LIMIT 1", "a ORDER BY a"])
def test_a_condition_is_only_a_test(text):
    with pytest.raises(Invalid, match="not a condition"):
        compile_condition(text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("a == '" + "é" * 40_000 + "'", "64 KiB", id="long"),
        pytest.param("(" * 5000 + "a" + ")" * 5000, "100 deep", id="brackets"),
        pytest.param("NOT " * 5000 + "a", "100 deep", id="negations"),
        pytest.param("a" + " + 1" * 5000, "100 deep", id="sums"),
        pytest.param("a" + "[b]" * 5000, "100 deep", id="indexes"),
    ],
)
def test_an_oversized_expression_is_refused_briefly(text, limit):
    with pytest.raises(Invalid, match=limit) as caught:
        compile_query(text)
    assert len(str(caught.value)) < 400


def test_wide_and_deep_expressions_within_the_limits_work():
    assert compile_query(" OR ".join(f"n == {n}" for n in range(2000))).accepts({"n": 1999})
    parameter = "'${" + "abs(" * 98 + "a.data.n" + ")" * 98 + "}'"
    query = compile_query("abs(" * 98 + parameter + ")" * 98 + " == n", ["a"])
    assert query.joins({"n": 1}, {"a": token(n=-1)})
