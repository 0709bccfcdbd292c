"""The parts of a recording that are judged apart: a script's phases, or the life of a recycled worker."""

from msgspec.structs import replace

from ortdiff.results.facts import Container, Phase
from ortdiff.results.recording import Recording, Series, Stop
from ortdiff.results.signals import HEAP_OF, ITERATIONS_OF, METERS, Signal

_SET_UP_ITERATIONS = 5  # before or after a lone phase, these are not worth cutting off
_SHORTEST_LIFE = 12


def phases_to_judge(recording: Recording) -> tuple[Phase, ...]:
    """None where the recording is judged whole."""
    phases = recording.facts.script.phases if recording.facts.script else ()
    if len(phases) == 1 and phases[0].first <= _SET_UP_ITERATIONS and phases[0].last >= recording.length:
        return ()
    return tuple(phase for phase in phases if phase.first < recording.length)


def parts_of(recording: Recording) -> list[Recording]:
    phases = phases_to_judge(recording)
    return [part_of(recording, phase) for phase in phases] or [own_life(recording) or recording]


def part_of(recording: Recording, phase: Phase) -> Recording:
    part, shift = recording.between(phase.first, phase.last), phase.first - 1
    containers = tuple(
        replace(each, window=(each.window[0] - shift, each.window[1] - shift))
        for each in recording.facts.containers
        if _grew_in(each, phase)
    )
    part = replace(part, facts=replace(part.facts, containers=containers))
    return part if phase.last >= recording.length else replace(part, stopped_by=Stop.ENDED, failure=None)


def _grew_in(container: Container, phase: Phase) -> bool:
    return phase.first <= container.window[0] < phase.last


def same_part(check: Recording, phase: Phase) -> Recording | None:
    """Of another run of the same script."""
    phases = check.facts.script.phases if check.facts.script else ()
    found = (each for each in phases if (each.lines, each.generation) == (phase.lines, phase.generation))
    return next((part_of(check, each) for each in found), None)


def recycled_workers(recording: Recording) -> int:
    """How many processes ended after taking steps, and were followed by a new one."""
    lives = [each for name, each in recording.series.items() if name.startswith(ITERATIONS_OF)]
    last_birth = max((life.at[0] for life in lives), default=0)
    return sum(life.at[-1] < last_birth for life in lives)


def own_life(recording: Recording) -> Recording | None:
    """Each worker's heap against its own iterations. They run the same code, so all lie on one curve."""
    if not recycled_workers(recording):
        return None
    heaps: dict[float, int] = {}
    for name, heap in recording.series.items():
        if name.startswith(HEAP_OF):
            own = recording.values(ITERATIONS_OF + name.removeprefix(HEAP_OF))
            # The lower of two readings is the one between requests.
            heaps |= {x: min(y, heaps.get(x, y)) for x, y in zip(own, heap.values, strict=True)}
    if (at := sorted(heaps))[-1] < _SHORTEST_LIFE:
        return None
    return replace(
        recording,
        at=at,
        seconds=[x / recording.length * recording.seconds[-1] for x in at],
        series={Signal.HEAP: Series(METERS[Signal.HEAP], at, [heaps[x] for x in at])},
        stopped_by=Stop.ENDED,
        facts=replace(recording.facts, containers=(), ledger=None, arena_used=False, pattern_used=False),
    )
