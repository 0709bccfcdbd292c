"""The three lines that open each command's report, for a leak, a pass and a failure, on real runs.

Figures vary from run to run, so each stands as N. Versions stay. test_watch.py has those of `watch`.
"""

import re

import pytest
from msgspec.structs import replace

from corpus.entries import entries_of
from fake_builds import fake_ort
from ortdiff.reports.answer import answer_of
from programs import write
from synthetic import cell, result_of

APP = """import os, onnxruntime as ort
kept = []
def setup(ctx): pass
def step(state): {}
"""
STEPS = {"leak": "kept.append(os.urandom(3000))", "pass": "pass", "failure": "1 / 0"}
FLAGS = {
    "run": ("--versions", "1.90.0"),
    "bisect": ("--versions", "1.90.0,1.91.0"),
    "verify": ("--broken", "1.90.0", "--fixed", "1.91.0"),
    "advise": ("--current", "1.90.0", "--versions", "1.90.0"),
    "explain": ("--versions", "1.90.0"),
}
HELD, LIMIT = (
    "Cause: your program; it is held by `kept`.",
    "Next: put a limit on `kept`, or stop adding to it.",
)
NOTHING = ["Cause: nothing grows, or under N B an iteration over N iterations.", "Next: nothing to change."]
RAISED = [
    "Cause: The scenario raised ZeroDivisionError: division by zero.",
    "Next: mend that, and run it again.",
]
SNAPSHOTS = {
    ("run", "leak"): ["Leak of N KB an iteration on 1.90.0.", HELD, LIMIT],
    ("run", "pass"): ["No leak on 1.90.0: memory stayed at N MiB.", *NOTHING],
    ("run", "failure"): ["No verdict on 1.90.0: error.", *RAISED],
    ("bisect", "leak"): ["Leak of N KB an iteration on N of N builds.", HELD, LIMIT],
    ("bisect", "pass"): ["No leak in N cells; on 1.91.0, memory stayed at N MiB.", *NOTHING],
    ("bisect", "failure"): ["No verdict on 1.91.0: error.", *RAISED],
    ("verify", "leak"): ["Refuted: 1.91.0 still has the leak of 1.90.0.", HELD, LIMIT],
    ("verify", "pass"): [
        "Not reproduced: 1.90.0 showed no leak, so there is no fix to check.",
        NOTHING[0],
        "Next: check that the program does what the report of the leak does.",
    ],
    ("verify", "failure"): ["No answer: 1.90.0 gave no verdict (error).", *RAISED],
    ("advise", "leak"): [
        "Mend the program: it leaks N KB an iteration itself, in kept, which no release or setting cures.",
        HELD,
        LIMIT,
    ],
    ("advise", "pass"): [
        "Stay on 1.90.0: it does not leak, and no release or setting that was measured "
        "needs much less memory.",
        *NOTHING,
    ],
    ("advise", "failure"): ["No advice, since 1.90.0 gave no verdict (error).", *RAISED],
    ("explain", "leak"): [
        "On 1.90.0, the leak of N KB an iteration is the program's own, and not ONNX Runtime's.",
        HELD,
        LIMIT,
    ],
    ("explain", "pass"): ["No leak on 1.90.0: memory stayed at N MiB.", *NOTHING],
    ("explain", "failure"): ["No verdict on 1.90.0: error.", *RAISED],
}


def opening(text):
    *lines, blank = re.sub(r"(?<![\d.])\d[\d,]*(\.\d+)?(?![\d.]*\d)", "N", text).split("\n")[:4]
    assert blank == ""
    return lines


@pytest.mark.wheels
@pytest.mark.linux
@pytest.mark.parametrize(("command", "case"), SNAPSHOTS)
def test_a_command_and_its_report_open_alike(cli, tmp_path, monkeypatch, command, case):
    for version in ("1.90.0", "1.91.0"):
        fake_ort(tmp_path / "wheels", version)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    write({"app.py": APP.format(STEPS[case])})
    outcome = cli.measure(command, "app.py", *FLAGS[command], "--iterations", 300)
    assert opening(outcome.out) == SNAPSHOTS[command, case]
    if command == "run":
        verbose = cli("report", outcome.saved, "--verbose").out
        assert opening(verbose) == SNAPSHOTS[command, case]
        is_shown = [
            " ".join(outcome.cell["reason"].split()) in " ".join(out.split())
            for out in (outcome.out, verbose)
        ]
        assert is_shown == [case == "failure", True]


def test_a_large_rise_that_has_ended_is_told_beside_a_small_leak():
    result = next(entry.result for entry in entries_of("field") if entry.name == "wake_word_planted")
    assert re.search(
        r"Apart from it, memory rose to \d+ MiB, and then stayed level", answer_of(result).answer
    )


@pytest.mark.parametrize(("rate", "builds"), [(45, "2 of 2 builds"), (3600, "1.1")])
def test_a_rate_is_stated_only_for_the_builds_that_have_it(rate, builds):
    result = result_of(cell("1.0", rate, repeated=False), cell("1.1", 40, repeated=False))
    assert answer_of(result).answer == f"Leak of 40 B an iteration on {builds}."


def test_a_crash_gives_its_cause():
    output = "terminate called after throwing\n  what():  bad shape\nFatal Python error: Aborted\n\n"
    output += 'Current thread:\n  File "/srv/app.py", line 12 in step'
    crashed = replace(cell("1.0", "crashed"), reason="The process was ended by SIGABRT.", traceback=output)
    cause = answer_of(result_of(crashed)).cause
    assert cause == "The process was ended by SIGABRT. It was at app.py:12. It said: what():  bad shape"
