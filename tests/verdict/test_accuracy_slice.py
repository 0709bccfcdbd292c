"""A slice of the accuracy benchmark, in real processes. test_replay.py judges every kind's recordings."""

import pytest

from accuracy.generate import generate

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
SEED = 1
# Each is measured in a way of its own. A leak inside the arena is among the traps of test_run.py.
KINDS = (
    *("raw_mmap", "other_thread", "grandchild", "late_onset", "descriptors", "threads"),
    *("lost_cycle", "growing_buffer", "capped_outputs", "garbage_cycles", "malloc_retention"),
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_case_gets_its_right_answer(cli, tmp_path, kind):
    case = generate(kind, SEED, slow=False, folder=tmp_path)
    cell = cli.run(case.path, versions=case.version).cell
    assert cell["verdict"] in (["leak"] if case.leaks else ["clean", "bounded", "retained"]), cell["reason"]
    if case.true_rate:
        assert cell["bytes_per_iteration"] == pytest.approx(case.true_rate, rel=0.1)
