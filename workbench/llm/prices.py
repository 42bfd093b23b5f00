"""What calls cost, from the price list that ships with genai-prices. Nothing is fetched."""

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, Provider
from msgspec.structs import replace

from workbench.core.outcome import Usage
from workbench.llm.endpoint import Endpoint
from workbench.llm.exchange import Request

# Role markers, and the preamble that a provider adds for a schema or for tools.
_TOKENS_PER_TEXT = 16
_TOKENS_FOR_PREAMBLE = 512


class Tariff:
    """The price of one LLM at one server."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._label = endpoint.label
        self._listing = _find_listing(endpoint)
        self.free = self._listing is None and endpoint.self_hosted

    def charge(self, used: Usage) -> Usage:
        return replace(used, llm=self._label, calls=1, cost_usd=self._cost(used))

    def worst_case(self, request: Request) -> Usage:
        # No token is shorter than a byte, and none costs more than one written to the cache.
        tokens = sum(size + _TOKENS_PER_TEXT for size in request.sizes)
        if request.schema is not None or request.tools:
            tokens += _TOKENS_FOR_PREAMBLE
        return self.charge(
            Usage(input_tokens=tokens, cache_write_tokens=tokens, output_tokens=request.max_tokens)
        )

    def _cost(self, used: Usage) -> float | None:
        if self._listing is None:
            return 0.0 if self.free else None
        provider, llm = self._listing
        cached = used.cache_read_tokens + used.cache_write_tokens
        tokens = genai_prices.Usage(
            input_tokens=max(used.input_tokens, cached),
            output_tokens=used.output_tokens,
            cache_read_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
        )
        return float(llm.calc_price(tokens, provider).total_price)


def _find_listing(endpoint: Endpoint) -> tuple[Provider, ModelInfo] | None:
    # OpenAI's open weights have a listed price, which nobody pays on their own machine.
    if endpoint.provider == "ollama" or (endpoint.self_hosted and "gpt-oss" in endpoint.name):
        return None
    prices = get_snapshot()
    try:
        seller = prices.find_provider(None, None, endpoint.url)
    except LookupError:
        # An unlisted server that serves a listed name is taken for a gateway, so the cap holds.
        seller = prices.find_provider(None, endpoint.provider, None)
    try:
        _, llm = prices.find_provider_model(endpoint.name, seller, None, None)
    except LookupError:
        return None
    # An entry with no price for tokens is billed in some other way, not free.
    sample = llm.calc_price(genai_prices.Usage(input_tokens=1, output_tokens=1), seller)
    return (seller, llm) if sample.total_price else None
