"""The verdict of one measurement: of each part, by the rule, on the host and on the GPU."""

from collections.abc import Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from ortdiff.results.facts import Phase
from ortdiff.results.finding import Finding, GpuFinding, GpuReading, per
from ortdiff.results.measurement import Checks, Device, Limits
from ortdiff.results.recording import Recording, Role
from ortdiff.results.signals import GPU_OF_THE_TREE, Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.verdict import exit_check
from ortdiff.verdict.cross_checks import CAN_HIDE_A_LEAK, called_for, can_run, checked
from ortdiff.verdict.finding import bare, finding_of
from ortdiff.verdict.footprint import measure_footprint, settled_level
from ortdiff.verdict.gpu import gpu_evidence, gpu_signal, is_counted
from ortdiff.verdict.holders import with_holder
from ortdiff.verdict.parts import own_life, parts_of, phases_to_judge, recycled_workers, same_part
from ortdiff.verdict.phases import clauses_on, in_loop, of_all_phases
from ortdiff.verdict.rule import Evidence, host_evidence
from ortdiff.verdict.validity import caveats_on, fault_in, on_simulation
from ortdiff.verdict.wording import ending_and_cure, leak_size, length_of, pace, per_unit, rounded_up
from ortdiff.verdict.workers import with_agents_figures

_NO_CHECKS = Checks()
_FROM_BEST_TO_WORST = (Verdict.CLEAN, Verdict.BOUNDED, Verdict.RETAINED, Verdict.INCONCLUSIVE, Verdict.LEAK)
_CHECKS = {
    Role.ARENA_OFF: "with the arena off",
    Role.PATTERN_OFF: "with the memory pattern off",
    Role.GPU_ARENA_EXACT: "inside the GPU's arena",
    Role.UNTOUCHED: "for retained memory",
    Role.MMAP_THRESHOLD: "with MALLOC_MMAP_THRESHOLD_ set",
}
_WHY_INAPPLICABLE = {
    Role.PATTERN_OFF: ", where ORT turns it off itself",
    Role.GPU_ARENA_EXACT: ", whose arena always doubles (try --providers cuda, or --host-only)",
}
_READINGS = {
    Signal.GPU_DEVICE: GpuReading.DEVICE,
    Signal.CUDA_DEVICE: GpuReading.SIMULATED,
    None: GpuReading.NONE,
}
_IN_RSS = "the host's figure may include the device's memory, which cannot be told apart here"


def judge(recordings: Sequence[Recording], limits: Limits, checks: Checks = _NO_CHECKS) -> Finding:
    """`recordings` are the main one and its cross-checks. There are none if a check failed beforehand."""
    found = _judged({recording.role: recording for recording in recordings}, limits, checks)
    if not checks.is_simulated:
        return found
    footprint = found.footprint and replace(found.footprint, step_seconds=None, step_drift=None)
    return replace(found, footprint=footprint).with_caveats(on_simulation(checks, found.was_judged))


def _judged(by_role: dict[Role, Recording], limits: Limits, checks: Checks) -> Finding:
    main = by_role.setdefault(Role.MAIN, Recording())
    if failure := checks.failure or failure_of(main, limits):
        return _failed(main, failure)
    found, script = _of_all_parts(by_role, limits, checks), main.facts.script
    if (
        script
        and script.lacks_input
        and (not main.at or (script.has_more and found.verdict is not Verdict.LEAK))
    ):
        place = f"{script.name}:{script.stopped_at}"
        found = bare(
            main,
            reason=(
                f"The script ended at {place}, where it asked for input; give its answers with --stdin FILE."
            ),
        )
    elif script and script.name and found.was_judged:
        found = found.with_caveats(*clauses_on(script, found, main))
    if not (found.was_judged or main.facts.served_no_run):
        return replace(found, footprint=measure_footprint(main))
    unchecked = checks.exit_check_failure if found.verdict is not Verdict.LEAK else None
    if failure := fault_in(main, checks, found) or unchecked:
        return _failed(main, failure)
    found = with_agents_figures(found, main, limits, is_timed=not checks.is_simulated)
    footprint, untouched = (each and measure_footprint(each) for each in (main, by_role.get(Role.UNTOUCHED)))
    if footprint and untouched:  # trims keep the main run's peak low
        footprint = replace(footprint, peak_bytes=max(footprint.peak_bytes, untouched.peak_bytes))
    found = replace(found, footprint=footprint, one_time_bytes=exit_check.one_time_bytes(checks))
    return found.with_caveats(*caveats_on(main, checks, found.verdict), *exit_check.caveats_of(checks))


