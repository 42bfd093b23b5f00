"""A small net for these tests: inbox -> ask -> done, with failures in failed."""

import time

PRICED = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5.4-mini", "ollama": "llama3:8b"}


def use(model, server, name=None, **slot):
    llm = f"{server.provider}:{name or PRICED[server.provider]}"
    model.use_llm(llm, base_url=server.url, **slot)
    return llm


def deploy(model, /, *, rule=None, lane=None, **action):
    return model.deploy(
        {
            "id": "ask",
            "kind": "llm",
            "presets": {"input": {"placeId": "inbox"}},
            "postsets": {"done": {"placeId": "done"}, "failed": {"placeId": "failed"}},
            "action": {"prompt": "${input.data.text}", **action},
            "emit": [{"to": "done", **(rule or {})}, {"to": "failed", "when": "error"}],
            "retry": {"backoffMs": 1},
            **(lane or {}),
        }
    )


def start(model, /, *texts, **fields):
    lane = deploy(model, **fields)
    model["inbox"].put([{"text": text} for text in texts or ["hello"]])
    return lane.start()


def run(model, /, *texts, **fields):
    lane = start(model, *texts, **fields)
    model.settle(timeout=60)
    return lane


def answers(model):
    return [token.data for token in model["done"].query()]


def failure(model):
    """The one error token."""
    (token,) = model["failed"].query()
    assert not answers(model)
    return token.data


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def blocked(lane, reason="no_provider"):
    """Why the lane waits, once it does."""
    seen = []
    wait_until(lambda: seen.append(lane.diagnose()) or seen[-1].reason == reason)
    return str(seen[-1])
