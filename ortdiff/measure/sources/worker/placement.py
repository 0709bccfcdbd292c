"""Checks where nodes ran, in a process of its own: a session can list a provider and give it nothing."""

import tempfile
import time
from contextlib import AbstractContextManager

from msgspec.structs import replace

from ortdiff.agents.protocol import Agent
from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.measurement import Checks, Placement
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.target import Kind

FIRST_STEPS = 3
_MORE_CALLS, _MORE_S = 32, 5.0


def with_placement(checks: Checks, new_worker: AbstractContextManager[Worker], steps: int) -> Checks:
    """Profiles the first sessions of each model that the first `steps` steps load."""
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder, new_worker as worker:
        try:
            models = _nodes_by_provider(worker, folder, steps)
        except Halted as halted:
            # Any other failure may be the profiler's, so the measured run gets its own chance.
            fell_back = halted.failure and halted.failure.verdict is Verdict.UNAVAILABLE
            return replace(
                checks, placement=Placement(checked=False), failure=halted.failure if fell_back else None
            )
    provider = worker.spec.provider
    ran = [nodes for nodes in models if nodes]
    on_provider = sum(nodes.get(provider.ort_name, 0) for nodes in ran)
    elsewhere = sum(sum(nodes.values()) for nodes in ran) - on_provider
    placement = Placement(
        checked=0 < len(ran) == len(models), nodes_on_provider=on_provider, nodes_elsewhere=elsewhere
    )
    checks = replace(checks, placement=placement)
    if stray := next((nodes for nodes in ran if provider.ort_name not in nodes), None):
        reason = f"A session lists {provider.name}, but every node of its model ran on {', '.join(stray)}."
        return replace(checks, failure=Failure(Verdict.UNAVAILABLE, reason))
    return checks


def _nodes_by_provider(worker: Worker, folder: str, steps: int) -> list[dict[str, int]]:
    timeout_s = worker.spec.limits.timeout_s
    deadline = time.monotonic() + timeout_s
    worker.load(deadline, profile_folder=folder)
    worker.set_up(deadline)
    try:
        worker.advance(deadline, steps, timeout_s / 2)
        if worker.spec.target.kind is Kind.SCRIPT:  # whose first iterations may all be new sessions
            worker.advance(deadline, _MORE_CALLS, _MORE_S)
    except Halted as halted:
        if halted.stop is not Stop.ENDED:
            raise
    worker.check_providers()
    return worker.connection.call(deadline, Agent.nodes_by_provider)
