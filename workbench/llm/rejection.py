"""What a provider's error means for the token that was sent."""

import re
import time
from collections.abc import Mapping

import msgspec

from workbench.core.outcome import Fault, Outage
from workbench.core.retry_after import retry_after
from workbench.llm.endpoint import Endpoint
from workbench.llm.reading import excerpt

# Providers and compatible servers disagree on the status for these, so the body decides.
_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_(error|hard_limit|not_active)|credit balance|api usage limits",
    re.I,
)
_BAD_KEY = re.compile(r"invalid.api.key|incorrect api key|api key not valid", re.I)
_NO_SUCH_LLM = re.compile(
    r"model_not_found|invalid model|not a valid model|does not support chat", re.I
)
TOO_LONG = re.compile(r"too (long|large)|context.(length|window|size)", re.I)
# Sent with a 429, though no wait would let this request through.
_OVER_ANY_RATE = re.compile(r"request too large", re.I)


class Rejection(Exception):
    """A call brought no reply. `status` is None when there was no HTTP error to read."""

    def __init__(
        self, body: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.body, self.status = body, status
        self.retry_after = retry_after(headers or {}, time.time())

    def blames(self, pattern: str) -> bool:
        """Whether it calls the request malformed, in words that match."""
        return self.status in (400, 422) and bool(re.search(pattern, self.body, re.I))

    def verdict(self, endpoint: Endpoint) -> Fault | Outage | None:
        """None when only a probe can tell whether the provider or the request is at fault."""
        status, llm, said = self.status, endpoint.label, self.describe(endpoint)
        if status is None or status >= 500 or status in (408, 409):
            return None
        if status == 402 or _NO_CREDIT.search(self.body):
            step = "Add credit or raise the account's limit"
            return Outage(
                "no_provider", f"The account for {llm} is out of credit ({said}). {step}."
            )
        if status == 429 and not _OVER_ANY_RATE.search(self.body):
            return Outage("rate_limit", f"{llm} asks for fewer calls ({said}).", self.retry_after)
        if status == 401 or _BAD_KEY.search(self.body):
            step = f"Set {endpoint.key_variable} to a valid key"
            return Outage("no_provider", f"{llm} did not accept the key ({said}). {step}.")
        if status in (404, 405, 410) or status < 400 or _NO_SUCH_LLM.search(self.body):
            step = "Check the name and base_url given to use_llm()"
            if endpoint.provider == "ollama" and endpoint.self_hosted:
                step = f"Run `ollama pull {endpoint.name}`, or check the name given to use_llm()"
            return Outage(
                "no_provider", f"{endpoint.address} does not serve {llm} ({said}). {step}."
            )
        if status == 403:
            # Either the key may not use this LLM, or a filter stopped this one prompt.
            return None
        if status == 413 or TOO_LONG.search(self.body):
            step = "Shorten the prompt, lower maxTokens or choose a larger LLM"
            if endpoint.provider == "ollama" and endpoint.self_hosted:
                step = "Shorten the prompt, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            return self._fault("too_long", f"The request is too long for {llm} ({said}). {step}.")
        return self._fault("bad_request", f"{llm} rejected the request ({said}).")

    def as_outage(self, endpoint: Endpoint) -> Outage:
        step = "The lane resumes when it answers"
        if self.status == 403:
            step = f"Check that the key in {endpoint.key_variable} may use this LLM"
        elif self.status is None and endpoint.self_hosted:
            step = "Start the server, or check base_url"
        where = f"{endpoint.label} at {endpoint.address}"
        message = f"{where} is not available ({self.describe(endpoint)}). {step}."
        return Outage("no_provider", message, self.retry_after)

    def as_fault(self, endpoint: Endpoint) -> Fault:
        message = f"{endpoint.label} is up, but failed this request ({self.describe(endpoint)})."
        return self._fault("llm_error", message, passing=self.status != 403)

    def describe(self, endpoint: Endpoint) -> str:
        words = _error_message(self.body)
        # Before the cut, which could leave a part of the key that no scrubbing would find.
        if endpoint.secret:
            words = words.replace(endpoint.secret, "[key]")
        words = excerpt(" ".join(words.split()).rstrip("."), 400)
        return f"HTTP {self.status}: {words}" if self.status else words

    def _fault(self, code: str, message: str, *, passing: bool = False) -> Fault:
        facts = {"status": self.status} if self.status else {}
        return Fault(code, message, passing=passing, **facts)


def _error_message(body: str) -> str:
    try:
        document = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return body
    match document:
        case {"error": {"message": str(words)}} | {"error": str(words)} | {"message": str(words)}:
            return words
    return body
