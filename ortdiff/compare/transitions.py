"""Where in a column a leak or a footprint changes."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from ortdiff.results.cell import Cell
from ortdiff.results.finding import Finding, Growth, Kind, Memory, per
from ortdiff.results.result import Change, Transition
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.rise import FULL_RUN
from ortdiff.verdict.stop import Requirement
from ortdiff.verdict.wording import length_of

RATE_FACTOR = 3
RULED_OUT_SHARE = 0.1  # of the other side's rate, which a side without a leak must have been able to show
# Releases always differ by a few MiB.
FOOTPRINT_BYTES = 16 * MIB
FOOTPRINT_FACTOR = 1.25
_SAME_GROWTH, _HIDDEN_SHARE = 2, 0.15  # as a factor of its rate, and as a share
MOST_REPEATS = 2  # the second is for when the first gave no verdict, or too weak a one


def compare(before: Finding, after: Finding) -> Change | None:
    """The change that two findings suggest. `is_established` says whether it may be reported."""
    before, after = on_the_rest(before, after)
    leaked, leaks = before.verdict is Verdict.LEAK, after.verdict is Verdict.LEAK
    if not (before.verdict.is_evidence and after.verdict.is_evidence):
        return None
    if leaked != leaks:
        return Change.APPEARED if leaks else Change.FIXED
    if leaks:
        return (
            Change.WORSENED if _faster(after, before) else Change.IMPROVED if _faster(before, after) else None
        )
    if sizes := changed_footprints(before, after):
        return Change.FOOTPRINT_UP if sizes[1] > sizes[0] else Change.FOOTPRINT_DOWN
    return None


def on_the_rest(one: Finding, other: Finding) -> tuple[Finding, Finding]:
    """Each without the leaks that both have. So a small fix shows beside a leak that has not changed."""
    if not all(
        each.verdict is Verdict.LEAK and each.growths and not each.count_rate for each in (one, other)
    ):
        return one, other
    rests = [
        [each for each in _leaks(a) if not any(_is_same(each, twin) for twin in _leaks(b))]
        for a, b in ((one, other), (other, one))
    ]
    # A short run of a large leak may not prove the program's own small container, which no build changes.
    rates = [sum(each.byte_rate or 0 for each in rest) for rest in rests]
    shared = {each.held_by for each in _leaks(one)} & {each.held_by for each in _leaks(other)} | {None}
    rests = [
        []
        if not any(each.held_by in shared for each in rest) and rate <= RULED_OUT_SHARE * max(rates)
        else rest
        for rest, rate in zip(rests, rates, strict=True)
    ]
    if all(rests) or not any(rests):
        return one, other
    (quiet, leak), rest = (other, one) if rests[0] else (one, other), rests[0] or rests[1]
    rate, is_lost = sum(each.byte_rate or 0 for each in rest), all(each.kind is Kind.LOST for each in rest)
    # What both have may hide a little, except of lost blocks, which are counted apart.
    limit = _HIDDEN_SHARE * (quiet.byte_rate or 0)
    if is_lost and not any(each.kind is Kind.LOST for each in _leaks(quiet)):
        limit = min(limit, quiet.lost_limit_bytes_per_iteration or limit)
    if limit > RULED_OUT_SHARE * rate:
        return one, other
    quiet = replace(quiet, verdict=Verdict.CLEAN, **per(quiet.axis, limit_bytes=limit))
    leak = replace(leak, is_lost=is_lost, **per(leak.axis, bytes=rate))
    return (leak, quiet) if rests[0] else (quiet, leak)


def _leaks(found: Finding) -> list[Growth]:
    return [each for each in found.growths if each.is_leak and each.byte_rate]


def _family(growth: Growth) -> str:
    """A library's file has its version in its name."""
    return growth.held_by or (growth.library or growth.what).partition(".")[0]


def _is_same(one: Growth, other: Growth) -> bool:
    low, high = sorted(each.byte_rate or 0 for each in (one, other))
    return (one.kind, _family(one)) == (other.kind, _family(other)) and high <= _SAME_GROWTH * low


def _faster(one: Finding, other: Finding) -> bool:
    if one.axis is not other.axis:
        return False
    if one.byte_rate and other.byte_rate and one.interval and other.interval:
        much = one.byte_rate >= RATE_FACTOR * other.byte_rate
        return much and one.interval[0] > other.interval[1]
    if one.signal == other.signal and one.count_rate and other.count_rate:
        return one.count_rate >= RATE_FACTOR * other.count_rate
    return False


