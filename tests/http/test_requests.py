"""Whatever a token holds arrives as a value, and never changes the shape of the request."""

import json
import subprocess
import sys
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from workbench.core.outcome import Fault
from workbench.errors import Invalid

AWKWARD = 'a/../b?c=d&e#f %41 100% + "q" \\ <é😀> ${credentials.KEY}\n'
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
LOCAL = ["127.0.0.1"]


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.text(st.characters(codec="utf-8"), min_size=3))
@example(AWKWARD)
def test_any_text_arrives_unchanged_in_path_query_and_json_body(bench, server, text):
    bench.attempt(
        server.url + "/a/${input.data.x}/${urlencode(input.data.x)}?q=${input.data.x}"
        "&once=${urlencode(input.data.x)}&inner=${default(urlencode(input.data.x), '')}",
        {"x": text},
        query={"field": "${input.data.x}", "field once": "<${urlencode(input.data.x)}>"},
        body='{"in": "\\"${input.data.x}", "out": ${input.data.x}, "${input.data.x}!": 1}',
    )

    request = server.requests[-1]
    assert [unquote(segment) for segment in request.path.split("/")] == ["", "a", text, text]
    assert dict(request.query) == {
        **dict.fromkeys(["q", "once", "inner", "field"], text),
        "field once": f"<{text}>",
    }
    assert request.json == {"in": f'"{text}', "out": text, f"{text}!": 1}


@pytest.mark.parametrize("value", [".", "..", "", None])
def test_a_path_value_that_would_address_something_else_is_never_sent(bench, server, value):
    with pytest.raises(Fault, match="address something else") as raised:
        bench.attempt(server.url + "/users/${input.data.id}", {"id": value}, method="DELETE")

    assert not raised.value.passing
    assert not server.requests


def test_a_query_object_repeats_lists_and_leaves_out_nulls(bench, server):
    query = {"tag": "${input.data.tags}", "gone": "${input.data.none}", "all": True, "n": [1, 2]}
    bench.attempt(server.url + "/?first=1#part", {"tags": ["a", "b"], "none": None}, query=query)

    assert server.only_request.target == "/?first=1&tag=a&tag=b&all=true&n=1&n=2"


@pytest.mark.parametrize(
    ("template", "rest", "target"),
    [
        ("${input.data.url}", "/a b/%41?x=1&y=é#top ", "/a%20b/%41?x=1&y=%C3%A9"),
        ("${input.data.url}/items/${input.data.id}", "/v2/", "/v2/items/7%2F8"),
        ("${input.data.url}?id=${input.data.id}", "/find?x=1", "/find?x=1&id=7%2F8"),
        ("${input.data.url}.json", "/post", "/post.json"),
    ],
)
def test_a_leading_placeholder_is_a_whole_url_or_a_base(bench, server, template, rest, target):
    bench.attempt(template, {"url": server.url + rest, "id": "7/8"}, allowHosts=LOCAL)

    assert server.only_request.target == target


def test_a_placeholder_right_after_the_host_is_a_path_and_cannot_change_the_host(bench, server):
    url = f"http://api.test:{server.port}${{input.data.next}}"
    bench.attempt(url, {"next": "/items/all?page=2"})
    for other in (f"@other.test:{server.port}/", "/a/%2e%2e/b"):
        with pytest.raises(Fault) as raised:
            bench.attempt(url, {"next": other})
        assert raised.value.code == "bad_url"

    assert server.only_request.target == "/items/all?page=2"


def test_a_value_in_the_host_stays_in_the_host(bench, server):
    url = f"http://${{input.data.shop}}.shops.test:{server.port}/"
    bench.attempt(url, {"shop": "north"}, allowHosts=["*.test"])
    with pytest.raises(Fault, match="not a host name"):
        bench.attempt(url, {"shop": f"other.test:{server.port}/#"}, allowHosts=["*.test"])

    assert server.only_request.headers["host"] == f"north.shops.test:{server.port}"


@pytest.mark.parametrize(
    "url", ["site.invalid", "ftp://site.invalid/", "http://", "http://site.invalid:99999", 7, None]
)
def test_data_that_is_not_an_http_url_is_a_final_fault(bench, url):
    with pytest.raises(Fault, match="http") as raised:
        bench.attempt("${input.data.url}", {"url": url})

    assert (raised.value.code, raised.value.passing) == ("bad_url", False)


@pytest.mark.parametrize(
    "body",
    [
        {"order": "${input.data.order}"},
        '{"order": ${input.data.order}}',
        '{"order": ${json(input.data.order)}}',
        "${input.data}",
        "${json(input.data)}",
    ],
)
def test_a_json_body_keeps_types_and_is_posted_by_default(bench, server, body):
    data = {"order": {"id": 2**70, "lines": [1.5, None, True], "note": AWKWARD}}
    bench.attempt(server.url, data, body=body)

    request = server.only_request
    assert (request.method, request.headers["content-type"]) == ("POST", "application/json")
    assert request.json == data


