"""What each kind of reply, and each way of getting none, means for the token."""

import gzip
import threading
import time
from email.utils import formatdate

import pytest

from workbench.core.outcome import Fault, Outage

READS_JSON = [{"to": "out", "from": "@response.json"}]


def fault_of(bench, *arguments, **fields):
    with pytest.raises(Fault) as raised:
        bench.attempt(*arguments, **fields)
    return raised.value


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ((200, {"id": 2**70}), {"id": 2**70}),
        ((200, 42), 42),
        ((200, '\ufeff[1, "é"]', {"Content-Type": "text/plain"}), [1, "é"]),
        ((200, gzip.compress(b'{"a": 1}'), {"Content-Encoding": "gzip"}), {"a": 1}),
        ((200, "42", {"Content-Type": "text/plain"}), {"status": 200, "value": "42"}),
        ((200, b"\xe9", {"Content-Type": "a/b; charset=latin-1"}), {"status": 200, "value": "é"}),
        ((200, "é", {"Content-Type": "a/b; charset=hex"}), {"status": 200, "value": "é"}),
        ((204, ""), {"status": 204}),
        ((200, "null", {"Content-Type": "application/json"}), {"status": 200, "value": None}),
    ],
)
def test_the_result_is_the_parsed_body_or_else_its_status_and_text(bench, server, reply, value):
    server.replies(reply)

    assert bench.attempt(server.url).value == value


def test_the_text_is_kept_only_for_a_rule_that_reads_it(bench, server):
    assert bench.attempt(server.url).text is None
    emit = [{"to": "out", "from": "@response.raw"}]
    assert bench.attempt(server.url, emit=emit).text == '{"ok": true}'


def test_a_page_where_a_rule_expects_json_is_a_fault_but_an_empty_reply_is_not(bench, server):
    server.replies((200, "<html>Sign in</html>"), (201, ""))

    fault = fault_of(bench, server.url, emit=READS_JSON)

    assert (fault.code, fault.facts["body"]) == ("not_json", "<html>Sign in</html>")
    assert bench.attempt(server.url, emit=READS_JSON).value == {"status": 201}


def test_cookies_are_neither_stored_nor_sent_back(bench, server):
    server.replies((200, {}, {"Set-Cookie": "session=1", "X-Page": "2"}))
    bench.attempt(server.url)

    meta = bench.attempt(server.url + "/next").meta

    assert (meta["status"], meta["url"]) == (200, server.url + "/next")
    assert meta["headers"]["x-page"] == "2"
    assert "set-cookie" not in meta["headers"]
    assert "cookie" not in server.requests[1].headers


def test_success_codes_replace_the_default(bench, server):
    server.replies((404, {"found": False}), (302, "", {"Location": "/there"}), (200, {}))
    on = {"success": {"codes": [404, "3xx"]}}

    assert bench.attempt(server.url, on=on).value == {"found": False}
    assert bench.attempt(server.url, on=on).meta["headers"]["location"] == "/there"
    assert fault_of(bench, server.url, on=on).facts["status"] == 200


@pytest.mark.parametrize(
    ("status", "fields", "passing"),
    [
        (503, {"method": "GET"}, True),
        (408, {"method": "PUT"}, True),
        (503, {"method": "POST"}, False),
        (503, {"method": "POST", "idempotent": True}, True),
        (404, {"method": "GET"}, False),
        (401, {"method": "GET"}, False),
    ],
)
def test_only_server_trouble_on_a_repeatable_request_passes(bench, server, status, fields, passing):
    server.replies((status, "why"))

    fault = fault_of(bench, server.url, **fields)

    assert (fault.passing, fault.facts) == (passing, {"status": status, "body": "why"})


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("-1", 0), ("soon", None), ("inf", None), (formatdate(0, usegmt=True), 0)],
)
def test_a_429_from_the_written_host_slows_the_lane(bench, server, header, seconds):
    server.replies((429, "", {"Retry-After": header}))

    with pytest.raises(Outage) as raised:
        bench.attempt(server.url, method="POST")

    assert (raised.value.reason, raised.value.retry_after) == ("rate_limit", seconds)


