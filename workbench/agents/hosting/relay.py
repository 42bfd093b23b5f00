"""One step of a hosted fire: the lane's own action, run with the host's reply as its LLM's.

Nothing stays in memory between steps, so any process can take the next one, even after a restart.
"""

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from workbench.core.outcome import Outage, Usage
from workbench.engine.claims import Claim
from workbench.kinds.protocol import Resources
from workbench.llm.choice import HOST
from workbench.llm.exchange import Payer, Reply, Request
from workbench.runner import Runner
from workbench.runner.attempt import Attempt, Ended


def turn_of(request: Request) -> int:
    return sum(message.role == "assistant" for message in request.messages)


class Relay:
    """Gives the replies that it holds, and then ends the step with the next question."""

    def __init__(self, host: str, replies: Sequence[Reply] = (), turn: int | None = None) -> None:
        """With a `turn`, the replies are for that one only."""
        self.label = self.identity = f"host:{host}"
        self.unused, self._turn = list(replies), turn
        self.asked: Request | None = None

    async def ask(self, request: Request, payer: Payer) -> Reply:
        if not self.unused or self._turn not in (None, turn_of(request)):
            self.asked = request
            raise Outage("no_host", "The host has not replied yet.")
        reply = replace(self.unused.pop(0), usage=Usage(self.label, calls=1))

        async def call() -> tuple[Reply, Usage]:
            return reply, reply.usage

        return await payer.spend(reply.usage, call, free=True)

    def resources(self, runner: Runner) -> Resources:
        hosted = copy(runner.resources)
        hosted.local = runner.resources.local | {HOST: self}
        return hosted

    def step(self, runner: Runner, claim: Claim) -> tuple[Attempt, Ended]:
        services = replace(runner.performer.services, resources=self.resources(runner))
        attempt = Attempt(services, claim)
        attempt.secrets()
        return attempt, runner.loop.run(attempt.run())
