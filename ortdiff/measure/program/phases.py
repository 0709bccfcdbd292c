"""Groups the places from which a program ticked into phases."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ortdiff.agents.protocol import OTHER, RUN, Site
from ortdiff.results.facts import Phase

FEWEST_ITERATIONS = 5  # of a phase
_MOST_GENERATIONS = 3  # with more, the sessions are the turns of one loop


def groups_of(sites: Sequence[Site]) -> list[list[Site]]:
    """Sites that were in use at the same time are one group. A few sessions are only its set-up."""
    turns = {tuple(site.lines) for site in sites if site.generation >= _MOST_GENERATIONS}
    ends = {tuple(site.lines): site.last for site in sites if site.kind == RUN}
    groups: list[list[Site]] = []
    end = 0
    for site in sorted(sites, key=lambda site: site.first):
        if site.kind != RUN and site.calls < FEWEST_ITERATIONS:
            continue
        if site.first > end:
            groups.append([])
        groups[-1].append(site)
        end = max(
            end, ends[tuple(site.lines)] if site.kind == RUN and tuple(site.lines) in turns else site.last
        )
    return [group for i, group in enumerate(groups) if not _is_set_up(group, groups[i + 1 :])]


def _is_set_up(group: Sequence[Site], later: Sequence[Sequence[Site]]) -> bool:
    """Whether it made values for later Runs, or several sessions that the program goes on to use."""
    if all(site.kind == OTHER for site in group):
        return any(site.kind != OTHER and site.calls >= FEWEST_ITERATIONS for each in later for site in each)
    first, last = group[0].first - 1, max(site.last for site in group)
    births = {birth for each in later for site in each if site.kind == RUN for birth in site.births}
    return sum(first <= birth <= last for birth in births) > 1


def phase_of(group: Sequence[Site]) -> Phase:
    first, last = group[0].first, max(site.last for site in group)
    # The rarest site that is a regular part of the loop marks its turns.
    turns = min(site.calls for site in group if site.calls * 8 >= max(each.calls for each in group))
    lead = next((site for site in group if site.kind == RUN), group[0])
    is_even = len({site.generation for site in group}) == 1
    return Phase(
        first=first,
        last=last,
        lines=tuple(lead.lines),
        generation=lead.generation,
        calls_per_turn=round((last - first + 1) / turns) if is_even else 1,
    )


def phases_of(sites: Sequence[Site]) -> tuple[Phase, ...]:
    phases = map(phase_of, groups_of(sites))
    return tuple(phase for phase in phases if phase.last - phase.first + 1 >= FEWEST_ITERATIONS)


def joint_phases(workers: Sequence[tuple[Sequence[Site], Callable[[int, bool], int]]]) -> tuple[Phase, ...]:
    """Of several processes, each with a map from its iterations to the first or the last position at one.

    A phase lasts while all that have it are in it. There are none if they do not keep in step.
    """
    alike: dict[object, list[Phase]] = {}
    for sites, position in workers:
        for each in phases_of(sites):
            placed = replace(each, first=position(each.first, True), last=position(each.last, False))
            alike.setdefault((each.lines, each.generation), []).append(placed)
    phases = []
    for group in alike.values():
        firsts, lasts = [each.first for each in group], [each.last for each in group]
        if min(lasts) - max(firsts) < (max(lasts) - min(firsts)) / 4:
            return ()
        phases.append(replace(group[0], first=max(firsts), last=min(lasts)))
    return tuple(sorted(phases, key=lambda each: each.first)) if len(phases) > 1 else ()
