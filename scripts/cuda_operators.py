"""A scenario that runs the first test of each ONNX operator in a new session. See docs/benchmarks.md."""

# /// script
# dependencies = ["onnx==1.16.2"]
# ///
import contextlib
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx.backend.test.case.node import collect_testcases

Test = tuple[bytes, dict[str, Any]]


def run(test: Test, providers: Any) -> None:
    session = ort.InferenceSession(test[0], providers=providers)
    session.disable_fallback()
    session.run(None, test[1])


def first_tests() -> dict[str, Test]:
    tests: dict[str, Test] = {}
    for case in collect_testcases(""):
        if case.model and case.data_sets and len(case.model.graph.node) == 1 and "expanded" not in case.name:
            values = (
                np.asarray(each) if isinstance(each, np.generic) else each for each in case.data_sets[0][0]
            )
            feed = dict(zip((each.name for each in case.model.graph.input), values, strict=False))
            tests.setdefault(case.model.graph.node[0].op_type, (case.model.SerializeToString(), feed))
    return tests


def setup(ctx: Any) -> Any:
    ort.set_default_logger_severity(4)
    tests, supported, running = first_tests(), [], []
    for operator, test in tests.items():
        with contextlib.suppress(Exception):
            options = ort.SessionOptions()
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            ort.InferenceSession(test[0], options, providers=ctx.providers[:1])
            supported.append(operator)
            run(test, ctx.providers)
            running.append(operator)
    print(f"{len(running)} of {len(supported)} ran; not {sorted(set(supported) - set(running))}")
    return [tests[operator] for operator in running], ctx.providers


def step(state: Any) -> None:
    for test in state[0]:
        run(test, state[1])
