"""What the store keeps about each place and lane. A transaction changes copies of these."""

from typing import Any, Final

from msgspec import Struct, field

from workbench.core.outcome import Result, Usage
from workbench.core.plan import Plan

# The shelves of a lane's agenda, as bits.
READY: Final = 1
WAITING: Final = 2
CHANGED: Final = 4
OPEN: Final = 8
# Its rows hold a token's id negated, so that they outlive the token and tell which key it blocked.
BLOCKING: Final = 16

# The kinds of mark. Statements rely on every parked kind sorting before SEEN.
SEEN: Final = "seen"
PARKED: Final = "parked"
PARKED_UNKNOWN: Final = "parked:unknown"
PARKED_UNROUTED: Final = "parked:unrouted"


class PlaceState(Struct, omit_defaults=True):
    id: str
    label: str | None = None
    count: int = 0
    newest: int = 0
    """The highest token id that it has held."""
    keyed: tuple[str, ...] = ()
    """The fields whose values it remembers."""
    removed: bool = False


class Wiring(Struct, frozen=True, omit_defaults=True):
    """What waking and ordering lanes needs to know, without compiling a thousand of them."""

    kind: str
    reads: dict[str, str] = {}
    """Alias to place."""
    consumes: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """The places that must hold a token."""
    writes: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """The places whose draining may let it fire: at capacity, or holding what it parked."""
    on_removal: tuple[str, ...] = ()
    """The aliases for which a token's leaving can allow a fire."""
    sweeps: str = ""
    priority: int = 0
    scheduled: bool = False
    pause_exempt: bool = False
    free_path: bool = False

    @classmethod
    def of(cls, plan: Plan) -> "Wiring":
        inscription, presets = plan.inscription, plan.presets
        steps = presets.steps.values()
        holding = presets.taking if inscription.on_park == "hold" else []
        return cls(
            plan.kind,
            {step.alias: step.place for step in steps},
            tuple({step.place: 0 for step in steps if step.consumes}),
            tuple({step.place: 0 for step in steps if not (step.optional or step.absent)}),
            tuple({postset.place_id: 0 for postset in inscription.postsets.values()}),
            tuple(sorted({*plan.capacities, *(step.place for step in holding)})),
            tuple(step.alias for step in steps if step.wakes_on_removal),
            presets.driver.alias if presets.driver and presets.progress == "sweep" else "",
            inscription.priority,
            inscription.schedule is not None,
            inscription.pause_exempt,
            inscription.free_path is not None,
        )

    @property
    def places(self) -> set[str]:
        return {*self.reads.values(), *self.writes}


class Totals(Struct, frozen=True, omit_defaults=True):
    """All that a lane has ever done. Pruning history leaves these."""

    fires: int = 0
    failures: int = 0
    seconds: float = 0
    usage: Usage = Usage()


class Permit(Struct, frozen=True):
    """What is left of a tick."""

    tick: float
    horizon: int
    """Tokens with a higher id came after the tick."""
    fires: int | None


class Hold(Struct, frozen=True, omit_defaults=True):
    """An outage. Once `until` has passed, one fire finds out whether it is over."""

    reason: str
    message: str
    since: float
    until: float
    streak: int


class LaneState(Struct, omit_defaults=True):
    id: str
    version: int
    wiring: Wiring
    running: bool = False
    removed: bool = False
    cursors: dict[str, int] = field(default_factory=dict)
    """For each alias, the id of the last token examined. Replace it; never change it in place."""
    shelves: dict[str, int] = field(default_factory=dict)
    """For each alias, the shelves that may hold something."""
    turn: int = 0
    working: int = 0
    waiting: int = 0
    """Fires that hold tokens but no worker: before a retry, or suspended."""
    retry_at: float = 0
    retry_set: float = 0
    awaits: dict[str, int] = field(default_factory=dict)
    """For each place that suspended fires listen to, the last version looked at."""
    due: float = 0
    armed: float = 0
    permit: Permit | None = None
    last_tick: float = 0
    clock_due: float = 0
    """When to look again at tokens that a query on now() rejected."""
    hold: Hold | None = None
    throttle: float = 0
    """Fires at once while an outage or a rate limit wears off; 0 for no limit."""
    has_parked: bool = False
    previewed: bool = False
    recent: int = 0
    """The last fires as bits, newest lowest, set for a failure."""
    last_error: str = ""
    unsure: str = ""
    """In a lane that keeps its order, the inputs at which its free path last had to stop."""
    audit: dict[str, Any] | None = None
    """The state of the test that watches its free path's agreement."""
    notice: str = ""
    """Why its free path stepped back, until someone changes the lane."""
    on_demand: Totals = Totals()
    scheduled: Totals = Totals()

    @property
    def in_flight(self) -> int:
        return self.working + self.waiting

    @property
    def failing(self) -> bool:
        """Its last fire failed, or half of the last eight did."""
        return bool(self.recent & 1) or self.recent.bit_count() >= 4

    @property
    def alarm(self) -> float:
        """When time alone may let it act; 0 for never."""
        if self.hold and self.hold.until:
            return self.hold.until  # an earlier alarm would ring in vain, and then hide this one
        times = [self.retry_at]
        if self.running:
            times += [0 if self.permit else self.due, self.clock_due]
        return min(filter(None, times), default=0)


class Progress(Struct, omit_defaults=True):
    """What a fire carries from one attempt to the next."""

    first_attempt: int = 0
    failures: int = 0
    crashes: int = 0
    usage: Usage = Usage()
    last_usage: Usage | None = None
    """What the last attempt itself spent, where `usage` holds more."""
    saved: Any = None
    by: str = ""
    """Who fired it by hand."""
    tick: float = 0
    deadline: float = 0
    """On the machine's monotonic clock, which stands still while it sleeps."""
    awaits: tuple[str, str] | None = None
    """The place and query that a suspended fire wakes on."""
    correlation: str = ""
    """With one, only the token that has this correlation id wakes it."""
    task: int = 0
    """With one, only the end of that token's work wakes it."""
    woken_by: Any = None
    cancelled_by: str = ""
    transcript: int = 0
    """The event that begins an agent's transcript."""
    path: str = ""
    """Set where the free path was sure: it answered, or is audited."""
    free: Result | None = None
    """In an audit, what the free path would have answered."""
    unaudited: bool = False
    """It was in the audit's sample, but the action was out of reach."""
