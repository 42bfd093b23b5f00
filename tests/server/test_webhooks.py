import gzip
import hmac
import json
import os
import random
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
import standardwebhooks

import workbench as wb
from tests.server.harness import Server

SECRET = "a secret that the sender chose"
FORM = "application/x-www-form-urlencoded"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("hooks") / "home"
    env = {"WORKBENCH_VAULT_KEY_FILE": f"{home}.key"}
    with Server(home, "the shop", env=env) as started:
        yield started


@pytest.fixture(scope="module")
def m(server):
    with server.open("the shop") as opened:
        yield opened


@pytest.fixture(scope="module")
def web(server):
    with server.http() as client:
        yield client


class Sender:
    def __init__(self, m, web, **options):
        self.name = f"hook-{uuid.uuid4().hex[:8]}"
        self.hook = m.webhook(self.name, writes=self.name, **options)
        self.url, self.secret, self.place = self.hook.url, self.hook.secret, m[self.name]
        self._web = web

    def post(self, body, headers):
        return self._web.post(self.url, content=body, headers=headers)

    def send(self, body, headers=None):
        body = body if isinstance(body, bytes | str) else json.dumps(body)
        return self.post(body, {"x-webhook-secret": self.secret, **(headers or {})})

    @property
    def tokens(self):
        return [token.data for token in self.place.query()]


@pytest.fixture
def sender(m, web):
    return lambda **options: Sender(m, web, **options)


def github(secret, body, age=0):
    digest = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": str(uuid.uuid4())}


def stripe(secret, body, age=0):
    stamp = int(time.time()) - age
    digest = hmac.new(secret.encode(), f"{stamp}.{body}".encode(), "sha256").hexdigest()
    return {"Stripe-Signature": f"t={stamp},v1={'0' * 64},v1={digest},v0={'0' * 64}"}


def standard(secret, body, age=0, id="msg_1", prefix="webhook"):
    at = datetime.now(UTC) - timedelta(seconds=age)
    return {
        f"{prefix}-id": id,
        f"{prefix}-timestamp": str(int(at.timestamp())),
        f"{prefix}-signature": "v1,b2xk " + standardwebhooks.Webhook(secret).sign(id, at, body),
    }


@pytest.mark.parametrize("sign", [github, stripe, standard])
def test_only_a_body_signed_with_the_secret_is_put_and_only_once(sender, sign):
    s, body = sender(signature=sign.__name__), '{"name": "Zoë"}'
    headers = sign(s.secret, body)

    assert s.post(body, sign("whsec_" + "A" * 32, body)).status_code == 401
    assert s.post(body + " ", headers).status_code == 401
    assert s.send(body).status_code == 401
    assert s.post(body, headers).json() == {"added": 1, "skipped": 0}
    assert s.post(body, sign(s.secret, body, age=5)).json() == {"added": 0, "skipped": 1}
    assert s.tokens == [{"name": "Zoë"}]


def test_the_example_in_githubs_documentation_is_accepted(sender):
    s = sender(signature="github", secret="It's a Secret to Everybody")
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"

    s.post("Hello, World!", {"X-Hub-Signature-256": f"sha256={digest}"})

    assert s.tokens == [{"text": "Hello, World!"}]


@pytest.mark.parametrize("sign", [stripe, standard])
def test_a_stale_or_future_timestamp_is_refused(sender, sign):
    s = sender(signature=sign.__name__)

    statuses = [s.post("{}", sign(s.secret, "{}", age)).status_code for age in (400, -400, 100)]

    assert statuses == [401, 401, 200]


def test_each_scheme_knows_a_message_by_its_own_id(sender):
    s = sender(signature="standard")
    for id, prefix in (("a", "webhook"), ("b", "svix"), ("a", "svix")):
        assert s.post("{}", standard(s.secret, "{}", id=id, prefix=prefix)).is_success
    assert s.tokens == [{}, {}]

    s = sender(signature="stripe")
    for pending in (2, 1):
        body = json.dumps({"id": "evt_1", "pending_webhooks": pending})
        assert s.post(body, stripe(s.secret, body)).is_success
    assert s.tokens == [{"id": "evt_1", "pending_webhooks": 2}]


def test_a_replay_under_another_delivery_id_is_a_repeat_and_does_not_use_up_that_id(sender):
    s = sender(signature="github", key_header="X-Id")

    for n, id in ((1, "1"), (1, "2"), (2, "2"), (3, "2"), (3, "3")):
        body = json.dumps({"n": n})
        assert s.post(body, github(s.secret, body) | {"X-Id": id}).is_success

    assert s.tokens == [{"n": 1}, {"n": 2}]


def test_a_shared_secret_may_come_as_senders_send_it(sender, web):
    s, gitlab = sender(), sender(secret=f"{SECRET}\n", secret_header="X-Gitlab-Token")

    s.send({"n": 1})
    s.post('{"n": 2}', {"authorization": f"Bearer {s.secret}"})
    web.post(s.url, json={"n": 3}, auth=("anyone", s.secret))
    gitlab.post("{}", {"x-gitlab-token": SECRET})

    assert s.tokens == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert gitlab.tokens == [{}]
    assert gitlab.send({}).status_code == 401


