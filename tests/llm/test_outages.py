"""A provider's trouble makes tokens wait. A token's trouble does not stop the lane."""

import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from tests.llm.lanes import answers, blocked, failure, run, start, use, wait_until
from tests.llm.servers import Fail, Raw
from workbench.llm.endpoint import PROVIDERS
from workbench.llm.rejection import Rejection

KEY = "sk-only-for-this-test-0123456789"
ONE_ATTEMPT = {"retry": 1}


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (Fail("bad_key"), "_API_KEY to a valid key"),
        (Fail("forbidden"), "may use this LLM"),
        (Fail("unknown_llm"), "does not serve"),
        (Fail("no_credit"), "out of credit"),
        (Fail("overloaded"), "is not available"),
        (Raw(None), "is not available"),
        (Raw(200, "<html>Sign in to use this network</html>"), "not this API's"),
    ],
)
def test_tokens_wait_out_an_outage_and_use_no_attempt(model, serve, provider, trouble, said):
    server = serve(provider, lambda call: trouble)
    use(model, server)
    lane = start(model, lane=ONE_ATTEMPT)
    assert said in blocked(lane)
    assert (model["inbox"].count(), model["failed"].count(), len(lane.parked())) == (1, 0, 0)


def test_the_lane_resumes_by_itself_after_an_outage(model, serve):
    server = serve("anthropic", lambda call: Fail("overloaded"))
    use(model, server)
    blocked(start(model, lane=ONE_ATTEMPT))
    server.answer = lambda call: "back"
    wait_until(lambda: answers(model) == [{"value": "back"}])


def test_a_corrected_key_is_picked_up(model, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mistyped")
    use(model, serve("openai", key=KEY))
    blocked(start(model, lane=ONE_ATTEMPT))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    wait_until(lambda: answers(model) == [{"value": "OK"}])


def test_a_server_that_is_not_running_is_an_outage(model, open_ports, provider):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        port = silent.getsockname()[1]
        open_ports.add(port)
        model.use_llm(f"{provider}:local", base_url=f"http://127.0.0.1:{port}")
        assert "Start the server" in blocked(start(model))
        model.close()


def test_a_redirect_is_not_followed(model, serve, provider):
    elsewhere = serve(provider)
    use(model, serve(provider, lambda call: Raw(307, "", {"location": elsewhere.url})))
    assert "HTTP 307" in blocked(start(model))


def test_a_token_that_breaks_a_healthy_provider_uses_up_its_attempts(model, serve, provider):
    server = serve(provider, lambda call: Fail("broken") if call.prompt == "poison" else "fine")
    use(model, server)
    run(model, "poison", "sound")
    assert server.prompts == ["poison"] * 3 + ["sound"]
    assert (model["failed"].count(), answers(model)) == (1, [{"value": "fine"}])


def test_fires_that_fail_together_share_a_probe(model, serve):
    everyone = asyncio.Barrier(20)

    async def fail_together(call):
        if call.is_probe:
            return await asyncio.sleep(0.5, "OK")
        await everyone.wait()
        return Fail("broken")

    server = serve("ollama", fail_together)
    use(model, server)
    run(model, *["hello"] * 20, lane={"mode": "FOREACH", "concurrency": 20, **ONE_ATTEMPT})
    assert model["failed"].count() == 20
    assert sum(call.is_probe for call in server.calls) < 5


@pytest.mark.parametrize("error", ["bad_request", "too_long"])
def test_a_rejected_request_is_not_sent_again(model, serve, provider, error):
    server = serve(provider, lambda call: Fail(error))
    use(model, server)
    run(model)
    assert failure(model)["cause"] == error
    assert len(server.calls) == 1


def test_a_request_above_the_whole_rate_limit_does_not_wait_for_ever(model, serve):
    message = "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 31538."
    use(model, serve("openai", lambda call: Raw(429, {"error": {"message": message}})))
    run(model)
    assert failure(model)["cause"] == "too_long"


def test_a_rate_limit_is_waited_out_for_as_long_as_the_provider_asks(model, serve, provider):
    times = []

    def limited(call):
        times.append(time.monotonic())
        return Fail("rate_limit", {"retry-after": "1"}) if len(times) == 1 else "fine"

    use(model, serve(provider, limited))
    start(model, lane=ONE_ATTEMPT)
    wait_until(lambda: answers(model) == [{"value": "fine"}])
    assert len(times) == 2
    assert times[1] >= times[0] + 0.99


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "6500"}, 6.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_spelling(headers, seconds):
    assert Rejection("", 429, headers).retry_after == seconds


@pytest.mark.parametrize("status", [None, 400, 401])
def test_a_key_that_the_provider_echoes_is_never_stored(
    model, serve, monkeypatch, provider, status
):
    monkeypatch.setenv(PROVIDERS[provider].key_variable, KEY)

    def echo(call):
        said = f"You sent {call.key}."
        return Raw(status, {"error": said}) if status else said

    use(model, serve(provider, echo))
    lane = start(model)
    if status == 401:
        shown = blocked(lane)
    else:
        model.settle(timeout=60)
        shown = str(failure(model) if status else answers(model))
    assert "You sent" in shown
    assert KEY not in shown + model.events().to_csv() + model.fires().to_csv()


def test_a_placeholder_key_is_not_scrubbed_from_answers(model, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    use(model, serve("openai", lambda call: {"urgency": "none"}))
    run(model)
    assert answers(model) == [{"urgency": "none"}]