def changed_footprints(before: Finding, after: Finding) -> tuple[int, int, bool] | None:
    """Two sizes that clearly differ, and whether they are the GPU's peaks and not the host's levels."""
    on_host = [each.footprint.steady_bytes for each in (before, after) if each.footprint]
    on_gpu = [each.gpu.peak_bytes for each in (before, after) if each.gpu and each.gpu.peak_bytes]
    for sizes in (on_gpu, on_host):
        if sizes[1:] and max(sizes) >= max(min(sizes) + FOOTPRINT_BYTES, FOOTPRINT_FACTOR * min(sizes)):
            return sizes[0], sizes[1], sizes is on_gpu
    return None


def requirement_against(leak: Finding) -> Requirement:
    """What a run must reach before its lack of growth says anything about this leak."""
    if leak.fitted is None:  # LeakSanitizer found it
        return Requirement()
    # Where it is not known when the leak began, it was at least under way by the start of its window.
    length, start = min(leak.evident_by or 2 * leak.fitted[0], FULL_RUN), leak.fitted[0]
    if leak.count_rate:  # a count is exact, so the second half need only be about long enough for one more
        return Requirement(max(length, round(1.8 / (RULED_OUT_SHARE * leak.count_rate), 3)), start=start)
    tenth = RULED_OUT_SHARE * (leak.byte_rate or 0)
    rates = (leak.byte_rate,) if leak.byte_rate and leak.evident_by else ()
    if leak.memory is Memory.GPU:
        return Requirement(length, gpu_byte_limit=tenth, byte_rates=rates, start=start)
    # A release may have capped a cache, which starts out the same; it cannot cap the user's own container.
    rss_limit = tenth if leak.signal == Signal.RSS else math.inf
    return Requirement(length, tenth, rss_limit, byte_rates=rates, may_match=bool(leak.held_by), start=start)


def limit_against(quiet: Finding, leak: Finding) -> float:
    """The limit of the signal that this leak shows in."""
    quiet, leak = on_the_rest(quiet, leak)
    limits = [quiet.byte_limit]
    if leak.is_lost and quiet.byte_limit and (for_lost := quiet.lost_limit_bytes_per_iteration):
        limits = [min(quiet.byte_limit, for_lost)]
    limits += [quiet.rss_byte_limit] if leak.signal == Signal.RSS else []
    if leak.memory is Memory.GPU:
        limits = [quiet.gpu.byte_limit if quiet.gpu else None]
    return max(float("inf") if limit is None else limit for limit in limits)


def _by_sanitizer(leak: Finding) -> bool:
    """Its count is exact, and was fitted to no window. A side that passed the same check has no such loss."""
    return leak.window is None


def rules_out(quiet: Finding, leak: Finding) -> bool:
    quiet, leak = on_the_rest(quiet, leak)
    required = requirement_against(leak)
    if leak.axis is not quiet.axis or _by_sanitizer(leak):
        return quiet.verdict.rules_out_leak and _by_sanitizer(leak)
    long_enough = quiet.length >= required.length
    sharp_enough = limit_against(quiet, leak) <= min(required.byte_limit, required.gpu_byte_limit)
    return quiet.verdict.rules_out_leak and long_enough and sharp_enough


@dataclass(frozen=True)
class Edge:
    """Two neighbouring cells that differ."""

    kind: Change
    before: Cell
    after: Cell
    skipped: tuple[str, ...] = ()

    @property
    def was_repeated(self) -> bool:
        return bool(self.before.repeats and self.after.repeats)

    @property
    def quiet_and_leaking(self) -> tuple[Cell, Cell] | None:
        sides = {Change.APPEARED: (self.before, self.after), Change.FIXED: (self.after, self.before)}
        return sides.get(self.kind)

    @property
    def is_established(self) -> bool:
        """Whether fresh processes showed the same change, and the side without a leak ran long enough."""
        repeated = (compare(b, a) for b in self.before.repeats for a in self.after.repeats)
        return self.kind in repeated and self.is_long_enough

    @property
    def is_long_enough(self) -> bool:
        if self.quiet_and_leaking is None:
            return True
        quiet, leak = self.quiet_and_leaking
        return any(rules_out(found, leak) for found in (quiet, *quiet.repeats))

    @property
    def holds_across_results(self) -> bool:
        """Sides from separate commands were not measured again for this, and the transition says so."""
        return self.is_established if self.was_repeated else self.is_long_enough

    def as_transition(self) -> Transition:
        machines = self.before.machine, self.after.machine
        return Transition(
            scenario=self.after.scenario,
            provider=self.after.provider,
            kind=self.kind,
            before=self.before.version,
            after=self.after.version,
            before_cell=self.before.id,
            after_cell=self.after.id,
            skipped=self.skipped,
            unlike_machines=bool(machines[0] and machines[1] and not machines[0].is_like(machines[1])),
            repeated=self.was_repeated,
        )


