"""http lanes in a running model."""

import base64
import json
import os
from pathlib import Path
from urllib.parse import quote

import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.WorkbenchWarning")

SECRET = "sk/planted+4f9a8b7c6d5e"
BEARER = {"type": "bearer", "credentialKey": "TOKEN"}
QUICKLY = {"maxAttempts": 3, "backoffMs": 1}


def run(model, lane, *tokens):
    model["in"].put(list(tokens))
    lane.start()
    model.settle(timeout=30)


def data_in(place):
    return [token.data for token in place.query()]


def test_a_probe_sorts_sites_into_up_and_down_and_keeps_their_fields(model, serve, closed_port):
    page, broken, private = serve(), serve(), serve()
    page.replies((200, "<html>Hello</html>"))
    broken.replies((500, "Sorry"))
    ports = {"page": page.port, "broken": broken.port, "gone": closed_port, "own": private.port}
    lane = model.lane(
        "probe",
        watches="in",
        http="${input.data.url}",
        writes="up",
        errors="down",
        retry=QUICKLY,
        allow_hosts=["page.test", "broken.test", "gone.test"],
    )

    run(model, lane, *({"name": n, "url": f"http://{n}.test:{p}/"} for n, p in ports.items()))

    (up,) = data_in(model["up"])
    down = {token["name"]: token for token in data_in(model["down"])}
    assert (up["name"], up["status"]) == ("page", 200)
    assert set(down) == {"broken", "gone", "own"}
    assert "allowHosts" in json.dumps(down["own"])
    assert [len(server.requests) for server in (page, broken, private)] == [1, 3, 0]
    assert model["in"].count() == 4