def failure_of(recording: Recording, limits: Limits) -> Failure | None:
    """Running out of memory, descriptors or threads is no failure if the samples show the leak behind it."""
    if recording.failure and recording.has_run_out:
        sides = host_evidence(recording, limits), gpu_evidence(recording, limits)
        return None if any(side.row.verdict is Verdict.LEAK for side in sides) else recording.failure
    return recording.failure


def is_growing(recording: Recording, limits: Limits) -> bool:
    """Whether the host's memory may still be growing, so that it is worth asking what holds it."""
    return any(rise.is_growing for part in parts_of(recording) for rise in host_evidence(part, limits).rises)


def _failed(recording: Recording, failure: Failure) -> Finding:
    found = bare(recording, failure.verdict, failure.reason)
    return replace(found, traceback=failure.traceback, missing_attribute=failure.missing_attribute)


def _of_all_parts(by_role: dict[Role, Recording], limits: Limits, checks: Checks) -> Finding:
    main, recycled = by_role[Role.MAIN], recycled_workers(by_role[Role.MAIN])
    if phases := phases_to_judge(main):
        return of_all_phases(
            [_of_part(_in_phase(by_role, each), limits, checks) for each in phases], phases, main
        )
    if life := own_life(main):
        remark = f"this is over a worker's own life, as at least {recycled:,} ended and others took over"
        return finding_of(host_evidence(life, limits)).with_caveats(remark)
    found, script = _of_part(by_role, limits, checks), main.facts.script
    if found.was_judged and found.verdict is not Verdict.LEAK and recycled:  # each took its leak with it
        return bare(
            main, reason="Its workers were replaced too soon to be judged; let each serve 100 requests."
        )
    if found.verdict is Verdict.LEAK and script and script.name and script.phases:
        return found.with_caveats(in_loop(found, script.phases[0], 0, 0, main))
    return found


def _in_phase(by_role: dict[Role, Recording], phase: Phase) -> dict[Role, Recording]:
    """An untouched run says what gives memory back at its end, which holds for no phase more than another."""
    parts = {
        role: each if role is Role.UNTOUCHED else same_part(each, phase) for role, each in by_role.items()
    }
    return {role: part for role, part in parts.items() if part}


def _of_part(by_role: dict[Role, Recording], limits: Limits, checks: Checks) -> Finding:
    main = by_role[Role.MAIN]
    sides, caveats = [host_evidence(main, limits), gpu_evidence(main, limits)], []
    wanted = called_for(sides[0])
    for role in (role for role in Role if role is not Role.MAIN and role in (*wanted, *by_role)):
        side, check = int(role is Role.GPU_ARENA_EXACT), by_role.get(role)
        if check and (answered := checked(sides[side], check)):
            sides[side] = answered
        elif role not in wanted:
            continue
        elif can_run(role, main) or role in checks.inapplicable_cross_checks:
            gap = f"the cross-check {_CHECKS[role]} {_went(role, check, limits, checks)}"
            sides[side] = changed(sides[side], gap=gap) if role in CAN_HIDE_A_LEAK else sides[side]
            caveats += [gap] if role not in CAN_HIDE_A_LEAK or sides[side].leaks or sides[side].doubts else []
        elif side:
            caveats.append("the GPU's arena grew, and may hide a leak")
    host, gpu = sides
    host = changed(host, rises=with_holder(host.rises, checks.holder)) if checks.holder else host
    host = host if host.leaks else exit_check.evidence_of(checks, limits) or host
    found = finding_of(host)
    return (_with_gpu(found, gpu, checks) if found.was_judged else found).with_caveats(*caveats)