def test_every_refusal_looks_alike_and_the_log_says_why(sender, server, web):
    s = sender()
    replies = [
        s.post("{}", {}),
        s.post("{broken", {"x-webhook-secret": s.secret[:-1]}),
        s.post("{}", {"x-webhook-secret": b"\xff\xfe", "authorization": b"Basic \xff"}),
        web.post(s.url, json={}, auth=tuple(server.credential("admin").split(":"))),
        web.post(s.url + "x", json={}, headers={"x-webhook-secret": s.secret}),
        web.post(f"/hooks/other/{s.name}", json={}, headers={"x-webhook-secret": s.secret}),
    ]

    assert {(r.status_code, r.text, *r.headers) for r in replies} == {
        (401, replies[0].text, *replies[0].headers)
    }
    assert s.tokens == []
    assert "its secret is wrong" in server.log and "no such webhook" in server.log


BODIES = {
    "array": ('[{"a": 1}, 2, [3]]', "application/json", [{"a": 1}, {"value": 2}, {"value": [3]}]),
    "empty array": ("[]", "application/json", []),
    "nothing": ("", "application/json", [{}]),
    "big number": (f'{{"n": {10**30}}}', "application/vnd.api+json", [{"n": 10**30}]),
    "byte order mark": ('\ufeff{"a": "é"}\r\n', "application/json; charset=UTF-8", [{"a": "é"}]),
    "utf-16": ('{"a": "é"}'.encode("utf-16"), "application/json", [{"a": "é"}]),
    "code page": ('{"a": "é€"}'.encode("cp1252"), "application/json", [{"a": "é€"}]),
    "charset": ("да".encode("koi8-r"), 'text/plain; charset="koi8-r"', [{"text": "да"}]),
    "json as form": ('{"a": "b=c&d"}', FORM, [{"a": "b=c&d"}]),
    "json as text": ('{"a": 1}', "text/plain", [{"a": 1}]),
    "json lines": ('{"a": 1}\r\n\r\n{"a": 2}\n', "application/x-ndjson", [{"a": 1}, {"a": 2}]),
    "form": ("a=1&b=x+y%C3%A9&a=2&c=", FORM, [{"a": ["1", "2"], "b": "x yé", "c": ""}]),
    "form in a code page": ("a=%E9", FORM, [{"a": "é"}]),
    "github's form": (urlencode({"payload": '{\n "a": 1}'}), FORM, [{"a": 1}]),
    "text": ("[warn] ${1 + 1}\n", "text/plain", [{"text": "[warn] ${1 + 1}\n"}]),
    "text as form": ("disk full", FORM, [{"text": "disk full"}]),
}


@pytest.mark.parametrize(("body", "kind", "tokens"), BODIES.values(), ids=BODIES)
def test_a_body_becomes_tokens(sender, body, kind, tokens):
    s = sender()

    assert s.send(body, {"content-type": kind}).json()["added"] == len(tokens)
    assert s.tokens == tokens


def test_multipart_forms_compressed_bodies_and_chosen_headers_arrive(sender, web):
    s = sender(headers={"event": "X-Event"})
    headers = {"x-webhook-secret": s.secret, "x-event": "mail"}

    web.post(s.url, data={"to": "é"}, files={"f": ("a.bin", b"\0\1", "a/b")}, headers=headers)
    s.send(gzip.compress(b'{"a": 1}'), {"content-encoding": "gzip"})

    file = {"filename": "a.bin", "content_type": "a/b", "base64": "AAE="}
    assert s.tokens == [{"to": "é", "f": file, "event": "mail"}, {"a": 1, "event": None}]


