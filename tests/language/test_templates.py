import json
import pickle
import subprocess

import pytest

from workbench.errors import Invalid
from workbench.language import NOW, EvaluationError, TokenList, compile_template, compile_text

DATA = {
    "text": "Order 42 ü",
    "n": 3,
    "none": None,
    "blank": "",
    "list": [1, 2.5],
    "rows": [{"a.b": 1, "x": {"y": 2}}],
    "object": {"k": True},
    "Ticket ID": 7,
    "content-type": "csv",
    "live": "${credentials.KEY}",
    "big": 10**3000,
}
SCOPE = {
    "input": {"data": DATA, "_meta": {"id": "t1"}},
    "items": TokenList({"data": {"amount": n}, "_meta": {"id": f"i{n}"}} for n in (1, 2)),
    "step-1": {"data": {"x": 1}},
    "my alias": {"data": {"x": 2}},
    "credentials": {"KEY": "s3cret"},
    NOW: 1e9,
}
ROOTS = ["input", "items", "step-1", "my alias", "credentials", "optional"]


def render(template, **options):
    return compile_template(template, ROOTS, **options).render(SCOPE)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("input.data.n", 3),
        ("input.data.none", None),
        ("input.data.list", [1, 2.5]),
        ("input._meta.id", "t1"),
        (' input.data["Ticket ID"] ', 7),
        ("input.data.content-type", "csv"),
        ("step-1.data.x + `my alias`.data.x", 3),
        ("input.data.n-1", 2),
        ("input.data.list[input.data.n - 2]", 2.5),
        ("items[0].data.amount + items.1.data.amount", 3),
        ("items.data", [{"amount": 1}, {"amount": 2}]),
        ("[len(items), sum(items, 'amount'), sum(items, 'data.amount')]", [2, 3, 3]),
        ("[sum(items.data, 'amount'), sum(input.data.list), sum([])]", [3, 3.5, 0]),
        ("[sum(input.data.rows, 'a.b'), sum(input.data.rows, 'x.y')]", [1, 2]),
        ("join(pluck(items, '_meta.id'), '+')", "i1+i2"),
        ("[min(items, 'amount'), max(1, 5, null), max(['a', 'b']), min([])]", [1, 5, "b", None]),
        ("[6 / 3, 7 / 2, 7 % 4, abs(-2), 9007199254740993 * 1]", [2, 3.5, 3, 2, 2**53 + 1]),
        ("[round(2.5), round(-2.5), round(2.675, 2), round(1250, -2)]", [3, -3, 2.68, 1300]),
        ("[number(' 007 '), number('1.5e1'), number(''), string(1)]", [7, 15.0, None, "1"]),
        ("[lower('É'), UPPER('é'), trim(' a '), lower(null)]", ["é", "É", "a", None]),
        ("default(input.data.gone, input.data.none, input.data.blank, 0, 1)", 0),
        ("default(false, 1)", False),
        ("default(optional.data.n + 1, lower(input.data.gone), len(optional), 'x')", "x"),
        ("if(input.data.gone > 1, 1 / 0, 'no')", "no"),
        ("[input.data.gone == null, input.data.n > 2 AND NOT false]", [True, True]),
        (r'match(input.data.text, "\b\d+\b")', "42"),
        (r'match(input.data.text, "(?=O)\\w+ (\\d{1})")', "4"),
        ("[match(input.data.n, '^3$'), match('a', 'b'), match('a', '(b)|a')]", ["3", "", "a"]),
        ("json(input.data.text)", '"Order 42 ü"'),
        ("urlencode('a/b ü&')", "a%2Fb%20%C3%BC%26"),
        ("merge(input.data.object, null, {'a}': 1, b: {}})", {"k": True, "a}": 1, "b": {}}),
        (r'"${}\n\ud83d\ude00"', "${}\n😀"),
        ("now()", "2001-09-09T01:46:40.000Z"),
    ],
)
def test_a_lone_placeholder_gives_its_value_with_its_type(expression, expected):
    text = "${" + expression + "}"
    assert json.dumps(render(text)) == json.dumps(expected)
    assert render({"n": "${input.data.n}", "it": text}) == {"n": 3, "it": expected}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${input.data.object} ${input.data.list}|${input.data.none}|", '{"k":true} [1,2.5]||'),
        ("$${input.data.n} {x} $HOME }", "$3 {x} $HOME }"),
        (r"\${HOME} C:\dir\\${input.data.n} \\\${a}", r"${HOME} C:\dir\3 \${a}"),
        ("it's ${'}'} isn't", "it's } isn't"),
        ("", ""),
    ],
)
def test_values_are_written_into_text(text, expected):
    assert render(text) == compile_text(text, ROOTS).render(SCOPE) == expected


def test_nested_json_keeps_its_order_and_is_fresh_each_time():
    template = compile_template(
        {"z": "${input.data.n + 1}", "a": [{"k${input.data.n}": None}], "m": "${input.data.n}"},
        ROOTS,
    )
    template.render(SCOPE)["a"].clear()
    assert json.dumps(template.render(SCOPE)) == '{"z": 4, "a": [{"k3": null}], "m": 3}'


def test_a_placeholder_inside_data_is_never_evaluated():
    assert render(["${input.data.live}", "=${input.data.live}"]) == [
        "${credentials.KEY}",
        "=${credentials.KEY}",
    ]


