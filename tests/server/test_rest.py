"""Plain HTTP, as curl or another language would use it."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest


@pytest.fixture
def http(server):
    with server.http("admin") as client:
        yield client


def sent_events(response):
    """Each event of a stream, with the id that its message carried."""
    last_id = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "id":
            last_id = value
        elif field == "data":
            yield last_id, json.loads(value)


def test_tokens_go_in_and_come_back_in_pages(http, remote, api):
    remote.add_place("a/b c")
    url = f"{api}/places/a%2Fb%20c/tokens"
    tokens = [{"n": n, "big": 10**30, "text": "é\0\n"} for n in range(5)]
    assert len(http.post(url, json=tokens, params={"key": "n"}).json()["ids"]) == 5
    assert http.post(url, json=tokens[0], params={"key": "n"}).json()["skipped"] == 1

    found, query = [], {"limit": 2, "arcql": "$.n > 0"}
    while (page := http.get(url, params=query).json())["next"]:
        found, query = found + page["tokens"], query | {"cursor": page["next"]}
    assert [token["data"] for token in found + page["tokens"]] == tokens[1:]


def test_racing_repeats_of_one_key_write_once(http, remote, api):
    remote.add_place("in")

    def put(n):
        return http.post(f"{api}/places/in/tokens", json={"n": n}, headers={"idempotency-key": "k"})

    with ThreadPoolExecutor(8) as pool:
        answers = {answer.text for answer in pool.map(put, [1] * 16)}
    assert len(answers) == remote["in"].count() == 1
    assert put(2).status_code == 409


@pytest.mark.parametrize(
    ("operation", "body", "status", "says"),
    [
        ("place.cuont", b"{}", 404, "Did you mean 'place.count'"),
        ("place.count", b'{"place": "im"}', 404, "Did you mean 'in'"),
        ("place.count", b'{"plaice": "in"}', 400, "Did you mean 'place'"),
        ("place.count", b"{place}", 400, "not JSON"),
        ("place.count", b"\xff\xfe", 400, "not JSON"),
        ("place.count", b"[" * 100_000, 400, "too deep"),
        ("place.count", b"[]", 400, "JSON object"),
        ("history.events", b'{"after": 99999999999999999999}', 400, "out of range"),
        ("history.backup", b'{"path": "copy.db"}', 409, "may not name a file"),
    ],
    ids=range(9),
)
def test_a_bad_call_is_told_how_to_fix_it(http, remote, api, operation, body, status, says):
    remote.add_place("in")
    answer = http.post(f"{api}/{operation}", content=body)
    assert answer.status_code == status and says in answer.json()["message"]


def test_get_changes_nothing(http, remote, api):
    assert http.get(f"{api}/model.pause").status_code == 405
    assert not remote.paused


def test_a_model_name_cannot_lead_out_of_the_folder(http, server):
    for name in ("x.db", "%2E%2E", "a%00b"):
        assert http.put(f"/api/models/{name}").status_code == 400
    assert not list(server.home.rglob("x.db*"))


def test_a_stream_resumes_with_no_gap_and_no_repeat(http, remote, api):
    place = remote.add_place("in")
    with http.stream("GET", f"{api}/events") as response:
        ids = place.put([{"n": n} for n in range(700)])
        first = list(islice(sent_events(response), 100))
    ids += place.put({"n": "while away"})
    with http.stream("GET", f"{api}/events", headers={"last-event-id": first[-1][0]}) as response:
        rest = list(islice(sent_events(response), 601))
    assert [event["token"] for _, event in first + rest] == ids


def test_revoking_a_client_ends_its_open_stream(server, remote, api):
    place, credential = remote.add_place("in"), server.credential("reader")
    with server.http(credential=credential) as client, client.stream("GET", f"{api}/events") as it:
        events = sent_events(it)
        place.put({})
        next(events)
        server.revoke(credential)
        place.put({})
        assert list(events) == []


@pytest.mark.parametrize("asked", ["bytes=100-", "bytes=999999999-"])
def test_a_backup_is_never_resumed_from_another_one(server, api, asked):
    with server.http("admin") as http:
        sent = http.get(f"{api}/backup", headers={"range": asked})
    assert sent.status_code == 200
    assert sent.content.startswith(b"SQLite format 3")
