"""The list of checks. Each takes a Net and yields findings."""

from typing import get_args

from workbench.analysis import flow, jams, oversight
from workbench.analysis.finding import Finding, Severity
from workbench.analysis.net import Net

CHECKS = (
    flow.never_fires,
    flow.open_ends,
    flow.no_route,
    jams.capacity_deadlocks,
    oversight.unbounded_llm_loops,
    oversight.ungated_commands,
)


def check(net: Net) -> list[Finding]:
    """The worst come first."""
    order = get_args(Severity)
    findings = (finding for run in CHECKS for finding in run(net))
    return sorted(findings, key=lambda found: (order.index(found.severity), *found[1:4]))
