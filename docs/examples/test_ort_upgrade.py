"""Gates an upgrade of ONNX Runtime: ORT_CANDIDATE=1.22.0 pytest test_ort_upgrade.py"""

import os

import ortdiff

SCENARIO = "string_inputs"  # or the path of your own scenario file
CANDIDATE = os.environ.get("ORT_CANDIDATE", "latest")


def test_the_candidate_does_not_leak():
    result = ortdiff.run(SCENARIO, versions=CANDIDATE)
    # Not `verdict != "leak"`: a crash or a timeout would pass that.
    assert all(cell.verdict.rules_out_leak for cell in result.cells), ortdiff.render(result)
