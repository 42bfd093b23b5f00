"""Which LLM answers a lane.

A model stores its LLMs by slot: the default, a tier, a group, or a tier within a group.
"""

from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from workbench.core.outcome import Outage
from workbench.errors import Invalid, suggest
from workbench.llm.endpoint import PROVIDERS, TIERS, locate, read_key
from workbench.llm.exchange import LLM, Setup
from workbench.llm.headless import PROGRAMS
from workbench.llm.headless.provider import HeadlessLLM
from workbench.llm.served import ServedLLM

HOST = "host"
"""As an LLM's name, it reserves lanes for connected clients. One that hosts a fire has this key."""
_KEYLESS = (*PROGRAMS, HOST)
_AWAITS_HOST = (
    "It waits for an MCP client to host it. Connect one, and ask it to call host_prepare."
)
_EXAMPLE = f"anthropic:{PROVIDERS['anthropic'].defaults[0]}"


def slot(tier: str | None = None, group: str | None = None) -> str:
    """The name under which the LLM for this tier and group is kept."""
    if tier is not None and tier not in TIERS:
        raise Invalid(f"{tier!r} is not a tier. {suggest(str(tier), TIERS)}", tier=tier)
    if group is None:
        return tier or "default"
    if not _is_name(group):
        raise Invalid(f"{group!r} is not a group's name. Use a short text, such as 'research'.")
    return f"{group}/{tier or 'default'}"


def parse_llm(name: str, base_url: str | None = None) -> dict[str, Any]:
    """Check "provider:NAME" and its server's URL, and give the JSON that a slot stores."""
    if not isinstance(name, str):
        raise Invalid(
            f"An LLM is a name such as {_EXAMPLE!r} or a MockLLM, not a {type(name).__name__}."
        )
    provider, colon, llm = (part.strip() for part in name.partition(":"))
    provider = provider.lower()
    if provider in _KEYLESS and base_url is not None:
        raise Invalid(f"{provider!r} is no server, so it takes no base_url. Leave that out.")
    if provider == HOST:
        if llm:
            raise Invalid("Any client may host a lane, so none is named. Write only 'host'.")
        return {"provider": HOST, "name": HOST}
    if provider in PROGRAMS and not colon:
        llm = "default"
    if colon and provider not in (known := (*PROVIDERS, *PROGRAMS)):
        raise Invalid(
            f"{provider!r} is not an LLM provider. {suggest(provider, known)} "
            "For a server that speaks OpenAI's API, use 'openai:NAME' with base_url."
        )
    if not _is_name(llm):
        raise Invalid(f"Name both the provider and the LLM, as in {_EXAMPLE!r}.")
    chosen = {"provider": provider, "name": llm}
    if base_url is not None:
        chosen["baseUrl"] = _check_url(base_url, provider)
    return chosen


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and 0 < len(name.strip()) <= 200 and name.isprintable()


def _check_url(url: str, provider: str) -> str:
    # No message repeats the URL, which may hold a password.
    url = str(url).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise Invalid("base_url must be an http or https URL, such as 'http://localhost:8000/v1'.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid(
            "base_url is stored in the model, so it cannot hold a user, a password or a query. "
            f"Put the key in {PROVIDERS[provider].key_variable}."
        )
    return url


class Choice:
    """What an inscription says about its LLM. Building it checks it."""

    def __init__(
        self, llm: str | None = None, tier: str | None = None, group: str | None = None
    ) -> None:
        self._tier, self._group = tier, group
        self._provider, self._name = _split_name(llm)
        in_group = [slot(tier, group), slot(None, group)] if group is not None else []
        self._slots = [*in_group, slot(tier), slot()]

    def resolve(self, setup: Setup) -> LLM:
        """Raises Outage when nothing here can answer."""
        host: LLM | None = setup.local.get(HOST)
        if host is not None:
            return host
        stored: dict[str, dict[str, str]] = setup.setting("llms") or {}
        for name in self._slots:
            mock: LLM | None = setup.local.get(("llm", name))
            if mock is not None:
                return mock
            if name in stored:
                return self._served(stored[name], stored)
        if self._provider:
            return self._served({}, stored)
        # Someone who has chosen LLMs must not find a stray key answering for the rest.
        if stored or any(isinstance(key, tuple) and key[0] == "llm" for key in list(setup.local)):
            raise Outage("no_provider", self._not_set_up())
        return self._served(self._from_environment(), stored)

    def _served(self, chosen: dict[str, str], stored: dict[str, dict[str, str]]) -> LLM:
        provider = self._provider or chosen["provider"]
        if provider == HOST:
            raise Outage("no_host", _AWAITS_HOST)
        if provider in PROGRAMS:
            return HeadlessLLM.find(provider, self._name or chosen["name"])
        # The key in the environment belongs to the server that use_llm() named for this provider.
        candidates = (chosen, *(stored[name] for name in self._slots if name in stored))
        server = next(
            (it for it in (*candidates, *stored.values()) if it.get("provider") == provider), {}
        )
        return ServedLLM(locate(provider, self._name or chosen["name"], server.get("baseUrl")))

    def _from_environment(self) -> dict[str, str]:
        for provider, known in PROVIDERS.items():
            if read_key(provider):
                name = known.defaults[TIERS.index(self._tier or "medium")]
                return {"provider": provider, "name": name}
        variables = ", ".join(known.key_variable for known in PROVIDERS.values())
        raise Outage(
            "no_provider",
            f"No LLM is set up. Call use_llm({_EXAMPLE!r}), or set one of {variables}. "
            "With no key, call use_llm('claude-code'), or let an MCP client host the lane.",
        )

    def _not_set_up(self) -> str:
        named = {"group": self._group, "tier": self._tier}
        wanted = " and ".join(f"{kind} {name!r}" for kind, name in named.items() if name)
        return (
            f"No LLM is set up for {wanted or 'lanes without a tier or group'}. "
            "Call use_llm() with no tier to set the default."
        )


def _split_name(llm: str | None) -> tuple[str | None, str | None]:
    """A colon need not follow a provider: "llama3:8b" is a bare name."""
    if llm is None:
        return None, None
    prefix, colon, _ = llm.lower().partition(":")
    misspelt = get_close_matches(prefix, ("anthropic", "openai", "claude-code"), cutoff=0.8)
    if prefix in _KEYLESS or (colon and (misspelt or prefix in PROVIDERS)) or not _is_name(llm):
        chosen = parse_llm(llm)
        return chosen["provider"], chosen["name"]
    return None, llm.strip()
