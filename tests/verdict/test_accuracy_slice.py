"""One seed of the accuracy benchmark: every kind of case, in real child processes."""

import pytest

from accuracy.generate import KINDS, generate

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
SEED = 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_case_gets_its_right_answer(cli, tmp_path, kind):
    case = generate(kind, SEED, slow=False, folder=tmp_path)
    cell = cli.run(case.path, versions=case.version).cell
    assert cell["verdict"] in (["leak"] if case.leaks else ["clean", "bounded", "retained"]), cell["reason"]
    if case.true_rate:
        assert cell["bytes_per_iteration"] == pytest.approx(case.true_rate, rel=0.1)