def test_a_429_from_a_host_in_the_data_holds_up_only_that_token(bench, server):
    server.replies((429, "", {"Retry-After": formatdate(time.time() + 7200, usegmt=True)}))

    fault = fault_of(bench, "${input.data.url}", {"url": server.url}, allowHosts=["127.0.0.1"])

    assert fault.passing
    assert 3600 < fault.facts["retry_after"] <= 7200


def test_a_post_that_never_connected_may_be_retried(bench, closed_port):
    refused = fault_of(bench, f"http://127.0.0.1:{closed_port}", method="POST")
    unknown = fault_of(bench, "http://site.invalid", method="POST")

    assert (refused.passing, unknown.passing) == (True, True)
    assert "refused" in refused.message
    assert "no address" in unknown.message


def test_a_post_that_times_out_before_connecting_may_be_retried(bench, server, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: server.closing.wait())

    fault = fault_of(bench, f"http://slow.test:{server.port}", method="POST", timeoutMs=100)

    assert (fault.code, fault.passing) == ("connection_failed", True)


@pytest.mark.parametrize("how", ["hangs up", "stalls", "stops short"])
def test_a_request_that_may_have_run_is_retried_only_if_repeatable(bench, server, how):
    bench.attempt(server.url)
    server.respond = {
        "hangs up": lambda _: None,
        "stalls": server.stall,
        "stops short": lambda _: (200, "{", {"Content-Length": 9, "Connection": "close"}),
    }[how]

    post = fault_of(bench, server.url, method="POST", timeoutMs=500)
    get = fault_of(bench, server.url, timeoutMs=500)

    assert (post.passing, post.facts) == (False, {"outcome": "unknown"})
    assert (get.passing, get.facts) == (True, {})


@pytest.mark.parametrize(
    ("status", "method", "body"),
    [(301, "POST", b"{}"), (302, "GET", b""), (303, "GET", b""), (307, "POST", b"{}")],
)
def test_a_redirected_post_is_sent_on_only_if_it_was_not_carried_out(
    bench, server, status, method, body
):
    server.replies((status, "", {"Location": "next?a=1"}), (200, {}))

    result = bench.attempt(server.url + "/orders/new", body={})

    assert (server.requests[1].method, server.requests[1].body) == (method, body)
    assert result.meta["url"] == server.url + "/orders/next?a=1"


def test_a_post_that_was_carried_out_is_not_repeated_when_its_redirect_fails(
    bench, server, closed_port
):
    server.replies((303, "", {"Location": f"http://127.0.0.1:{closed_port}/"}))
    unreachable = fault_of(bench, server.url, method="POST")
    server.replies((303, "", {"Location": "/receipt"}), (429, ""))
    throttled = fault_of(bench, server.url, method="POST")

    for fault in (unreachable, throttled):
        assert (fault.passing, fault.facts["outcome"]) == (False, "unknown")


@pytest.mark.parametrize(
    ("location", "code"), [("/again", "too_many_redirects"), ("ftp://site.invalid/", "bad_url")]
)
def test_a_redirect_that_leads_nowhere_is_a_final_fault(bench, server, location, code):
    server.replies((302, "", {"Location": location}))

    fault = fault_of(bench, server.url)

    assert (fault.code, fault.passing) == (code, False)


def test_a_reply_past_the_limit_is_refused_without_being_held_whole(bench, server):
    announced = (200, "", {"Content-Length": 2**40})
    expands_to_4_gib = (200, gzip.compress(bytes(2**22)) * 1024, {"Content-Encoding": "gzip"})
    server.replies(announced, expands_to_4_gib, announced)

    assert fault_of(bench, server.url).code == "reply_too_large"
    assert fault_of(bench, server.url).code == "reply_too_large"
    assert bench.attempt(server.url, method="HEAD").value == {"status": 200}


def test_hundreds_of_requests_run_at_once_and_their_connections_are_kept(
    bench, server, monkeypatch
):
    monkeypatch.setattr("workbench.kinds.http.client.IDLE_SECONDS", 60)
    everyone = threading.Barrier(200, timeout=30)
    server.respond = lambda _: (200, {"place": everyone.wait()})

    first = bench.attempts_at_once(200, server.url)
    bench.attempts_at_once(200, server.url)

    assert {result.value["place"] for result in first} == set(range(200))
    assert len({request.client for request in server.requests}) == 200