def test_a_rendered_binding_is_plain_data():
    assert type(render("${items}")) is type(render("${default(items, 1)}")) is list


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("input.data.txet", "Did you mean 'text'"),
        ("input.text", "Did you mean input.data.text"),
        ("input.data.text.__class__", "is text, which has no fields"),
        ("input.data.text[0]", "is text"),
        ("input.data.list[2]", "a list of 2"),
        ("input.data.rows.data", "a list of 1"),
        ("items.data.amount", r"as in items.data\[0\].amount"),
        ("items.amount", r"as in items\[0\].data.amount"),
        ("optional.data.x", "nothing is bound to 'optional'"),
    ],
)
def test_a_missing_path_fails_with_advice_or_is_empty_on_request(path, advice):
    template = {"x": "${" + path + "}"}
    with pytest.raises(EvaluationError, match=advice) as caught:
        render(template)
    assert caught.value.code == "missing_path"
    assert f"default({path}," in str(caught.value)
    assert render(template, missing="empty") == {"x": ""}


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("credentials.KEY + 1", "type_error"),
        ("'a' * 1000000000000", "type_error"),
        ("true + 1", "type_error"),
        ("number(credentials.KEY)", "type_error"),
        ("input.data.text OR 'fallback'", "type_error"),
        ("sum(['1'])", "type_error"),
        ("max(1, 'a')", "type_error"),
        ("round(1, 1000000000)", "type_error"),
        ("default(1 / 0, 1)", "division_by_zero"),
        ("1e308 * 10", "non_finite"),
        ("input.data.big * 1.5", "non_finite"),
        ("number('1e999')", "non_finite"),
        ("input.data.big * input.data.big", "too_large"),
        ("match('a', lower('('))", "bad_regex"),
        ("match('a', lower('((a{1000}){1000}){1000}'))", "bad_regex"),
        ("sum(items, 'amuont')", "missing_path"),
        ("input.data[credentials.KEY]", "missing_path"),
        ("default(input.data.gone, input.data.lost)", "missing_path"),
    ],
)
def test_a_failure_has_a_code_and_shows_no_value(expression, code):
    with pytest.raises(EvaluationError) as caught:
        render("${" + expression + "}")
    assert caught.value.code == pickle.loads(pickle.dumps(caught.value)).code == code
    assert "s3cret" not in str(caught.value)


def test_join_refuses_to_build_more_text_than_a_token_can_hold():
    template = compile_template("${join(a.items, a.between)}", ["a"])
    with pytest.raises(EvaluationError, match="64 MiB"):
        template.render({"a": {"items": [0] * 10_000, "between": "x" * 10**6}})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("${inptu.data.x}", "Did you mean 'input'"),
        ("echo ${HOME}", r"write \\\$\{"),
        ("echo ${HOME:-/}", r"write \\\$\{"),
        ("${}", "Unexpected"),
        ("${input.data.x", "no closing"),
        ("${default(input.data.x, 'a)}", "never closed"),
        ("${len(step-1)}", "`step-1`"),
        ("${input.data.a-input.data.b}", "spaces around the minus"),
        ("${$.x}", "starts with a name"),
        ("${input.data.x.upper()}", r"name\(value\)"),
        ("${input.data.x ?? 1}", "default"),
        ("${input.data.x ? 1 : 2}", r"if\(condition"),
        pytest.param("${'" + "x" * 70_000 + "'}", "64 KiB", id="long"),
        pytest.param("${" * 100_000, "64 KiB", id="unclosed"),
        pytest.param(json.loads("[" * 101 + "]" * 101), "100 deep", id="deep"),
    ],
)
def test_a_bad_template_is_refused_when_compiled(text, advice):
    with pytest.raises(Invalid, match=advice):
        compile_template(text, ROOTS)


def test_plain_text_has_no_length_limit():
    assert render("x" * 10**6 + "${input.data.n}") == "x" * 10**6 + "3"


@pytest.mark.parametrize(
    ("expression", "uses_meta"),
    [
        ("input.data._meta", False),
        ("items[0].data.amount + len(items) + sum(items, 'amount')", False),
        ("input._meta.id", True),
        ("items.0._meta.id", True),
        ("json(input)", True),
        ("items[-1]", True),
        ("items[input.data.n]", True),
        ("pluck(items, '_meta.id')", True),
    ],
)
def test_metadata_is_asked_for_when_it_could_show(expression, uses_meta):
    assert compile_template({"x": "${" + expression + "}"}, ROOTS).uses_meta is uses_meta


def test_text_keeps_its_parts_apart_for_escaping():
    text = compile_text("/a/${urlencode(input.data.text)}?k=${credentials['KEY']}", ROOTS)
    start, encoded, middle, key = text.parts
    assert (start, middle) == ("/a/", "?k=")
    assert (encoded.function, key.function) == ("urlencode", None)
    assert (key.source, key.evaluate(SCOPE)) == ("${credentials['KEY']}", "s3cret")
    assert text.references == {"input", "credentials"}
    assert text.paths == {("input", "data", "text"), ("credentials", "KEY")}
    assert compile_text("${input.data.n}", ROOTS).render(SCOPE) == "3"


def test_a_quoted_value_is_one_word_to_a_shell():
    value = "it's $(echo no) `echo no`; *\n"
    command = compile_text("printf %s ${quote(value)}", ["value"]).render({"value": value})
    assert subprocess.check_output(["sh", "-c", command], text=True) == value
