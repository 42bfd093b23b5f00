"""A lane."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from workbench.api import frames
from workbench.api.backtest import Backtest, Candidate, backtest
from workbench.api.feedback import Bar, warn
from workbench.api.proposal import Proposal, crystallize
from workbench.api.reports import Diagnosis, DryRun, Fired, Redone
from workbench.api.transcripts import transcripts
from workbench.connection.protocol import Connection
from workbench.engine.lanes import THIS_PROCESS
from workbench.errors import Invalid, NotFound, counted

if TYPE_CHECKING:
    from pandas import DataFrame

    from workbench.api.comparison import Comparison
    from workbench.api.preview import Preview

_PARKED_COLUMNS = ("token", "place", "error", "cause", "outcome", "result", "traceback", "fire")


class Lane:
    def __init__(self, connection: Connection, lane: str) -> None:
        self._connection, self.id = connection, lane

    def _call(self, verb: str, progress: Bar | None = None, /, **arguments: Any) -> Any:
        arguments["lane"] = self.id
        return self._connection.call(f"lane.{verb}", arguments, progress=progress)

    def _facts(self) -> dict[str, Any]:
        for facts in self._connection.call("model.overview", {"lane": self.id})["lanes"]:
            return dict(facts)
        raise NotFound(f"Lane {self.id!r} has been removed. Deploy it again.", lane=self.id)

    @property
    def kind(self) -> str:
        return str(self._facts()["kind"])

    @property
    def version(self) -> int:
        return int(self._facts()["version"])

    @property
    def running(self) -> bool:
        return bool(self._facts()["running"])

    @property
    def inscription(self) -> dict[str, Any]:
        """The current version, as it was deployed."""
        return dict(self._call("versions")[-1]["inscription"])

    def start(self) -> "Lane":
        """Let it fire whenever it can."""
        self._call("start")
        return self

    def stop(self) -> "Lane":
        """Start no more fires. Those in flight end as usual."""
        self._call("stop")
        return self

    def cancel(self, token: int | None = None) -> int:
        """End its running commands or agents, or the one for a token's id. Gives how many.

        Each fire fails with the cause "cancelled". A started lane goes on with its next token.
        """
        return int(self._call("cancel", token=token))

    def transcript(self, fire: int | None = None) -> "DataFrame":
        """What its agent was asked, replied and called, in one fire: by default the latest."""
        chosen = {"latest": True} if fire is None else {"fire": int(fire)}
        return transcripts(self._connection, lane=self.id, **chosen)

    def fire(self) -> Fired:
        """Fire once, even if stopped or between ticks, and wait for the outcome."""
        return Fired(**self._call("fire"))

    def dry_run(self) -> DryRun:
        """What the next fire would bind, and emit or send. Nothing changes, and nothing is sent."""
        return DryRun(**self._call("dry_run"))

    def preview(self, n: int = 20) -> "Preview":
        """Answers for the next `n` inputs, and the projected cost and time for all that wait.

        Nothing is consumed or emitted. LLM answers are kept, so the lane does not buy them again.
        """
        from workbench.api.preview import Preview

        with Bar(f"Previewing {self.id}", n, "answers") as bar:
            facts = self._call("preview", bar, n=n)
        preview = Preview(frames.answers(facts.pop("rows"), ("routed_to", "error")))
        preview.attrs = facts
        return preview

    def results(self) -> "DataFrame":
        """A row for each input, in order: its fields, the latest answer, and its status."""
        names = ("status", "routed_to", "lane_version", "path", "error")
        return frames.answers(self._call("results"), names)

    def history(
        self,
        since: frames.When = None,
        until: frames.When = None,
        *,
        version: int | None = None,
        per: Literal["fire", "output"] = "fire",
    ) -> "DataFrame":
        """A row for each fire of any version: `input.*`, `output.*`, `route`, cost and errors.

        With `per="output"`, a fire that emitted several tokens has a row for each.
        """
        from workbench.api.fire_table import history

        filters = {"lane": self.id, "version": version, **frames.period(since, until)}
        return history(self._connection, per, **filters)

    def compare(self, before: int | None = None, after: int | None = None) -> "Comparison":
        """How two versions differ, as written and as they ran. By default, the last two."""
        from workbench.api.comparison import of_versions

        return of_versions(self.id, self._call("compare", before=before, after=after))

    def redo(self, where: str = "", *, again: bool = False) -> Redone:
        """Run the inputs whose row in `results()` matches through the current version.

        Old answers that still wait are withdrawn, and those already consumed are reported. An
        answer from this version and LLM is left alone unless `again` is set, so a notebook can
        be run twice without paying twice.
        """
        redone = Redone(**self._call("redo", where=where, again=again))
        if redone.consumed:
            warn(repr(redone))
        return redone

    def backtest(
        self,
        candidate: Candidate,
        n: int = 10_000,
        *,
        fields: Sequence[str] | None = None,
        max_usd: float = 1.0,
    ) -> Backtest:
        """Try a prompt, an inscription or a function on the inputs of the last `n` fires.

        No token moves. It prints the likely cost before it asks an LLM, is refused if that is over
        `max_usd`, and buys no answer twice. `fields` names those that must match.
        """
        return backtest(self._connection, self.id, candidate, n, fields, max_usd)

    def crystallize(
        self,
        agreement: float = 0.98,
        *,
        audit: float = 0.02,
        fields: Sequence[str] | None = None,
        embeddings: bool | None = None,
        again: bool = False,
    ) -> Proposal:
        """Learn from its history what it would answer, and propose that as a free path.

        Nothing is spent, and nothing changes until the proposal is approved. `audit` is the share
        of sure cases that still go to the LLM. `fields` names those to learn, if not all can be.
        A second call gives the same proposal, unless `again` asks to learn from newer history.
        """
        options = {"agreement": agreement, "audit": audit, "embeddings": embeddings, "again": again}
        return crystallize(self._connection, self.id, fields, **options)

    def diagnose(self) -> Diagnosis:
        """Why it is not firing, and the next step."""
        return Diagnosis(**self._call("diagnose"))

    def parked(self) -> "DataFrame":
        """A row for each token that it has parked: the token's fields, then the cause."""
        rows = self._call("parked")
        about = [{name: row[name] for name in _PARKED_COLUMNS} for row in rows]
        return frames.beside([row["data"] for row in rows], about, _PARKED_COLUMNS)

    def retry(self, ids: int | Iterable[int] | None = None) -> int:
        """Free its parked tokens, or those with these ids. Gives how many were freed."""
        chosen = None if ids is None else list(ids) if isinstance(ids, Iterable) else [ids]
        freed = int(self._call("retry", ids=chosen))
        if chosen is None and not freed and (left := self._facts()["parked"]):
            warn(
                f"Lane {self.id!r} keeps {counted(left, 'token')} parked: no emit rule takes the "
                "results in parked(). Deploy a rule for them, such as 'otherwise'."
            )
        return freed

    def versions(self) -> "DataFrame":
        """Every version, oldest first."""
        return frames.table(self._call("versions"), times=["at"])

    def rollback(self, version: int | None = None) -> "Lane":
        """Deploy an earlier version again, by default the one before this."""
        deployed = self._call("rollback", version=version, origin=THIS_PROCESS)
        if deployed["outcome"] == "superseded":
            warn(
                f"Lane {self.id!r} stays at version {deployed['version']}: another process has "
                "rolled it back already. To go elsewhere, name the version: rollback(N)."
            )
        return self

    def remove(self) -> None:
        """Remove it and its credentials. Tokens, places and history stay."""
        self._call("remove")

    def set_credentials(self, **secrets: str | None) -> None:
        """Keep secrets in the vault, for `${credentials.NAME}`. None removes one."""
        self._call("set_credentials", secrets=secrets)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise Invalid(
            f"Lane {self.id!r} is deployed with no function. To decorate one, leave out the id: "
            f"@m.lane(name={self.id!r}, ...)."
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Lane):
            return NotImplemented
        return (self._connection, self.id) == (other._connection, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        if self._connection.closed:
            return f"<Lane {self.id!r}: its model is closed>"
        try:
            facts = self._facts()
        except NotFound:
            return f"<Lane {self.id!r}: removed>"
        kind = " ".join(filter(None, (facts["kind"], facts["llm"] and f"({facts['llm']})")))
        parts = [
            kind,
            f"version {facts['version']}",
            facts["state"],
            counted(facts["fires"], "fire"),
        ]
        parts += [f"{facts['parked']:,} parked"] if facts["parked"] else []
        return f"<Lane {self.id!r}: {', '.join(parts)}{facts['note'] and '. ' + facts['note']}>"


class FunctionLane(Lane):
    """What `@m.lane` leaves under the function's name: the lane, which can still be called."""

    def __init__(self, connection: Connection, lane: str, function: Callable[..., Any]) -> None:
        super().__init__(connection, lane)
        self.__wrapped__, self.__doc__ = function, function.__doc__

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """On an executor's worker it is only the function."""
        return partial, (self.__wrapped__,)
