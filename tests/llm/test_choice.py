"""Which LLM answers, and where its key goes."""

from typing import get_args

import pytest

import workbench as wb
from tests.llm.lanes import answers, blocked, run, start, use
from workbench.llm.endpoint import PROVIDERS, locate

KEY = "sk-only-for-this-test-0123456789"


def asked(server):
    return [call.body["model"] for call in server.calls]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ({}, "default"),
        ({"tier": "high"}, "default"),
        ({"tier": "low"}, "low"),
        ({"group": "legal", "tier": "high"}, "legal-high"),
        ({"group": "legal", "tier": "low"}, "legal"),
        ({"group": "sales", "tier": "low"}, "low"),
        ({"tier": "low", "model": "llama3:8b"}, "llama3:8b"),
        ({"model": "openai:named"}, "named"),
    ],
)
def test_the_most_specific_set_up_answers(model, serve, action, expected):
    server = serve("openai")
    use(model, server, "default")
    use(model, server, "low", tier="low")
    use(model, server, "legal", group="legal")
    use(model, server, "legal-high", group="legal", tier="high")
    run(model, **action)
    assert asked(server) == [expected]


def test_a_named_provider_is_reached_at_the_server_set_up_for_it(model, serve):
    default, other = serve("ollama"), serve("openai")
    use(model, default)
    use(model, other, tier="high")
    run(model, model="openai:named")
    assert (asked(default), asked(other)) == ([], ["named"])


@pytest.mark.parametrize(
    "action", [{"tier": "high"}, {"group": "legal"}, {"model": "anthropic:claude-opus-5-6"}]
)
def test_a_default_mock_answers_whatever_a_lane_names(model, monkeypatch, action):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    model.use_llm(wb.MockLLM(lambda request: "mocked"))
    run(model, **action)
    assert answers(model) == [{"value": "mocked"}]


def test_a_mock_replaces_the_llm_of_its_own_slot_only(model, serve):
    server = serve("ollama", lambda call: "served")
    use(model, server)
    use(model, server, tier="low")
    model.use_llm(wb.MockLLM(lambda request: "mocked"))
    run(model)
    run(model, tier="low")
    assert answers(model) == [{"value": "mocked"}, {"value": "served"}]


def test_a_key_in_the_environment_is_enough(model, serve, monkeypatch, provider):
    server, known = serve(provider, key=KEY), PROVIDERS[provider]
    monkeypatch.setenv(known.key_variable, f"{KEY}\n")
    monkeypatch.setenv(known.url_variable, server.url)
    run(model, tier="low")
    assert asked(server) == [known.defaults[0]]
    assert answers(model) == [{"value": "OK"}]


def test_the_default_llms_are_known_to_their_sdks_and_priced():
    from anthropic.types import Model
    from genai_prices import Usage, calc_price
    from openai.types import ChatModel

    for provider, names in {"anthropic": get_args(Model)[0], "openai": ChatModel}.items():
        for name in PROVIDERS[provider].defaults:
            assert name in get_args(names)
            assert calc_price(Usage(input_tokens=1), name, provider_id=provider).total_price > 0


def test_with_no_llm_tokens_wait_until_one_is_set_up(model):
    lane = start(model)
    assert "use_llm" in blocked(lane)
    model.use_llm(wb.MockLLM(lambda request: "at last"))
    model.settle(timeout=60)
    assert answers(model) == [{"value": "at last"}]


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_a_missing_key_is_named(model, name):
    model.use_llm(f"{name}:some-llm")
    assert f"{name.upper()}_API_KEY" in blocked(start(model))


def test_a_stray_key_does_not_answer_for_a_model_that_has_chosen_its_llms(
    model, serve, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    use(model, serve("ollama"), tier="low")
    assert "tier 'high'" in blocked(start(model, tier="high"))


def test_a_provider_gets_no_key_but_its_own(model, serve, monkeypatch, provider):
    for other in PROVIDERS.keys() - {provider}:
        monkeypatch.setenv(PROVIDERS[other].key_variable, KEY)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    server = serve(provider)
    use(model, server)
    run(model)
    assert KEY not in str(server.calls[0].headers)


def test_an_ollama_key_sends_only_cloud_llms_to_the_cloud(monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", KEY)
    local, cloud = (
        locate("ollama", "gpt-oss:20b", None),
        locate("ollama", "gpt-oss:20b-cloud", None),
    )
    assert (local.url, local.key) == ("http://127.0.0.1:11434", "")
    assert (cloud.url, cloud.key, cloud.served_name) == ("https://ollama.com", KEY, "gpt-oss:20b")
    assert KEY not in repr(cloud)


@pytest.mark.parametrize(
    ("llm", "options", "said"),
    [
        ("antropic:x", {}, "Did you mean 'anthropic'"),
        ("gpt-5.4", {}, "both the provider and the LLM"),
        ("openai:", {}, "both the provider and the LLM"),
        ("claude-code:sonnet", {"base_url": "http://localhost:1"}, "takes no base_url"),
        ("openai:x", {"tier": "cheap"}, "not a tier"),
        ("openai:x", {"base_url": "localhost:8000"}, "http or https URL"),
        ("openai:x", {"base_url": "http://llm.invalid:port"}, "http or https URL"),
        ("openai:x", {"base_url": f"https://me:{KEY}@llm.invalid/v1"}, "OPENAI_API_KEY"),
        ("openai:x", {"base_url": f"https://llm.invalid/v1?key={KEY}"}, "OPENAI_API_KEY"),
    ],
)
def test_a_bad_set_up_is_refused_with_the_next_step(model, llm, options, said):
    with pytest.raises(wb.Invalid, match=said) as refusal:
        model.use_llm(llm, **options)
    assert KEY not in str(refusal.value)
