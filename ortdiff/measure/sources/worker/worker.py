"""One worker process, taken through loading ORT and setting up the cell's target."""

import os

from ortdiff.agents.protocol import Agent, Progress
from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.worker.connection import Connection
from ortdiff.model.recording import Role, Stop
from ortdiff.model.signals import Sample
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Kind
from ortdiff.settings.apply import PROVIDER_CHANGES, SESSION_CHANGES, providers_with, session_config


class Worker:
    """Any method may raise Halted. Each deadline is on the monotonic clock."""

    def __init__(self, connection: Connection, spec: CellSpec, version: str, role: Role) -> None:
        self.connection, self.spec = connection, spec
        self._version, self._role = version, role

    def load(self, deadline: float, profile_folder: str | None = None) -> Sample:
        """Returns the readings of the bare import."""
        config = session_config(self.spec.settings | SESSION_CHANGES.get(self._role, {}), self.spec.replays)
        signals = self.connection.call(
            deadline, Agent.load, self.spec.provider.ort_name, config, profile_folder
        )
        return self.connection.sample(signals)

    def set_up(self, deadline: float, rate_per_s: float | None = None) -> None:
        target, provider = self.spec.target, self.spec.provider
        if provider.plugin_module:
            self._register_plugin(deadline, provider.plugin_module)
        settings = self.spec.settings | PROVIDER_CHANGES.get(self._role, {})
        self.connection.call(
            deadline,
            Agent.set_up,
            path=target.path,
            providers=providers_with(settings, provider.for_session(self._version)),
            seed=self.spec.seed,
            rate_per_s=rate_per_s,
            files={os.path.basename(path): path for path in target.files},
            script_arguments=list(target.arguments) if target.kind is Kind.SCRIPT else None,
        )
        self.check_providers()

    def advance(self, deadline: float, steps: int, seconds: float, tidy: bool = False) -> Progress:
        return self.connection.call(deadline, Agent.advance, steps, seconds, tidy)

    def check_providers(self) -> None:
        if others := self.connection.seen.fell_back_to:
            reason = f"A session ran on {', '.join(others)} and not on {self.spec.provider.name}: "
            if refusal := self.connection.seen.provider_error:
                reason += f"ORT refused the provider: {refusal.removesuffix('.')}."
            else:
                reason += "ORT fell back to it, or the scenario did not pass ctx.providers."
            raise Halted(
                Stop.FAILURE, Failure(Verdict.UNAVAILABLE, reason, self.connection.child.output or None)
            )

    def _register_plugin(self, deadline: float, module: str) -> None:
        provider = self.spec.provider
        try:
            self.connection.call(deadline, Agent.register_plugin, provider.ort_name, module)
        except Halted as halted:
            if halted.failure is None or halted.failure.verdict is Verdict.CRASHED:
                raise
            cause = (halted.failure.traceback or halted.failure.reason).strip().splitlines()[-1]
            reason = f"This build cannot load {provider.plugin}: {cause.removesuffix('.')}."
            raise Halted(
                Stop.FAILURE, Failure(Verdict.UNAVAILABLE, reason, halted.failure.traceback)
            ) from None