@pytest.mark.parametrize(
    "fields",
    [
        {"body": {"x": "${input.data.x}"}, "headers": FORM},
        {"body": "${input.data}", "headers": FORM},
        {"body": "x=${urlencode(input.data.x)}", "headers": FORM},
        {"body": "x=${input.data.x}"},
    ],
)
def test_a_value_cannot_add_a_field_to_a_form(bench, server, fields):
    bench.attempt(server.url, {"x": AWKWARD}, **fields)

    assert server.only_request.headers["content-type"] == FORM["Content-Type"]
    assert parse_qsl(server.only_request.body.decode()) == [("x", AWKWARD)]


def test_xml_is_escaped_and_plain_text_is_not(bench, server):
    bench.attempt(server.url, {"x": AWKWARD}, body="<note>${input.data.x}</note>")
    bench.attempt(server.url, {"x": AWKWARD}, body="[alert] ${input.data.x}")

    markup, text = server.requests
    assert ElementTree.fromstring(markup.body).text == AWKWARD
    assert text.body.decode() == f"[alert] {AWKWARD}"


def test_a_value_cannot_add_a_header(bench, server):
    headers = {"X-Name": "${input.data.x}", "X-Count": 3}
    bench.attempt(server.url, {"x": "Zoë"}, headers=headers)
    with pytest.raises(Fault, match="line break"):
        bench.attempt(server.url, {"x": "a\r\nX-Admin: 1"}, headers=headers)

    sent = server.only_request.headers
    assert (sent["x-name"].encode("latin-1").decode(), sent["x-count"]) == ("Zoë", "3")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"method": "post"}, {"idempotency-key": "key-1"}),
        ({"method": "GET"}, {}),
        ({"method": "POST", "idempotency": False}, {}),
        ({"method": "PUT", "idempotency": {"header": "X-Key"}}, {"x-key": "key-1"}),
        ({"method": "PUT", "idempotency": {"key": "${input.data.id}"}}, {"idempotency-key": "7"}),
    ],
)
def test_requests_that_change_something_carry_an_idempotency_key(bench, server, fields, expected):
    bench.attempt(server.url, {"id": 7}, **fields)

    assert {n: v for n, v in server.only_request.headers.items() if "key" in n} == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"url": "site.invalid/x"}, "starts with http"),
        ({"url": "http://site.invalid/${inptu.data.x}"}, "'input'"),
        ({"method": "PSOT"}, "Did you mean 'POST'"),
        ({"header": {}}, "Did you mean 'headers'"),
        ({"headers": {"Content-Length": 3}}, "set from the body"),
        ({"headers": {"Content-Type": "${input.data.x}"}}, "cannot have a placeholder"),
        ({"body": '{"a": "${input.data.x}}'}, "not JSON"),
        ({"body": '{"a": "\\u00${input.data.x}"}'}, "not JSON"),
        ({"query": {"filter": {"a": 1}}}, "nested"),
        ({"on": {"success": {"codes": [999]}}}, "not a status"),
        ({"allowHosts": ["http://site.invalid/"]}, "not a host"),
        ({"auth": {"type": "bearer"}}, "params.token or credentialKey"),
        ({"auth": {"type": "api_key", "params": {"apikey": "x"}}}, "Did you mean 'apiKey'"),
    ],
)
def test_a_mistake_in_the_action_is_refused_before_it_can_fire(bench, fields, message):
    with pytest.raises(Invalid, match=message) as refusal:
        bench.action(**{"url": "http://site.invalid/", **fields})

    assert str(refusal.value).startswith("Lane 'call'")


def test_a_description_shows_the_request_with_names_in_place_of_secrets(bench):
    action = bench.action(
        "${credentials.HOOK}/${input.data.id}",
        body={"id": "${input.data.id}"},
        auth={"type": "bearer", "credentialKey": "TOKEN"},
    )

    described = json.loads(json.dumps(action.describe({"input": {"data": {"id": "a b"}}})))

    assert described["url"] == "https://credentials.HOOK/a%20b"
    assert described["headers"]["authorization"] == "Bearer credentials.TOKEN"
    assert (described["method"], described["body"]) == ("POST", '{"id":"a b"}')


def test_importing_the_kind_loads_no_http_library(pytestconfig):
    code = "import sys, workbench.kinds.http; print({'httpx2', 'httpcore2'} & set(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)

    assert loaded.strip() == b"set()"
