"""What the sources that run a planned cell in an installed build have in common."""

from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.measure.sources.base import Source
from ortdiff.measure.starter import Starter
from ortdiff.model.measurement import Checks, Device, IneffectiveSetting
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.cross_checks import inapplicable_cross_checks
from ortdiff.providers.model import CPU
from ortdiff.settings.effect import Observed, ineffective_settings


class CellSource(Source):
    def __init__(self, starter: Starter, environment: Environment, spec: CellSpec, device: Device) -> None:
        super().__init__(spec.limits, device)
        self.starter, self.supervisor = starter, starter.supervisor
        self.environment, self.spec = environment, spec
        self.observed = Observed()  # in the latest main run

    def check_before(self) -> Checks:
        provider = self.spec.provider
        return replace(
            super().check_before(),
            provider=None if provider.ort_name == CPU else provider.name,
            inapplicable_cross_checks=inapplicable_cross_checks(provider),
        )

    def ineffective_settings(self) -> tuple[IneffectiveSetting, ...]:
        folder = Path(self.environment.contents.library).parent
        return ineffective_settings(self.spec.settings, self.spec.provider, folder, self.observed)