def test_a_bad_body_is_refused_whole_and_its_delivery_id_stays_free(sender):
    s, as_json = sender(key="id"), {"content-type": "application/json"}
    part = '--b\r\nContent-Disposition: form-data; name="id"\r\n\r\n1'
    for body, headers, cause in (
        ('[{"id": 1}, {"id"', as_json, "cannot be read as JSON"),
        ("[" * 100_000, as_json, "cannot be read as JSON"),
        ('{"id": 1, "a": ' + "[" * 150 + "]" * 150 + "}", as_json, "nests at most"),
        ('[{"id": 1}, {"di": 2}]', as_json, "Item 2 has no value for the key 'id'"),
        (json.dumps([0] * 10_001), as_json, "at most 10,000 items"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", {}, "not text"),
        (gzip.compress(b'{"id": 1}')[:-3], {"content-encoding": "gzip"}, "whole gzip"),
        (part, {"content-type": "multipart/form-data; boundary=b"}, "cut off"),
        (part, {"content-type": "multipart/form-data"}, "cannot be read"),
    ):
        reply = s.send(body, headers | {"idempotency-key": "once"})
        assert (reply.status_code, cause in reply.json()["message"]) == (400, True), reply.text

    s.send({"id": 1}, {"idempotency-key": "once"})
    s.send({"id": 2}, {"idempotency-key": "once"})
    assert s.tokens == [{"id": 1}]


def test_racing_deliveries_put_each_key_once(sender):
    s, chance = sender(key="order.id"), random.Random(0)
    batches = [[{"order": {"id": chance.randrange(30)}} for _ in range(3)] for _ in range(40)]

    with ThreadPoolExecutor(8) as pool:
        added = sum(reply.json()["added"] for reply in pool.map(s.send, batches))

    sent = sorted({item["order"]["id"] for batch in batches for item in batch})
    assert sorted(token["order"]["id"] for token in s.tokens) == sent
    assert added == len(sent)


def test_an_answered_delivery_outlives_a_kill_and_is_then_a_repeat(sender, server, m):
    s = sender(key_header="X-Delivery")
    assert s.send({"n": 1}).status_code == 400
    assert s.send({"n": 1}, {"x-delivery": "a"}).is_success

    server.kill()
    server.start()

    assert s.send({"n": 1}, {"x-delivery": "a"}).json() == {"added": 0, "skipped": 1}
    assert s.tokens == [{"n": 1}]
    assert list(m.events(place=s.name, types="token.added").actor) == [f"webhook:{s.name}"]


def test_running_the_cell_again_changes_nothing_but_rotating_and_removing_do(sender, m):
    s = sender()
    events = len(m.events())

    again = m.webhook(s.name, writes=s.place)
    assert (again.url, again.secret, len(m.events())) == (s.url, s.secret, events)

    again.rotate()
    assert list(m.events().type[events:]) == ["webhook.secret"]
    assert s.send({}).status_code == 401
    s.secret = m.webhook(s.name).secret
    assert s.send({}).is_success

    again.remove()
    assert s.send({}).status_code == 401
    assert s.name not in set(m.webhooks().hook)
    assert m.webhook(s.name, writes=s.place).secret != s.secret


def test_a_secret_is_in_no_file_log_or_repr_even_when_the_sender_echoes_it(sender, server, m):
    senders = [sender(), sender(secret=SECRET)]
    for s in senders:
        s.send({"token": s.secret}, {"idempotency-key": s.secret})
        assert s.tokens == [{"token": "[redacted]"}]

    shown = f"{[(s.hook, s.secret) for s in senders]} {m.webhooks().to_csv()} {server.log}"
    files = b"".join(file.read_bytes() for file in server.home.rglob("*") if file.is_file())
    for s in senders:
        assert s.secret not in shown and s.secret.encode() not in files
    with pytest.raises(wb.Refused, match="not shown"):
        print(m.webhook(senders[1].name).secret)


def test_a_place_that_lists_its_writers_takes_only_a_webhook_that_is_listed(sender, m):
    s = sender(key="id")

    m.connection.call("place.restrict", {"place": s.name, "writers": []})
    assert s.send({"id": 1}).status_code == 403
    m.connection.call("place.restrict", {"place": s.name, "writers": [f"webhook:{s.name}"]})
    assert s.send({"id": 1}).json()["added"] == 1


def test_only_an_admin_manages_webhooks_and_others_list_those_of_their_places(sender, server):
    mine, _ = sender(), sender()

    with server.open("the shop", "writer", places=(mine.name,)) as writer:
        assert list(writer.webhooks().hook) == [mine.name]
        hook = writer.webhook(mine.name)
        for attempt in (hook.rotate, hook.remove, lambda: hook.secret):
            with pytest.raises(wb.Refused, match="admin"):
                attempt()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "a/b"}, "cannot name a webhook"),
        ({"secret": "short"}, "at least 16"),
        ({"signature": "gitlab"}, "'github', 'stripe' or 'standard'"),
        ({"signature": "standard", "secret": SECRET}, "base64"),
        ({"signature": "github", "secret_header": "X-Token"}, "Leave out secret_header"),
        ({"headers": {"auth": "Authorization"}}, "holds a secret"),
        ({"writes": None, "key": "id"}, "where the tokens go"),
    ],
)
def test_a_bad_webhook_is_refused(model, options, cause):
    with pytest.raises(wb.Invalid, match=cause):
        model.webhook(**{"name": "hook", "writes": "in"} | options)

    assert model.webhooks().empty and "in" not in model


def test_a_webhook_has_no_url_until_a_server_runs_its_model(model):
    hook = model.webhook("hook", writes="in")

    with pytest.raises(wb.Refused, match="/hooks/model/hook"):
        print(hook.url)


def test_a_copy_keeps_the_secret_and_a_scratch_model_leaves_none(tmp_path):
    with wb.open(tmp_path / "a.db") as original:
        secret = original.webhook("hook", writes="in").secret
    with wb.open(shutil.copy(tmp_path / "a.db", tmp_path / "b.db")) as copy:
        assert copy.webhook("hook").secret == secret

    vault = Path(os.environ["WORKBENCH_HOME"], "secrets.vault")
    size = vault.stat().st_size
    with wb.open() as scratch:
        scratch.webhook("hook", writes="in")
        assert vault.stat().st_size > size
    assert vault.stat().st_size == size
