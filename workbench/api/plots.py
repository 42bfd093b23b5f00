"""The pictures of the flow frames. matplotlib is imported when the first is asked for."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from pandas.plotting import PlotAccessor

MAX_LANES = 10
"""As many as have a colour of their own."""
MAX_LABEL = 32
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 0.001))

Draw = Callable[[pd.DataFrame, Any], None]


class Drawn(pd.DataFrame):
    """`plot()` draws the picture that suits it. With arguments other than `ax`, it is pandas'."""

    _metadata = ["_draw"]  # noqa: RUF012
    _draw: Draw

    @classmethod
    def by(cls, draw: Draw, frame: pd.DataFrame, **facts: Any) -> pd.DataFrame:
        drawn = cls(frame)
        drawn._draw, drawn.attrs = draw, dict(facts.items())
        return drawn

    @property
    def plot(self) -> PlotAccessor:
        return _Plot(self)


class _Plot(PlotAccessor):
    _parent: Drawn

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments or options.keys() - {"ax"}:
            return super().__call__(*arguments, **options)
        from matplotlib import pyplot, rc_context

        # A "$" in a lane's name is not mathematics.
        with rc_context({"text.parse_math": False}):
            ax = options.get("ax") or pyplot.subplots(figsize=(8, 3.6), layout="constrained")[1]
            ax.spines[["top", "right"]].set_visible(False)
            if self._parent.empty:
                ax.text(0.5, 0.5, "Nothing to show yet", ha="center", transform=ax.transAxes)
                ax.set(xticks=[], yticks=[])
            else:
                self._parent._draw(self._parent, ax)
        return ax


def _unit(seconds: float) -> tuple[str, float]:
    return next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])


def span(seconds: float) -> str:
    name, size = _unit(seconds)
    return f"{seconds / size:.3g} {name}"


def _labels(lanes: Any) -> list[str]:
    return [n if len(n) <= MAX_LABEL else f"{n[: MAX_LABEL - 1]}…" for n in map(str, lanes)]


def _title(ax: Any, title: str, lanes: int) -> None:
    cut = f" (the top {MAX_LANES} of {lanes:,} lanes)" if lanes > MAX_LANES else ""
    ax.set_title(title + cut, loc="left")


def over_time(frame: pd.DataFrame, ax: Any) -> None:
    from matplotlib import dates, ticker

    shown = frame[frame.sum().nlargest(MAX_LANES).index]
    edges = [*frame.index, frame.index[-1] + pd.Timedelta(seconds=frame.attrs["every"])]
    # Lanes in a row often do the same amount, so each is drawn thinner than the one beneath.
    widths = [1.5 + 2.5 * n / len(shown.columns) for n in reversed(range(len(shown.columns)))]
    steps = [
        ax.stairs(amounts, dates.date2num(edges), baseline=None, linewidth=width)  # type: ignore[no-untyped-call]
        for (_, amounts), width in zip(shown.items(), widths, strict=True)
    ]
    ax.xaxis_date()
    locator = dates.AutoDateLocator(maxticks=8)  # type: ignore[no-untyped-call]
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    top = shown.max().max()
    top = top if top > 0 else 1
    ax.set(xlabel="UTC", ylim=(-0.02 * top, 1.05 * top))
    ax.grid(axis="y", alpha=0.3)
    unknown = ["" if shown[lane].notna().any() else " (price unknown)" for lane in shown]
    names = [name + note for name, note in zip(_labels(shown.columns), unknown, strict=True)]
    ax.legend(steps, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    _title(ax, frame.attrs["unit"], len(frame.columns))


def waits(frame: pd.DataFrame, ax: Any) -> None:
    waited = frame.groupby("lane")["waited"]
    lanes = waited.median().nlargest(MAX_LANES).index[::-1]
    groups = [waited.get_group(lane) for lane in lanes]
    name, size = _unit(max(group.quantile(0.95) for group in groups) / 2)
    ax.boxplot(
        [group / size for group in groups],
        orientation="horizontal",
        whis=(5, 95),
        widths=0.5,
        showfliers=False,
        patch_artist=True,
        boxprops={"facecolor": "C0", "alpha": 0.5},
        medianprops={"color": "C1", "linewidth": 2},
    )
    ax.set_yticks(range(1, len(lanes) + 1), _labels(lanes), parse_math=False)
    ax.set_xlabel(f"{name}: median, quartiles, and the 5th to the 95th percentile")
    ax.grid(axis="x", alpha=0.3)
    _title(ax, "How long a token waited for its fire", waited.ngroups)


def bottlenecks(frame: pd.DataFrame, ax: Any) -> None:
    shown = frame.nlargest(MAX_LANES, "seconds")[::-1]
    name, size = _unit(shown["seconds"].max() / 2)
    rows, left = range(len(shown)), shown["seconds"] * 0
    for part, label in (
        ("queued", "queued"),
        ("worked", "worked on"),
        ("backlog", "still waiting"),
    ):
        bars = ax.barh(rows, shown[part] / size, left=left, label=label, height=0.6)
        left = left + shown[part] / size
    ax.bar_label(bars, [f"{share:.0%}" for share in shown["share"]], padding=4)
    ax.set_yticks(rows, _labels(shown["lane"]), parse_math=False)
    ax.set(xlabel=f"{name}, summed over tokens", xlim=(0, left.max() * 1.1 or 1))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    _title(ax, "Where the time goes", len(frame))
