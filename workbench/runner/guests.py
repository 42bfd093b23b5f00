"""Whether a worker outside any runner would take a lane's fires."""

from collections.abc import Iterable
from hashlib import sha256

from workbench.core.command import is_addressed
from workbench.core.plan import Plan
from workbench.kinds.protocol import ExecutorAction
from workbench.runner.presence import WorkerState


def source_digest(source: object) -> str:
    return sha256(source.encode(errors="replace")).hexdigest()[:16] if type(source) is str else ""


def offers_to_run(state: WorkerState, plan: Plan) -> bool:
    source = source_digest(plan.inscription.action.get("source"))
    return (plan.id, source) in state.offers


def has_worker(workers: Iterable[WorkerState], plan: Plan) -> bool:
    return any(worker.accepts and offers_to_run(worker, plan) for worker in workers)


def has_executor(workers: Iterable[WorkerState], action: ExecutorAction) -> bool:
    executors = (worker.executor for worker in workers if worker.executor and worker.accepts)
    return any(is_addressed(action.executor, executor) for executor in executors)
