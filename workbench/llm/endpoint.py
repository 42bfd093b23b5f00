"""The providers, and where and with which key one of their LLMs is reached."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from workbench.core.outcome import Outage

TIERS = ("low", "medium", "high")

_LOCAL_OLLAMA = "http://127.0.0.1:11434"
# What people give a server that checks no key. Scrubbing such words would damage answers.
_PLACEHOLDER_KEY = re.compile(r"x+|none|empty|dummy|test|local|ollama|lm-studio|not.needed", re.I)
_CLOUD_SUFFIX = re.compile(r"[:-]cloud$")


@dataclass(frozen=True)
class Provider:
    url: str
    url_variable: str
    key_variable: str
    defaults: tuple[str, str, str]
    """The LLM for each tier, when a key in the environment is the only set-up."""


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        ("claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"),
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        ("gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"),
    ),
    "ollama": Provider(
        "https://ollama.com",
        "OLLAMA_HOST",
        "OLLAMA_API_KEY",
        ("gpt-oss:20b-cloud", "gpt-oss:120b-cloud", "gpt-oss:120b-cloud"),
    ),
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    name: str
    url: str
    key: str = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def secret(self) -> str:
        return "" if _PLACEHOLDER_KEY.fullmatch(self.key) else self.key

    @property
    def key_variable(self) -> str:
        return PROVIDERS[self.provider].key_variable

    @property
    def address(self) -> str:
        """The URL to show and store: one from the environment may hold a password."""
        return re.sub(r"[^/]*@|\?.*", "", self.url)

    @property
    def official(self) -> bool:
        return _host(self.url) == _host(PROVIDERS[self.provider].url)

    @property
    def served_name(self) -> str:
        """Ollama's cloud knows its LLMs without the suffix that marks them elsewhere."""
        in_cloud = self.provider == "ollama" and self.official
        return _CLOUD_SUFFIX.sub("", self.name) if in_cloud else self.name

    @property
    def self_hosted(self) -> bool:
        """A server on loopback that wants a key may be a gateway to a paid LLM."""
        if _CLOUD_SUFFIX.search(self.name):
            return False
        if self.provider == "ollama":
            return not self.official
        return not self.secret and _is_loopback(self.url)


def read_key(provider: str) -> str:
    return os.environ.get(PROVIDERS[provider].key_variable, "").strip()


def locate(provider: str, name: str, base_url: str | None) -> Endpoint:
    """Raises Outage if the key that it needs is not in the environment."""
    known = PROVIDERS[provider]
    key = read_key(provider)
    url = base_url or os.environ.get(known.url_variable, "").strip()
    # Having a key must not send the prompts of a local LLM to the cloud.
    if not url and provider == "ollama" and not (key and _CLOUD_SUFFIX.search(name)):
        url, key = _LOCAL_OLLAMA, ""
    endpoint = Endpoint(provider, name, url or known.url, key)
    try:
        needs_key = endpoint.official or (provider != "ollama" and not _is_loopback(endpoint.url))
    except ValueError:
        raise Outage("no_provider", f"{known.url_variable} is not a URL. Correct it.") from None
    if needs_key and not key:
        raise Outage(
            "no_provider",
            f"{endpoint.label} needs a key. Set {known.key_variable} in the environment of the "
            "process that runs the lane, or choose another LLM with use_llm().",
        )
    if not (key.isascii() and key.isprintable()):
        raise Outage(
            "no_provider",
            f"{known.key_variable} holds a line break or another character that no key has. "
            "Copy the key again.",
        )
    return endpoint


@lru_cache(maxsize=256)
def _host(url: str) -> str:
    # OLLAMA_HOST is usually written without a scheme.
    return urlsplit(url if "://" in url else f"//{url}").hostname or ""


@lru_cache(maxsize=256)
def _is_loopback(url: str) -> bool:
    try:
        address = ip_address(_host(url))
    except ValueError:
        return _host(url) == "localhost"
    return address.is_loopback or address.is_unspecified
