"""Recovers the checks of a measurement from a result file that did not store them.

Such a file has the samples, but of the checks only their effect on the verdict and a few figures.
"""

from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding, GpuReading
from ortdiff.model.measurement import Checks, Device, IneffectiveSetting, Library
from ortdiff.model.recording import Capability, Recording
from ortdiff.model.verdict import Verdict


def recovered_checks(cell: Cell, attempt: int) -> Checks | None:
    """None if the stored verdict depends on something that the file does not hold."""
    stored, recordings = (cell, *cell.repeats)[attempt], cell.measurements[attempt].recordings
    if not recordings:
        return None
    main = recordings[0]
    # A failed check, such as for a fallback, is all that takes the footprint from a run that did not fail.
    if stored.footprint is None and not main.failure:
        return None
    if attempt and cell.exit_losses:  # only the first exit check was stored
        return None
    has_agent = main.can(Capability.WATCH_SESSIONS)
    return Checks(
        provider=cell.provider if cell.placement or (not has_agent and cell.provider != "cpu") else None,
        device=_device((stored, cell, *cell.repeats), main),
        placement=cell.placement,
        library=Library.THIS_BUILD if has_agent else Library.NOT_STORED,
        ineffective_settings=tuple(
            IneffectiveSetting(name, cell.settings.get(name, ""), None) for name in cell.ineffective_settings
        ),
        exit_losses=cell.exit_losses,
    )


def _device(findings: tuple[Finding, ...], main: Recording) -> Device:
    found = next((each for each in findings if each.gpu), None)
    if found is None or found.gpu is None:
        return Device.HOST
    if found.gpu.reading is not GpuReading.NONE or main.facts.gpu_fault:
        return Device.NVIDIA
    # A reading that was expected and missing leaves no verdict, and no signal of the host's to blame.
    was_expected = found.verdict is Verdict.INCONCLUSIVE and found.meter is None
    return Device.NVIDIA if was_expected else Device.UNMEASURED
