"""A headless program as a lane's LLM: one process for each call."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.core.outcome import Fault, Outage, Usage
from workbench.llm.endpoint import PROVIDERS, Endpoint
from workbench.llm.exchange import Payer, Reply, Request, estimate_usage
from workbench.llm.headless import PROGRAMS, wording
from workbench.llm.headless.program import Program, Said, quote
from workbench.llm.rejection import TOO_LONG
from workbench.llm.served import PROBE
from workbench.processes.environment import inherited

if TYPE_CHECKING:
    from workbench.llm.prices import Tariff

# Each takes some hundred megabytes, whatever the lanes' concurrency.
PROCESSES_AT_ONCE = 8
_PROBE_SECONDS = 60.0
_NO_LIMIT_SECONDS = 1e8
_ROOM_TO_PROBE = 1024

_TO_REACH_ITS_SERVER = (
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
    *("NODE_EXTRA_CA_CERTS", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS"),
)
_MAY_BE_SECRET = re.compile(r"_TOKEN$|^https?_proxy$", re.I)


@dataclass(frozen=True)
class HeadlessLLM:
    provider: str
    name: str

    @classmethod
    def find(cls, provider: str, name: str) -> "HeadlessLLM":
        """Raises Outage if the program is not installed."""
        llm = cls(provider, name)
        if not shutil.which(llm._program.binary):
            raise llm._program.missing(llm.label, "the process that runs the lane")
        return llm

    @property
    def _program(self) -> Program:
        return PROGRAMS[self.provider]

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def identity(self) -> str:
        return self.label

    async def ask(self, request: Request, payer: Payer) -> Reply:
        said = await self._buy(request, payer, _NO_LIMIT_SECONDS)
        if said.ending != "complete":
            return Reply(said.text, said.usage, said.ending)
        if said.error:
            raise await self._verdict(said.error, payer)
        if said.strayed:
            message = (
                f"{self.label} used a tool of its own, though all were turned off, so its answer "
                "is not used. Choose another LLM for text that you do not trust."
            )
            raise Fault("tool_call", message, llm=self.label)
        calls = wording.calls_in(said.text, request)
        return Reply("" if calls else said.text, said.usage, tool_calls=calls)

    async def _verdict(self, error: str, payer: Payer) -> Fault | Outage:
        program, label = self._program, self.label
        if outage := program.outage(label, error):
            return outage
        if TOO_LONG.search(error):
            message = f"The request is too long for {label} ({quote(error)}). Shorten the prompt."
            return Fault("too_long", message)
        # Its errors are prose, which changes. Whether it answers another prompt does not.
        probe = await self._buy(replace(PROBE, max_tokens=_ROOM_TO_PROBE), payer, _PROBE_SECONDS)
        if probe.error:
            step = f"Check that `{program.binary}` works in a terminal, and the LLM's name"
            message = f"{label} is not available ({quote(probe.error)}). {step}."
            return program.outage(label, probe.error) or Outage("no_provider", message)
        message = f"{label} works, but failed this request ({quote(error)})."
        return Fault("llm_error", message, passing=True)

    async def _buy(self, request: Request, payer: Payer, seconds: float) -> Said:
        program = self._program
        env = inherited((*program.login_variables, *_TO_REACH_ITS_SERVER))
        secrets = [value for name, value in env.items() if value and _MAY_BE_SECRET.search(name)]
        for secret in secrets:
            payer.conceal(secret)
        texts = wording.system_text(request), wording.prompt_text(request)
        command = replace(program.answering(self.name, *texts, request.max_tokens), timeout=seconds)
        # Slow to import, and every llm lane imports this module.
        from workbench.processes.nursery import open_nursery

        nursery = await payer.resources.shared(
            "headless programs", lambda: open_nursery(PROCESSES_AT_ONCE)
        )

        async def call() -> tuple[Said, Usage]:
            said = program.read(await nursery.run(command, env, secrets))
            said.usage = replace(said.usage, llm=self.label)
            return said, said.usage if said.usage.tokens or not said.error else Usage()

        worst_case = await self._worst_case(request, payer)
        async with nursery.slots:
            return await payer.spend(worst_case, call, free=False)

    async def _worst_case(self, request: Request, payer: Payer) -> Usage:
        if not self._program.reports_cost:
            used = estimate_usage(request, "")
            return replace(used, llm=self.label, output_tokens=request.max_tokens, cost_usd=None)
        tariff = await payer.resources.shared(self, lambda: _tariff(self.name))
        return replace(tariff.worst_case(request), llm=self.label)


@asynccontextmanager
async def _tariff(name: str) -> AsyncIterator["Tariff"]:
    """An alias such as "sonnet" has no listed price, so the dearest tier's stands in for it."""

    def load() -> "Tariff":
        from workbench.llm.prices import Tariff

        anthropic = PROVIDERS["anthropic"]
        named, dearest = (
            Tariff(Endpoint("anthropic", llm, anthropic.url, ""))
            for llm in (name, anthropic.defaults[-1])
        )
        return dearest if named.worst_case(PROBE).cost_usd is None else named

    yield await asyncio.to_thread(load)