def _went(role: Role, check: Recording | None, limits: Limits, checks: Checks) -> str:
    if role in checks.inapplicable_cross_checks:
        return f"cannot be made on {checks.provider or 'this provider'}{_WHY_INAPPLICABLE.get(role, '')}"
    if check is None:
        return "was skipped for lack of time"
    if check.failure:
        return f"failed ({check.failure.reason.removesuffix('.')})"
    return f"was undecided when {ending_and_cure(check, limits)[0]} came after {length_of(check)}"


def _with_gpu(host: Finding, evidence: Evidence, checks: Checks) -> Finding:
    """The worse side gives the verdict, and the other a caveat. A cell's limits are always the host's."""
    main, device = evidence.recording, checks.device
    signal, was_seen = gpu_signal(main), any(any(main.values(each)) for each in GPU_OF_THE_TREE)
    if device is Device.SIMULATED and is_counted(main):
        signal = Signal.CUDA_DEVICE
    if device is Device.UNMEASURED or (device is Device.OTHER and not was_seen):
        note = (
            _IN_RSS if checks.rss_includes_device else "this is host memory, and the device's is not measured"
        )
        return replace(
            host, gpu=GpuFinding(reading=GpuReading.NONE, verdict=Verdict.INCONCLUSIVE)
        ).with_caveats(note)
    if device is Device.HOST and not was_seen:
        return host
    cause = f" ({main.facts.gpu_fault})" if main.facts.gpu_fault else ""
    unread = bare(
        main, reason=f"GPU memory could not be read{cause}; pass --host-only to judge the host's alone."
    )
    gpu = finding_of(evidence) if signal else unread
    gpu = gpu if gpu.was_judged else replace(gpu, verdict=Verdict.INCONCLUSIVE)
    if _rank(gpu) <= _rank(host):
        found = host.with_caveats(f"GPU memory {_briefly(gpu) if signal else 'could not be read'}")
    else:
        worse = (
            replace(host, verdict=gpu.verdict, signal=gpu.signal, reason=gpu.reason)
            if gpu.verdict.rules_out_leak
            else gpu
        )
        found = worse.with_caveats(f"host memory {_briefly(host)}")
    if signal is Signal.GPU_DEVICE:
        found = found.with_caveats(
            "the GPU's figure is the whole device's, which is weaker evidence: NVML gave none for the process"
        )
    figures = GpuFinding(
        reading=_READINGS.get(signal, GpuReading.PROCESS),
        peak_bytes=max(main.values(Signal.CUDA_PEAK), default=None),
        verdict=gpu.verdict,
        interval=gpu.interval,
        steady_bytes=max(0, settled_level(main, signal)) if signal else None,
        **per(main.axis, bytes=gpu.byte_rate, limit_bytes=gpu.byte_limit),
    )
    growths = sorted(
        host.growths + gpu.growths,
        key=lambda each: (not each.is_leak, -(each.is_leak and (each.byte_rate or 0))),
    )
    found = replace(found, gpu=figures, growths=tuple(growths))
    return found.with_caveats(
        *([_IN_RSS] if checks.rss_includes_device and host.verdict is not Verdict.CLEAN else [])
    )


def _rank(found: Finding) -> tuple[int, float]:
    return _FROM_BEST_TO_WORST.index(found.verdict), found.byte_rate or 0


def _briefly(found: Finding) -> str:
    if found.verdict.rules_out_leak:
        return f"grew by under {rounded_up(found.byte_limit)} {per_unit(found.axis)}"
    if found.verdict is not Verdict.LEAK:
        return "had not settled"
    return f"leaks {pace(found.byte_rate, found.axis)}" if found.byte_rate else f"leaks {leak_size(found)}"
