"""Who may call what."""

import stat
import time

import jwt
import pytest

import workbench as wb
from tests.server.harness import Server
from workbench.operations import OPERATIONS
from workbench.server.clients import RIGHTS

OPEN_TO_ALL = {"/health", "/api/token"}


def every_route(server, model):
    with server.http("admin") as admin:
        paths = admin.get("/api/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", "/api/openapi.json"), ("post", "/mcp"), ("get", "/no/such/page")]
    return [(method, path.format(model=model, place="in", hook="h")) for method, path in routes]


def status(client, method, path):
    with client.stream(method, path, json={} if method == "post" else None) as response:
        return response.status_code


def sign_in(server, credential):
    with server.http(credential=credential) as client:
        return client.post("/api/token", data={"grant_type": "client_credentials"})


def test_every_route_but_health_and_sign_in_refuses_a_stranger(server, remote):
    routes = every_route(server, remote.name)
    assert {f"/api/models/{remote.name}/{name}" for name in OPERATIONS} < {p for _, p in routes}
    revoked = server.credential("admin")
    server.revoke(revoked)
    for credential in (None, "admin:wrong", revoked):
        with server.http(credential=credential) as stranger:
            answers = {(method, path): status(stranger, method, path) for method, path in routes}
        assert answers["get", "/health"] == 200
        let_in = {path for (_, path), code in answers.items() if code != 401}
        assert let_in - {f"/hooks/{remote.name}/h"} == OPEN_TO_ALL
        assert answers["post", f"/hooks/{remote.name}/h"] >= 400


@pytest.mark.parametrize("role", RIGHTS)
def test_each_role_is_refused_exactly_the_operations_that_it_lacks(server, api, role):
    with server.http(role, apps=("desk",) if role == "user" else None) as client:
        # The right is checked before the arguments, so a bad one keeps every call harmless.
        answers = {name: client.post(f"{api}/{name}", json={"?": 1}) for name in OPERATIONS}
    for name, answer in answers.items():
        right = OPERATIONS[name].right
        assert answer.status_code == (400 if right in (None, *RIGHTS[role]) else 403), name


@pytest.mark.parametrize("role", ["writer", "reader", "executor"])
def test_the_other_routes_follow_the_role_too(server, remote, api, role):
    remote.add_place("in")
    reads, writes = role != "executor", role == "writer"
    wanted = {
        ("get", f"{api}/places/in/tokens"): reads,
        ("post", f"{api}/places/in/tokens"): writes,
        ("get", f"{api}/events"): reads,
        ("get", f"{api}/feed"): reads,
        ("get", "/metrics"): reads,
        ("get", f"{api}/backup"): False,
        ("put", "/api/models/another"): False,
    }
    with server.http(role) as client:
        for route, allowed in wanted.items():
            assert status(client, *route) == (200 if allowed else 403), route
        batch = {"calls": [["lane.deploy", {"inscription": {"id": "x", "kind": "pass"}}]]}
        assert client.post(f"{api}/batch", json=batch).status_code == 403


def test_a_client_of_other_models_cannot_tell_that_this_one_exists(server, remote):
    routes = [route for route in every_route(server, remote.name) if remote.name in route[1]]
    with server.http("admin", models=("elsewhere",)) as client:
        for method, path in routes:
            if path.startswith("/api"):
                assert status(client, method, path) == (403 if method == "put" else 404), path
        assert client.get("/api/models").json() == {"models": []}
        assert remote.name not in client.get("/metrics").text


def test_a_token_works_until_its_client_is_revoked_even_if_the_name_returns(server, api):
    credential = server.credential("reader", name="dashboard")
    granted = sign_in(server, credential).json()
    assert granted["token_type"] == "Bearer" and granted["expires_in"] == 900
    headers = {"authorization": f"Bearer {granted['access_token']}"}
    with server.http() as client:
        assert client.get(api, headers=headers).status_code == 200
        server.revoke(credential)
        assert client.get(api, headers=headers).status_code == 401
        server.credential("admin", name="dashboard")
        assert client.get(api, headers=headers).status_code == 401
    assert sign_in(server, credential).json()["error"] == "invalid_client"