def columns_of(cells: Iterable[Cell]) -> list[list[Cell]]:
    columns: dict[object, list[Cell]] = {}
    for cell in cells:
        columns.setdefault(cell.column, []).append(cell)
    return list(columns.values())


@dataclass(frozen=True)
class Metric:
    """What is followed along a column: which cells count, and when two of them differ."""

    counts: Callable[[Finding], bool]
    differ: Callable[[Finding, Finding], Change | None]


def _leak_change(before: Finding, after: Finding) -> Change | None:
    kind = compare(before, after)
    return None if kind and kind.is_footprint else kind


EVERYTHING = Metric(lambda found: found.verdict.is_evidence, compare)
METRICS = {
    "leak": Metric(EVERYTHING.counts, _leak_change),
    "footprint": Metric(lambda found: found.verdict.rules_out_leak, compare),
}


def edges_along(cells: Sequence[Cell], metric: Metric) -> Iterator[Edge]:
    judged = [i for i, cell in enumerate(cells) if metric.counts(cell)]
    for i, j in pairwise(judged):
        if not cells[i].variables_unlike(cells[j]) and (kind := metric.differ(cells[i], cells[j])):
            yield Edge(kind, cells[i], cells[j], tuple(cell.name for cell in cells[i + 1 : j]))


def find_edges(cells: Sequence[Cell], metric: Metric = EVERYTHING) -> list[Edge]:
    """`cells` must be in the order of their builds."""
    return [edge for column in columns_of(cells) for edge in edges_along(column, metric)]


def repeats_needed(edges: Iterable[Edge]) -> dict[str, Requirement]:
    """The cells to measure again before these edges can be reported, by id."""
    needed: dict[str, Requirement] = {}
    # Footprints come first, since they can be compared only between runs of the usual length.
    for edge in sorted(edges, key=lambda edge: not edge.kind.is_footprint):
        for cell in (edge.before, edge.after):
            unanswered = not any(repeat.verdict.is_evidence for repeat in cell.repeats)
            if unanswered and len(cell.repeats) < MOST_REPEATS:
                needed.setdefault(cell.id, _requirement_for_repeat(cell, edge))
        if edge.quiet_and_leaking:
            quiet, leak = edge.quiet_and_leaking
            too_short = not any(rules_out(found, leak) for found in (quiet, *quiet.repeats))
            if too_short and len(quiet.repeats) < MOST_REPEATS:
                needed[quiet.id] = requirement_against(leak)
    return needed


def _requirement_for_repeat(cell: Cell, edge: Edge) -> Requirement:
    """A repeat need only show its own leak again, or again rule out that of the other side."""
    leak = next((each for each in (cell, edge.before, edge.after) if each.verdict is Verdict.LEAK), None)
    if leak is None or leak.axis is not cell.axis:
        return Requirement()
    return dataclasses.replace(requirement_against(leak), may_match=leak is cell)


def requirement_from(cells: Iterable[Cell]) -> Requirement:
    """What the next cells of a column need, given those so far: to tell each leak from a tenth of it."""
    needs = [requirement_against(cell) for cell in cells if cell.verdict is Verdict.LEAK]
    rates = [rate for need in needs for rate in need.byte_rates]
    if not needs or len(rates) < len(needs):
        return Requirement()
    return Requirement(
        max(need.length for need in needs),
        min(need.byte_limit for need in needs),
        min(need.rss_byte_limit for need in needs),
        min(need.gpu_byte_limit for need in needs),
        tuple(rates),
        all(need.may_match for need in needs),
        max(need.start for need in needs),
    )


def with_repeat(cell: Cell, repeat: Finding) -> Cell:
    """A cell that leaks in one process and not in another is evidence of neither."""
    cell = replace(cell, repeats=(*cell.repeats, repeat))
    if not (cell.verdict.is_evidence and repeat.verdict.is_evidence):
        return cell
    if cell.verdict.rules_out_leak == repeat.verdict.rules_out_leak:
        return cell
    runs = " and then ".join(f"{each.verdict} over {length_of(each)}" for each in (cell, repeat))
    reason = f"Two fresh processes disagreed, {runs}; raise --iterations or --timeout."
    return cell.with_finding(cell.overruled(Verdict.INCONCLUSIVE, reason))
