"""Credentials reach the host that the inscription names, and nothing else."""

import base64
import logging
from urllib.parse import parse_qsl, quote

import pytest

from workbench.core.outcome import Fault, Outage
from workbench.errors import Invalid

SECRET = "sk/planted+4f9a8b7c6d5e"
KEY = "${credentials.KEY}"
BEARER = {"type": "bearer", "credentialKey": "KEY"}
IN_QUERY = {"type": "api_key", "params": {"apiKey": KEY, "name": "key", "in": "query"}}


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.fixture(autouse=True)
def credentials(bench):
    bench.credentials.update(KEY=SECRET, LOGIN=f"shop:{SECRET}", PASTED=f"{SECRET}\n")


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        (BEARER, "authorization", f"Bearer {SECRET}"),
        ({"type": "bearer", "credentialKey": "PASTED"}, "authorization", f"Bearer {SECRET}"),
        ({"type": "bearer", "params": {"token": KEY}}, "authorization", f"Bearer {SECRET}"),
        ({"type": "api_key", "credentialKey": "KEY"}, "x-api-key", SECRET),
        ({"type": "api_key", "params": {"apiKey": KEY, "name": "X-Shop"}}, "x-shop", SECRET),
        ({"type": "basic", "credentialKey": "LOGIN"}, "authorization", basic(f"shop:{SECRET}")),
        (
            {"type": "basic", "params": {"username": "shop", "password": KEY}},
            "authorization",
            basic(f"shop:{SECRET}"),
        ),
        (
            {"type": "basic", "params": {"username": KEY, "password": ""}},
            "authorization",
            basic(f"{SECRET}:"),
        ),
    ],
)
def test_each_form_of_auth_sends_its_header(bench, server, auth, header, value):
    bench.attempt(server.url, auth=auth)

    assert server.only_request.headers[header] == value


def test_an_api_key_can_go_in_the_query(bench, server):
    bench.attempt(server.url + "?a=1", auth=IN_QUERY)

    assert server.only_request.query == [("a", "1"), ("key", SECRET)]


def test_whatever_is_made_from_a_credential_is_concealed(bench, server):
    bench.credentials["HOOK"] = f"{server.url}/services/T01/B02/c0ffee"
    bench.attempt(
        "${credentials.HOOK}",
        auth={"type": "basic", "credentialKey": "LOGIN"},
        body={"loud": "${upper(credentials.KEY)}"},
    )

    request = server.only_request
    sent = [SECRET, request.json["loud"], request.headers["authorization"][6:], request.path]
    assert set(sent) <= set(bench.concealed)


@pytest.mark.parametrize(
    "fields",
    [
        {"auth": {"type": "bearer", "params": {"token": SECRET}}},
        {"auth": {"type": "bearer", "params": {"token": f"${{'{SECRET}'}}"}}},
        {"auth": {"type": "basic", "params": {"username": "shop", "password": SECRET}}},
        {"auth": {"type": "basic", "params": {"username": SECRET, "password": ""}}},
        {"auth": {"type": "basic", "params": {"username": "shop", "password": SECRET + "${"}}},
        {"auth": {"type": "bearer", "credentialKey": SECRET}},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"headers": {"X-API-Key": SECRET}},
        {"url": f"https://shop:{quote(SECRET, safe='')}@site.invalid/"},
    ],
)
def test_a_secret_written_in_the_inscription_is_refused_without_being_shown(bench, fields):
    with pytest.raises(Invalid, match="set_credentials") as refusal:
        bench.action(**{"url": "https://site.invalid/", **fields})

    assert "planted" not in f"{refusal.value} {refusal.value.facts}"


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "${input.data.url}", "auth": BEARER},
        {"url": "${input.data.url}", "body": {"deep": [KEY]}, "allowHosts": ["site.invalid"]},
        {"url": "https://${input.data.shop}.site.invalid/", "headers": {"X-Shop": KEY}},
        {"url": "https://site.invalid:${input.data.port}/", "query": {"key": KEY}},
        {"url": "${default(input.data.url, credentials.KEY)}"},
    ],
)
def test_credentials_for_a_host_from_data_are_refused_at_deploy(bench, fields):
    with pytest.raises(Invalid, match="credentials go only to a host that is written"):
        bench.action(**fields)


def test_a_missing_credential_is_an_outage_that_names_the_call_to_make(bench):
    headers = {"X-Org": "${credentials.ORG}", "X-Team": "${default(credentials.TEAM, '')}"}
    action = bench.action("https://site.invalid/", headers=headers, auth=BEARER)

    outage = action.lacks(bench)
    assert outage.reason == "no_provider"
    assert "lane.set_credentials(ORG=...)" in outage.message

    bench.credentials["ORG"] = "north"
    assert action.lacks(bench) is None