def test_a_token_that_the_server_did_not_sign_is_refused(server, api):
    token = sign_in(server, server.credential("reader")).json()["access_token"]
    claims = jwt.decode(token, options={"verify_signature": False})
    unsigned = jwt.encode(claims, None, "none")
    with server.http() as client:
        for forged in (unsigned, jwt.encode(claims, jwt.Key.load("k" * 64, "HS256")), token[:-4]):
            assert client.get(api, headers={"authorization": f"Bearer {forged}"}).status_code == 401


def test_the_actor_comes_from_the_credential(server, remote, api):
    remote.add_place("in")
    with server.http(credential=server.credential("writer", name="shop")) as client:
        client.post(f"{api}/places/in/tokens", json={"actor": "user:root"})
    assert remote["in"].query()[0].meta.author == "client:shop"


def test_a_place_limits_its_readers_and_writers(server, remote):
    remote.lane("copy", reads="open", writes="salaries").start()
    remote["open"].put({"n": 1})
    remote.settle()
    payroll = wb.open(
        server.url, name=remote.name, credential=server.credential("writer", name="pay")
    )
    other = server.open(remote.name, "writer")
    remote["salaries"].restrict(readers=["pay"], writers=[])

    assert payroll["salaries"].count() == 1
    with pytest.raises(wb.Refused, match="may not write"):
        payroll["salaries"].put({})
    with pytest.raises(wb.NotFound):
        other["salaries"]
    with pytest.raises(wb.Refused, match="may not read"):
        other.connection.call("place.query", {"place": "salaries"})
    assert set(other.events()["place"].dropna()) == {"open"}
    assert other.lanes().empty
    other["open"].put({"n": 2})
    remote.add_place("new").put({})
    with pytest.raises(wb.Refused, match="may not write"):
        remote.lane("around", reads="open", writes="salaries")
    with pytest.raises(wb.Refused, match="may not read"):
        remote.backup(server.home / "stolen.db")

    remote.connection.call("place.restrict", {"place": "salaries"})
    remote.settle()
    assert other["salaries"].count() == 2


def test_a_client_can_be_kept_to_some_places(server, remote):
    remote.add_place("mine"), remote.add_place("theirs")
    with server.open(remote.name, "writer", places=("mine",)) as limited:
        limited["mine"].put({})
        assert list(limited.places()["id"]) == ["mine"]
        with pytest.raises(wb.Refused):
            limited.connection.call("place.put", {"place": "theirs", "items": [{}]})


def test_a_page_of_another_site_is_refused(server, api):
    with server.http("admin") as client:
        assert client.get(api, headers={"origin": "https://other.example"}).status_code == 403
        assert client.get(api, headers={"origin": server.url}).status_code == 200


def test_first_secrets_are_for_their_owner_only_and_stay_out_of_the_log(server):
    folder = server.home / "server"
    credentials = list((folder / "credentials").iterdir())
    assert {path.name for path in credentials} == {"admin", "reader", "executor"}
    for path in (*credentials, folder / "signing.key", folder / "clients.json"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for path in credentials:
        secret = path.read_text().strip().partition(":")[2]
        assert secret not in server.log + (folder / "clients.json").read_text()


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(server, remote, api):
    remote.add_place("in")
    body = b'{"text": "' + b"x" * 3_000_000 + b'"}'
    with server.http("writer") as client:
        for content in (body, iter([body])):
            answer = client.post(f"{api}/places/in/tokens", content=content)
            assert answer.status_code == 413 and "--max-body" in answer.json()["message"]
    assert remote["in"].count() == 0


def test_a_notebook_outlasts_its_token_and_the_rate_limit(tmp_path):
    with Server(tmp_path / "home", "m", options=["--token-seconds=2", "--rate=5"]) as server:
        token = sign_in(server, server.credential("reader")).json()["access_token"]
        with server.http("reader") as hasty, server.http("reader") as calm:
            refused = next(a for _ in range(999) if (a := hasty.get("/api/models")).is_error)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert calm.get("/api/models").status_code == 200
        with server.open("m") as model:
            place = model.add_place("in")
            for n in range(12):
                place.put({"n": n})
            time.sleep(2)
            assert place.count() == 12
        with server.http() as client:
            old = {"authorization": f"Bearer {token}"}
            assert client.get("/api/models", headers=old).status_code == 401
