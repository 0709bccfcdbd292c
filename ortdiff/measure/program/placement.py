"""Checks where nodes ran, in a process of its own: a session can list a provider and give it nothing."""

from msgspec.structs import replace

from ortdiff.agents.protocol import PythonAgent
from ortdiff.builds.providers.model import Provider
from ortdiff.measure.program.hub import Gone
from ortdiff.measure.program.process import AgentProcess
from ortdiff.measure.source import Halted
from ortdiff.results.measurement import Checks, Placement
from ortdiff.results.verdict import Failure, Verdict

# Their shapes or paths depend on values. A copy to the host feeds a node that runs there.
_STEERING = frozenset(
    [
        "BeamSearch",
        "Compress",
        "GreedySearch",
        "If",
        "Loop",
        "MemcpyToHost",
        "NonMaxSuppression",
        "NonZero",
        "Sampling",
        "Unique",
    ]
)
FIRST_STEPS = 3
MORE_CALLS = 32  # for a script, whose first iterations may all be new sessions


def with_placement(checks: Checks, process: AgentProcess, provider: Provider, steps: int) -> Checks:
    """The process profiles the first sessions of each model that its first `steps` steps load."""
    try:
        models = _nodes_by_provider(process, steps)
    except (Halted, Gone) as halted:
        # Any other failure may be the profiler's, so the measured run gets its own chance.
        failure = halted.failure if isinstance(halted, Halted) else None
        fell_back = failure and failure.verdict is Verdict.UNAVAILABLE
        return replace(checks, placement=Placement(checked=False), failure=failure if fell_back else None)
    ran = [nodes for nodes in models if nodes]
    operators = [name for nodes in ran for name in nodes.get(provider.ort_name, ())]
    placement = Placement(
        checked=0 < len(ran) == len(models),
        nodes_on_provider=len(operators),
        nodes_elsewhere=sum(len(each) for nodes in ran for each in nodes.values()) - len(operators),
        steered_by=tuple(sorted(_STEERING.intersection(operators))),
    )
    checks = replace(checks, placement=placement)
    if stray := next((nodes for nodes in ran if provider.ort_name not in nodes), None):
        reason = f"A session lists {provider.name}, but every node of its model ran on {', '.join(stray)}."
        return replace(checks, failure=Failure(Verdict.UNAVAILABLE, reason))
    return checks


def _nodes_by_provider(process: AgentProcess, steps: int) -> list[dict[str, list[str]]]:
    process.set_up()
    process.go_to(steps)
    return [
        nodes
        for peer in process.hub.live
        if peer.is_python
        for nodes in peer.call(process.deadline, PythonAgent.nodes_by_provider)
    ]
