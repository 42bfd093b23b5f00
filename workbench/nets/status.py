"""Whether a model can do its work, in one answer."""

from typing import Any

from workbench.engine.pump import PAUSED
from workbench.nets.control import readiness
from workbench.nets.diagnosis import Examiner, pause_notice
from workbench.operations import operation
from workbench.runner import Call


@operation("model.status", "read")
def status(call: Call) -> dict[str, Any]:
    """Whether the model can work, and what stands in its way.

    It can if a process runs it, it is not paused, and no lane lacks an LLM, a credential, a
    function or an executor. Also says who the caller is, and what it may do.
    """
    tx, runner = call.tx, call.runner
    paused, has_runner = (
        bool(tx.setting(PAUSED)),
        runner.active or bool(Examiner(tx, runner).others),
    )
    lanes = readiness(call)
    problems = [pause_notice(tx)] if paused else []
    if not has_runner:
        problems.append("No process runs this model. Open it in a notebook, or serve it.")
    problems += [f"Lane {row['lane']!r}: {row['why']}" for row in lanes if not row["ready"]]
    return {
        "name": runner.store.name,
        "ready": not problems,
        "problems": problems,
        "paused": paused,
        "has_runner": has_runner,
        "server": runner.server_url(running=True),
        "lanes": len(lanes),
        "caller": call.actor,
        "rights": sorted(call.principal.rights),
    }