def test_every_attempt_of_a_fire_has_the_same_key_and_each_fire_its_own(model, server):
    server.replies((503, ""), (503, ""), (200, {"done": True}))
    http = {"url": server.url, "body": {"n": "${input.data.n}"}}
    lane = model.lane("post", reads="in", http=http, writes="out", idempotent=True, retry=QUICKLY)

    run(model, lane, {"n": 1})
    run(model, lane, {"n": 2})

    keys = [request.headers["idempotency-key"] for request in server.requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert data_in(model["out"]) == [{"n": 1, "done": True}, {"n": 2, "done": True}]


@pytest.mark.parametrize("how", ["hangs up", "stalls"])
def test_a_post_that_may_have_run_is_sent_again_only_by_retry(model, server, how):
    server.respond = server.stall if how == "stalls" else lambda _: None
    http = {"url": server.url, "method": "POST"}
    lane = model.lane("pay", reads="in", http=http, writes="out", retry=QUICKLY, timeout_ms=1500)
    run(model, lane, {"n": 1})
    assert len(lane.parked()) == 1

    server.replies((200, {}))
    lane = model.lane("pay", reads="in", http=http, writes="out", retry=QUICKLY)
    model.settle(timeout=30)
    assert len(server.requests) == 1

    lane.retry()
    model.settle(timeout=30)
    assert (len(server.requests), model["out"].count()) == (2, 1)


def test_a_429_uses_no_attempt(model, server):
    server.replies(*[(429, "", {"Retry-After": "0"})] * 2, (200, {}))
    lane = model.lane("get", reads="in", http=server.url, writes="out", retry=1)

    run(model, lane, {"n": 1})

    assert (len(server.requests), model["out"].count()) == (3, 1)


def test_tokens_wait_for_a_missing_or_rejected_credential_and_then_go_on(model, server):
    def respond(request):
        return (200 if request.headers["authorization"] == f"Bearer {SECRET}" else 401), {}

    server.respond = respond
    http = {"url": server.url, "auth": BEARER}
    lane = model.lane("get", reads="in", http=http, writes="out", errors="failed", retry=1)

    run(model, lane, {"n": 1})
    assert lane.diagnose().reason == "no_provider"
    assert "set_credentials(TOKEN=...)" in str(lane.diagnose())
    assert not server.requests

    lane.set_credentials(TOKEN="out-of-date")
    model.settle(timeout=30)
    assert server.requests
    assert lane.diagnose().reason == "no_provider"

    lane.set_credentials(TOKEN=SECRET)
    model.settle(timeout=30)
    assert [model[place].count() for place in ("in", "out", "failed")] == [0, 1, 0]


def test_a_secret_that_the_server_echoes_is_in_no_byte_on_disk(model, server, tmp_path, caplog):
    login = base64.b64encode(f"shop:{SECRET}".encode()).decode()

    def echo(request):
        seen = {SECRET: request.headers, "target": request.target, "long": SECRET + "." * 70_000}
        return int(request.path[1:]), seen, {"X-Echo": request.target}

    server.respond = echo
    caplog.set_level("DEBUG")
    action = {
        "type": "http",
        "url": server.url + "/${input.data.status}?key=${credentials.TOKEN}",
        "auth": {
            "type": "basic",
            "params": {"username": "shop", "password": "${credentials.TOKEN}"},
        },
    }
    folder = tmp_path / "planted"
    folder.mkdir()
    with wb.open(folder / "model.db") as own:
        lane = own.deploy(
            {
                "id": "echo",
                "presets": {"input": {"placeId": "in"}},
                "postsets": {"out": {"placeId": "out"}},
                "action": action,
                "emit": [
                    *({"to": "out", "from": f"@response.{p}"} for p in ("json", "raw", "meta")),
                    {"to": "out", "from": "@response", "when": "error"},
                ],
            }
        )
        lane.set_credentials(TOKEN=SECRET)
        own["in"].put({"status": 200})
        shown = repr(lane.dry_run())
        run(own, lane, {"status": 400})
        results = data_in(own["out"])
        shown += own.events().to_csv() + own.fires().to_csv() + repr(lane) + caplog.text
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    assert server.requests[0].headers["authorization"] == f"Basic {login}"
    assert len(results) == 4
    assert all("[redacted]" in json.dumps(result) for result in results)
    assert b"[redacted]" in stored
    for form in (SECRET, quote(SECRET, safe=""), login, "planted+", "4f9a8b7c6d5e"):
        assert form.encode() not in stored + (shown + json.dumps(results)).encode()


def test_a_deploy_with_a_secret_in_it_is_refused_and_stores_nothing(model, server):
    http = {"url": server.url, "headers": {"Authorization": f"Bearer {SECRET}"}}

    with pytest.raises(wb.Invalid, match="set_credentials"):
        model.lane("get", reads="in", http=http, writes="out")

    assert SECRET not in model.events().to_csv()


def test_a_removed_lane_leaves_no_credential_to_a_later_one_of_its_name(model, server):
    http = {"url": server.url, "auth": BEARER}
    lane = model.lane("get", reads="in", http=http, writes="out")
    lane.set_credentials(TOKEN=SECRET)
    lane.remove()

    run(model, model.lane("get", reads="in", http=http, writes="out"), {"n": 1})

    assert not server.requests


def test_a_lost_vault_key_holds_up_only_the_lanes_that_need_a_credential(model, server):
    needs = model.lane("needs", reads="held", http={"url": server.url, "auth": BEARER})
    needs.set_credentials(TOKEN=SECRET)
    Path(os.environ["WORKBENCH_VAULT_KEY_FILE"]).unlink()
    model["held"].put({"n": 1})
    needs.start()

    run(model, model.lane("free", reads="in", http=server.url, writes="out"), {"n": 2})

    assert (model["held"].count(), model["out"].count()) == (1, 1)
    assert "is missing" in str(needs.diagnose())


def test_a_reply_nested_too_deep_is_an_error_even_with_a_secret_at_the_bottom(model, server):
    server.replies((200, "[" * 700 + json.dumps(SECRET) + "]" * 700))
    http = {"url": server.url, "auth": BEARER}
    lane = model.lane("get", reads="in", http=http, writes="out", errors="failed")
    lane.set_credentials(TOKEN=SECRET)

    run(model, lane, {"n": 1})

    (failure,) = data_in(model["failed"])
    assert SECRET not in json.dumps(failure)


def test_a_dry_run_shows_the_request_and_sends_nothing(model, server):
    lane = model.lane("get", reads="in", http=server.url + "/${input.data.q}", writes="out")
    model["in"].put({"q": "a b"})

    assert f"{server.url}/a%20b" in repr(lane.dry_run())
    assert not server.requests