def test_a_rejected_credential_is_an_outage(bench, server):
    server.replies((401, ""))

    with pytest.raises(Outage, match=r"set_credentials\(KEY=\.\.\.\)"):
        bench.attempt(server.url, method="POST", auth=BEARER)


def test_credentials_follow_a_redirect_only_within_their_origin(bench, serve):
    home, away = serve(), serve()
    home.replies((302, "", {"Location": "/moved"}), (302, "", {"Location": away.url}))
    away.replies((401, ""))

    with pytest.raises(Fault, match="401"):
        bench.attempt(home.url, auth=BEARER, headers={"X-Shop": KEY, "X-Trace": "1"})

    assert home.requests[1].headers["x-shop"] == SECRET
    assert away.only_request.headers["x-trace"] == "1"
    assert SECRET not in repr(away.only_request)


@pytest.mark.parametrize("fields", [{"auth": IN_QUERY}, {"body": {"key": KEY}}])
def test_a_redirect_that_would_carry_a_credential_elsewhere_is_refused(bench, serve, fields):
    home, away = serve(), serve()
    home.respond = lambda request: (307, "", {"Location": away.url + request.target})

    with pytest.raises(Fault, match="would have received the lane's credentials"):
        bench.attempt(home.url, **fields)
    assert not away.requests


def test_cutting_an_error_body_leaves_no_half_of_a_secret(bench, server):
    server.replies((400, "." * 1988 + SECRET + "." * 9000))

    with pytest.raises(Fault) as raised:
        bench.attempt(server.url, auth=BEARER)

    assert SECRET[:4] not in raised.value.facts["body"]
    assert raised.value.facts["body"].endswith("[redacted]..… [cut from 10,998 characters]")


def test_no_log_shows_a_credential_even_at_debug_level(bench, server, caplog):
    server.respond = lambda request: (200, {}, {"X-Echo": request.target})

    with caplog.at_level(logging.DEBUG):
        result = bench.attempt(server.url, auth=IN_QUERY)

    assert "planted" in result.meta["headers"]["x-echo"]
    assert "planted" not in caplog.text


@pytest.fixture
def issuer(serve):
    issuer = serve()
    issuer.lifetime = 3600
    issuer.respond = lambda _: (
        200,
        {"access_token": f"access-{len(issuer.requests)}", "expires_in": issuer.lifetime},
    )
    issuer.auth = {
        "type": "oauth2_client_credentials",
        "params": {"tokenUrl": issuer.url, "clientId": "app", "clientSecret": KEY, "scope": "a b"},
    }
    return issuer


def bearers(server):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in server.requests]


def test_concurrent_fires_share_one_access_token_which_each_conceals(bench, server, issuer):
    bench.attempts_at_once(20, server.url, auth=issuer.auth)

    asked = issuer.only_request
    assert asked.headers["authorization"] == basic(f"app:{quote(SECRET, safe='')}")
    assert parse_qsl(asked.body.decode()) == [
        ("grant_type", "client_credentials"),
        ("scope", "a b"),
    ]
    assert bearers(server) == ["access-1"] * 20
    assert bench.concealed.count("access-1") == 20


def test_an_expired_or_revoked_access_token_is_replaced(bench, server, issuer):
    issuer.lifetime = 0
    bench.attempt(server.url, auth=issuer.auth)
    issuer.lifetime = 3600
    bench.attempt(server.url, auth=issuer.auth)
    server.replies((401, ""), (200, {}))
    bench.attempt(server.url, auth=issuer.auth)

    assert bearers(server) == ["access-1", "access-2", "access-2", "access-3"]


def test_an_issuer_that_wants_the_secret_in_the_form_gets_it_there(bench, server, issuer):
    issuer.replies((401, {"error": "invalid_client"}), (200, {"access_token": "access"}))

    bench.attempt(server.url, auth=issuer.auth)

    assert dict(parse_qsl(issuer.requests[1].body.decode()))["client_secret"] == SECRET
    assert bearers(server) == ["access"]


@pytest.mark.parametrize("reply", [(401, {"error": SECRET}), (404, ""), (200, "<html>")])
def test_an_issuer_that_gives_no_token_is_an_outage(bench, server, issuer, reply):
    issuer.replies(reply)

    with pytest.raises(Outage, match="gave no access token") as raised:
        bench.attempt(server.url, auth=issuer.auth)

    assert SECRET not in raised.value.message
    assert not server.requests


def test_an_issuer_that_hangs_up_does_not_make_a_post_unknown(bench, server, issuer):
    issuer.replies(None)

    with pytest.raises(Fault) as raised:
        bench.attempt(server.url, method="POST", auth=issuer.auth)

    assert raised.value.passing
