"""Measures each planted leak and clean loop as `run` measures any cell."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment, Environments
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.probe import provide_probe
from ortdiff.builds.recipe import BuildError
from ortdiff.commands.observer import Observer
from ortdiff.commands.self_test.grading import Grade, Outcome, grade
from ortdiff.commands.self_test.plants import PLANTS, Plant
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.measure.cell import Measured
from ortdiff.measure.host import Host, this_machine
from ortdiff.measure.pool import LocalPool
from ortdiff.measure.program.source import OFF_SWITCH
from ortdiff.results.build import Machine
from ortdiff.results.cell import Cell
from ortdiff.results.facts import Unprobed
from ortdiff.results.measurement import Device
from ortdiff.results.signals import Signal
from ortdiff.system.gpu.driver import find_driver
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.targets.cells import CellSpec, plan_matrix
from ortdiff.targets.options import Options
from ortdiff.targets.request import Request, make_request
from ortdiff.verdict.rise import FULL_RUN
from ortdiff.verdict.stop import Requirement
from ortdiff.verdict.wording import UNPROBED

STEPS = FULL_RUN


@dataclass(frozen=True)
class SelfTest:
    machine: Machine
    build: str
    outcomes: tuple[Outcome, ...]

    @property
    def has_failed(self) -> bool:
        return any(outcome.grade is Grade.FAILED for outcome in self.outcomes)


def self_test(build: str, observer: Observer) -> SelfTest:
    """`build` is one release, wheel or Python. The last needs no network."""
    catalog = Catalog(observer.say, os.environ.get("ORTDIFF_NIGHTLY_INDEX"))
    environments = Environments(Supervisor(), catalog, observer.say, may_download_python=True)
    with tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        base, *others = plan_matrix(_request(PLANTS[0], folder, build, leaks=False), environments)
        if others:
            raise InputError(
                f"--versions: the self-test takes one build, but {build!r} names {len(others) + 1}"
            )
        with _provided(environments, base) as environment:
            absent = {plant: _why_absent(plant, environment, environments.supervisor) for plant in PLANTS}
            specs = {
                (plant, leaks): _spec(base, plant, _request(plant, folder, build, leaks), leaks)
                for plant in PLANTS
                if not absent[plant]
                for leaks in (True, False)
            }
            cells = _measure(list(specs.values()), environments, observer)
    outcomes = (
        Outcome(plant, Grade.ABSENT, (why,))
        if (why := absent[plant])
        else grade(plant, cells[specs[plant, True].id], cells[specs[plant, False].id])
        for plant in PLANTS
    )
    contents = environment.contents
    described = f"{contents.package} {contents.version}, Python {contents.python}"
    return SelfTest(this_machine(), described, tuple(outcomes))


def _request(plant: Plant, folder: Path, build: str, leaks: bool) -> Request:
    return make_request(plant.lay_out(folder, leaks), build, None, Options(iterations=STEPS))


def _spec(base: CellSpec, plant: Plant, request: Request, leaks: bool) -> CellSpec:
    """The target takes the device's memory itself, so the build needs no provider for it."""
    return replace(
        base,
        id=f"{plant.meter}: {'planted leak' if leaks else 'clean loop'}",
        target=request.targets[0],
        provider=replace(base.provider, device=plant.device),
    )


@contextlib.contextmanager
def _provided(environments: Environments, spec: CellSpec) -> Iterator[Environment]:
    try:
        with environments.provide(spec.recipe) as environment:
            yield environment
    except BuildError as error:
        raise OrtdiffError(f"{error} Give --versions a python that has onnxruntime.") from error


def _why_absent(plant: Plant, environment: Environment, supervisor: Supervisor) -> str | None:
    """As far as that is known before it runs."""
    if plant.device is Device.NVIDIA and (fault := find_driver().fault):
        return fault
    if plant.resource and Signal.CUDA_DEVICE not in plant.signals:
        return None
    probe = Unprobed.TURNED_OFF if os.environ.get(OFF_SWITCH) else provide_probe(supervisor)
    if isinstance(probe, Unprobed) and probe is not Unprobed.BUILD_FAILED:
        return f"It cannot be used, as {UNPROBED[probe]}"
    return (
        None
        if plant.resource or environment.native.library
        else "This build has no libonnxruntime to try it on"
    )


def _measure(specs: list[CellSpec], environments: Environments, observer: Observer) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}

    def keep(batch: list[Measured]) -> None:
        cells.update({measured.cell.id: measured.cell for measured in batch})

    observer.say(f"measuring {len(specs)} loops of {STEPS:,} steps")
    # One at a time, as another cell on the GPU would move the device's total.
    with contextlib.closing(LocalPool(Host(environments), 1, observer.advanced, takes_turns=False)) as pool:
        pool.measure([(spec, Requirement()) for spec in specs], keep)
    return cells
