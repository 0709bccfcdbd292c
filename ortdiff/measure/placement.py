"""Checks where nodes ran, in a process of its own: a session can list a provider and give it nothing."""

import tempfile
import time

from ortdiff.measure.driver import WorkerDriver, check_providers
from ortdiff.measure.link import Halted, Link
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.target import Kind
from ortdiff.results.model import Placement
from ortdiff.results.trace import Role, Stop

FIRST_STEPS = 3
_MORE_CALLS, _MORE_S = 32, 5.0


def check_placement(driver: WorkerDriver, steps: int) -> tuple[Placement, Failure | None]:
    """Profiles the first sessions of each model that the first `steps` steps load."""
    name, timeout_s = driver.spec.provider.name, driver.spec.limits.timeout_s
    deadline = time.monotonic() + timeout_s
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder, driver.worker() as link:
        try:
            driver.load(link, deadline, Role.MAIN, profile_folder=folder)
            driver.set_up(link, deadline, Role.MAIN)
            _advance(link, deadline, steps, timeout_s / 2)
            if driver.spec.target.kind is Kind.SCRIPT:  # whose first iterations may all be new sessions
                _advance(link, deadline, _MORE_CALLS, _MORE_S)
            check_providers(link, name)
            sessions: list[dict[str, int]] = link.call("placement", deadline)["nodes"]
        except Halted as halted:
            # Any other failure may be the profiler's, so the measured run gets its own chance.
            fell_back = halted.failure and halted.failure.verdict is Verdict.UNAVAILABLE
            return Placement(checked=False), halted.failure if fell_back else None
    wanted = driver.spec.provider.ort_name
    ran = [nodes for nodes in sessions if nodes]
    on_provider = sum(nodes.get(wanted, 0) for nodes in ran)
    elsewhere = sum(sum(nodes.values()) for nodes in ran) - on_provider
    placement = Placement(
        checked=0 < len(ran) == len(sessions), nodes_on_provider=on_provider, nodes_elsewhere=elsewhere
    )
    if stray := next((nodes for nodes in ran if wanted not in nodes), None):
        reason = f"A session lists {name}, but every node of its model ran on {', '.join(stray)}."
        return placement, Failure(Verdict.UNAVAILABLE, reason)
    return placement, None


def _advance(link: Link, deadline: float, steps: int, seconds: float) -> None:
    try:
        link.call("advance", deadline, steps=steps, seconds=seconds, settle=False)
    except Halted as halted:
        if halted.stop is not Stop.ENDED:
            raise
