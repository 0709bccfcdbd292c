"""When containers are counted, on a made-up agent and a clock of its own."""

from types import SimpleNamespace

import pytest

from ortdiff.agents.protocol import ContainerName, ContainerSize, PythonAgent
from ortdiff.measure.program import containers
from ortdiff.verdict.rule import FEWEST_STEPS_TO_END

ANSWERS = {
    PythonAgent.container_name: ContainerName("reports", ""),
    PythonAgent.container_scopes: [],
    PythonAgent.container_weights: [None],
}


@pytest.mark.parametrize("first", [4, 8, 16])
def test_a_quick_program_with_a_large_heap_never_ends_without_a_count(monkeypatch, first):
    state = SimpleNamespace(now=0.0, step=0, counts=0)

    def call(deadline, request, *arguments):
        state.now += 2
        if request is PythonAgent.container_sizes:
            state.counts += 1
            size = ContainerSize(1, state.step, None, None)
            return [size] if state.step > 8 else [], 2.0
        return ANSWERS[request]

    monkeypatch.setattr(containers, "time", SimpleNamespace(monotonic=lambda: state.now))
    followed = containers.GrowingContainers(SimpleNamespace(call=call), may_end_soon=True)
    for state.step in range(first, 3000):
        followed.follow(state.step, 1000 * state.step, 0, False)
        if state.step >= FEWEST_STEPS_TO_END:
            assert [each.name for each in followed.found] == ["reports"], state.step
    assert state.counts <= 7


@pytest.mark.parametrize(
    ("sizes", "first_entries", "is_listed"),
    [
        ((2, 400, 400), (7, 7, 7), False),
        ((2, 200, 400), (7, 7, 7), True),
        ((2, 200, 400), (7, 8, 9), True),  # a queue that is drained too slowly
        ((3, 400), (7, 7), True),
        ((3, 400), (7, 8), False),
        ((3, 3, 400), (7, 7, 8), False),
    ],
)
def test_a_list_at_the_address_of_a_smaller_one_has_not_grown(sizes, first_entries, is_listed):
    left = (ContainerSize(1, size, None, None, at) for size, at in zip(sizes, first_entries, strict=True))

    def call(deadline, request, *arguments):
        return ([next(left)], 0) if request is PythonAgent.container_sizes else ANSWERS[request]

    followed = containers.GrowingContainers(SimpleNamespace(call=call), may_end_soon=True)
    for position in (50, 80, 100) if sizes[2:] else (4, 100):
        followed.count_at_end(position, 0)
    assert bool(followed.found) == is_listed
