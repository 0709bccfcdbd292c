"""What the checks around a run, and readings that failed, do to its verdict."""

import pytest
from msgspec.structs import replace

from ortdiff.results.measurement import Device, IneffectiveSetting, Library, Loss, NoEffect, Placement
from ortdiff.results.recording import Capability, Role, Stop
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.units import MIB
from synthetic import fixed_run, simulate, verdict_of, with_facts

FLAT, LEAK = simulate(lambda n: 0), simulate(lambda n: 1000 * n)
OUTSIDE = replace(FLAT, capabilities=frozenset([Capability.RUN_AGAIN]))
ERROR = Failure(Verdict.ERROR, "The scenario raised OSError.")
AT = list(range(100, 12_001, 100))


@pytest.mark.parametrize(
    ("recording", "checks", "verdict", "words"),
    [
        (FLAT, {"failure": ERROR}, "error", "raised OSError"),
        (with_facts(FLAT, caught_error=ERROR), {}, "error", "did no work"),
        (with_facts(LEAK, caught_error=ERROR), {}, "leak", "grew by 1 KB"),
        (with_facts(OUTSIDE, was_idle=True), {}, "inconclusive", "next to nothing"),
        (with_facts(LEAK, sessions=0), {"provider": "cuda"}, "unavailable", "created no session"),
        (with_facts(OUTSIDE, announced_fallback=True), {"provider": "cuda"}, "unavailable", "fell back"),
        (OUTSIDE, {"provider": "cuda", "unloaded_provider_library": "x"}, "unavailable", "never loaded x"),
        (OUTSIDE, {"provider": "cuda"}, "clean", "cannot be seen from outside"),
        (FLAT, {"provider": "cuda"}, "clean", "nodes ran could not be checked"),
        (
            FLAT,
            {"provider": "cuda", "placement": Placement(checked=True, nodes_elsewhere=2)},
            "clean",
            "2 of its nodes did not run on cuda",
        ),
        (OUTSIDE, {"library": Library.OTHER, "library_name": "a.so"}, "unavailable", "a a.so that is not"),
        (OUTSIDE, {"library": Library.USERS_FOLDER}, "unavailable", "your own folder"),
        (OUTSIDE, {"library": Library.NONE}, "clean", "no ONNX Runtime library was seen"),
        (
            FLAT,
            {"ineffective_settings": (IneffectiveSetting("a", True, NoEffect.OVERRIDDEN),)},
            "clean",
            "a=true did not take effect, as ORT overrode it",
        ),
        (FLAT, {"exit_losses": (Loss(10, 32, 2), Loss(100, 32, 2))}, "clean", "a one-time loss"),
        (FLAT, {"exit_losses": (Loss(10, 240, 10), Loss(100, 2400, 100))}, "leak", "24 B lost an iteration"),
        (FLAT, {"exit_check_failure": ERROR}, "error", "raised OSError"),
        (LEAK, {"exit_check_failure": ERROR}, "leak", "the exit check failed: The scenario raised OSError."),
        (replace(LEAK, failure=ERROR, stopped_by=Stop.MEMORY), {}, "leak", "grew by 1 KB"),
        (replace(FLAT, failure=ERROR, stopped_by=Stop.MEMORY), {}, "error", "raised OSError"),
        (replace(LEAK, failure=ERROR, stopped_by=Stop.FAILURE), {}, "error", "raised OSError"),
    ],
)
def test_judge_has_the_last_word(recording, checks, verdict, words):
    found = verdict_of(recording, **checks)
    assert found.verdict == verdict
    assert words in found.reason


def test_a_signal_is_judged_on_the_readings_that_it_has():
    heap = [None if n % 300 == 0 and n < 11_000 else 500 * n for n in AT]
    found = verdict_of(fixed_run(AT, {"heap": heap, "rss": [60 * MIB] * len(AT)}))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", 500)


def test_a_signal_that_stopped_being_read_rules_out_nothing():
    descriptors = [9 if n < 4000 else None for n in AT]
    found = verdict_of(fixed_run(AT, {"rss": [60 * MIB] * len(AT), "descriptors": descriptors}))
    assert found.verdict == "inconclusive"
    assert found.reason == "The number of descriptors could not be read to the end of 12,000 iterations."


def test_one_failed_reading_of_the_gpu_leaves_no_verdict():
    gpu = [None if n == 6000 else 400 * MIB for n in AT]
    found = verdict_of(fixed_run(AT, {"rss": [60 * MIB] * len(AT), "gpu": gpu}), device=Device.NVIDIA)
    assert (found.verdict, found.gpu.reading) == ("inconclusive", "none")


def on_a_device(**formulas):
    signals = {name: [formula(n) for n in AT] for name, formula in formulas.items()}
    return fixed_run(AT, {"rss": [60 * MIB] * len(AT)} | signals)


@pytest.mark.parametrize("signal", ["gpu_graphics", "gpu_drm", "gpu_wddm"])
def test_each_meter_is_judged_though_another_has_risen_more(signal):
    run = on_a_device(gpu=lambda n: (400 if n < 300 else 900) * MIB, **{signal: lambda n: 4096 * n})
    found = verdict_of(run, device=Device.OTHER)
    assert (found.verdict, found.signal, found.bytes_per_iteration) == ("leak", signal, 4096)


@pytest.mark.parametrize(
    ("formulas", "checks", "verdict", "words"),
    [
        ({"gpu_drm": lambda n: 0}, {}, "clean", "the device's is not measured"),
        ({}, {"rss_includes_device": True}, "clean", "may include the device's memory"),
        ({"gpu_drm": lambda n: MIB, "gpu_graphics": lambda n: 0}, {}, "clean", "GPU memory grew by under"),
        (
            {"gpu_drm": lambda n: MIB, "gpu_graphics": lambda n: MIB if n < 6000 else None},
            {},
            "inconclusive",
            "could not be read",
        ),
    ],
)
def test_only_a_meter_that_saw_the_target_to_the_end_clears_its_device(formulas, checks, verdict, words):
    found = verdict_of(on_a_device(**formulas), device=Device.OTHER, **checks)
    assert found.verdict == verdict
    assert words in found.reason


def test_a_pattern_check_that_cannot_apply_is_named_and_explains_nothing():
    run = with_facts(simulate(lambda n: 1000 * n, shapes=lambda n: n), pattern_used=True)
    found = verdict_of(run, provider="directml", inapplicable_cross_checks=(Role.PATTERN_OFF,))
    assert found.verdict == "leak"
    assert "with the memory pattern off cannot be made on directml" in found.reason
