from dataclasses import replace

import pytest

from ortdiff.compare.ownership.clues import Clues
from ortdiff.compare.ownership.rules import attribution_of, wants_replay
from ortdiff.results.advice import Explanation, HandleSite, Owner, Site
from ortdiff.results.finding import Growth, Kind, Memory
from ortdiff.results.ledger import Allocator, Ledger
from synthetic import cell, fixed_run, measured, with_facts

PYTHON, ORT = "libpython3.11.so.1.0", "libonnxruntime.so.1"
OPENVINO, NODE = "libonnxruntime_providers_openvino.so", "node"
HANDLE = HandleSite(type="OrtMemoryInfo", call="C", per_iteration=1, caller="f", cure="", owner=Owner.BINDING)


def clues(library, *, language="python", types=(), handles=(), leak=None, **controls):
    site = Site(library=library, function="f", python=None, bytes_per_iteration=1000)
    traced = Explanation(cell="", sites=(site,), share=1, types=dict.fromkeys(types, 1), handles=handles)
    return Clues(cell("1", 1000, **leak or {}), traced, language, **controls)


def replay(what, calls=(5, 5, 5)):
    return cell("1", what, **measured(fixed_run([1, 60, 100], {"ort_calls": calls})))


def growth(rate, kind=Kind.REACHABLE, **names):
    return Growth(kind=kind, what="The heap", is_leak=True, bytes_per_iteration=rate, **names)


def of_a_run(*growths, language="python", **leak):
    """With no trace and no control."""
    allocators = tuple(Allocator(library=each.library, package=each.package) for each in growths)
    recording = with_facts(fixed_run([1], {"heap": [1]}), ledger=Ledger(allocators=allocators))
    leak |= {"growths": growths, "is_lost": growths[0].kind is Kind.LOST, "memory": Memory.HEAP}
    return Clues(cell("1", 1000, **measured(recording), **leak), Explanation(cell=""), language)


HELD = {"held_by": "kept", "growths": (growth(1000, held_by="kept"),)}
PIPER = {"library": "espeakbridge.so", "package": "piper-tts"}
GENAI = {"library": "libonnxruntime-genai.so", "package": "onnxruntime-genai"}
IN_ORT = {"library": ORT, "package": "onnxruntime"}
UNRELEASED = {"handles": {"OrtMemoryInfo": 1}}


@pytest.mark.parametrize(
    ("given", "owner"),
    [
        (clues(PYTHON, replayed=replay("clean")), "onnxruntime"),
        (clues(PYTHON, replayed=replay(1000)), "user"),
        (clues(PYTHON, replayed=replay(500)), None),
        (clues(PYTHON, replayed=replay("error")), None),
        (clues(PYTHON, replayed=replay(1000, calls=(5, 64, 104))), None),
        (clues(ORT, replayed=replay(1000, calls=(5, 64, 104))), "onnxruntime"),
        (clues(OPENVINO, replayed=replay("clean")), "provider"),
        (clues(ORT, replayed=replay("clean"), on_cpu=cell("1", "clean")), "provider"),
        (clues(ORT, replayed=replay("clean"), on_cpu=cell("1", "unsupported")), None),
        (clues(ORT, leak=HELD), "user"),
        (clues(ORT, types=["InferenceSession"], replayed=replay(20)), "user"),
        (clues(ORT, types=["OrtValue"], replayed=replay(1000, calls=(5, 64, 104))), None),
        (clues(PYTHON, types=["Node"], replayed=replay("clean")), None),
        (clues(PYTHON, other=cell("2", "clean"), replayed=replay("error")), "onnxruntime"),
        (clues(PYTHON, other=cell("2", "clean"), replayed=replay(1000)), "user"),
        (clues(PYTHON, leak={"memory": Memory.CHILD_PROCESSES}, replayed=replay(1000)), None),
        (clues("app", language="cpp"), "user"),
        (clues("app", language="go"), None),
        (clues(ORT, language="cpp"), None),
        (clues(ORT, language="cpp", other=cell("2", "clean")), "onnxruntime"),
        (clues(ORT, language="javascript", handles=(HANDLE,), leak=UNRELEASED), "binding"),
        (clues(NODE, language="javascript", handles=(HANDLE,), leak=UNRELEASED), None),
        (of_a_run(growth(800, **PIPER), growth(200, Kind.LOST, library=PYTHON)), "package"),
        (of_a_run(growth(800, **PIPER), growth(200, library=PYTHON)), None),  # objects may be keeping them
        (of_a_run(growth(800, Kind.LOST, **PIPER), growth(200, Kind.LOST, library=PYTHON)), None),
        (of_a_run(growth(1000, Kind.LOST, **GENAI)), "package"),
        (of_a_run(growth(1000, Kind.LOST, library="_multiarray_umath.so", package="numpy")), None),
        (of_a_run(growth(1000, Kind.LOST, library="_cffi_backend.so", package="cffi")), None),
        (of_a_run(growth(1000, Kind.LOST, **IN_ORT)), "onnxruntime"),
        (of_a_run(growth(1000, **IN_ORT)), None),
        (of_a_run(growth(1000, Kind.LOST, **IN_ORT), language="cpp"), None),
        (of_a_run(growth(1000, **IN_ORT), language="go", handles={"OrtSession": 1}), "user"),
        (of_a_run(growth(1000, held_by="Pool.all", holder_package="a:b"), language="java"), "package"),
        (
            of_a_run(growth(1000, held_by="Pool.all", holder_package="a:b"), language="java", **UNRELEASED),
            None,
        ),
    ],
)
def test_the_owner_follows_the_evidence_and_doubt_comes_with_a_next_step(given, owner):
    ruling = attribution_of(given)
    assert ruling.owner == owner
    assert bool(ruling.next_step) == (owner is None)


@pytest.mark.parametrize(
    ("extensions", "caller", "replayed", "expected"),
    [
        (("numpy", "onnxruntime"), None, replay(1000), ("user", None)),
        (("numpy", "opencv-python"), "opencv-python", replay(1000), ("package", "opencv-python")),
        (("numpy", "opencv-python"), None, replay(1000), "such as that of opencv-python."),
        (("numpy", "opencv-python"), "nudenet", replay(1000), "such as that of opencv-python."),
        (("numpy", "opencv-python"), None, None, "such as that of ONNX Runtime or opencv-python."),
        (("numpy", "opencv-python"), None, replay("clean"), ("onnxruntime", None)),
    ],
)
def test_who_made_a_lost_object_is_not_blamed_for_an_extension_that_may_have_lost_it(
    extensions, caller, replayed, expected
):
    site = Site(library=PYTHON, function="f", python="app.py:5", package=caller, bytes_per_iteration=1000)
    traced = Explanation(cell="", sites=(site,), share=1, extensions=extensions)
    ruling = attribution_of(Clues(cell("1", 1000, is_lost=True), traced, "python", replayed=replayed))
    assert ruling[:2] == expected if ruling.owner else ruling.next_step.endswith(expected)


def test_a_container_that_holds_the_leak_needs_no_control_unless_another_build_is_clean():
    assert not wants_replay(clues(PYTHON, leak=HELD))
    assert wants_replay(clues(PYTHON, leak=HELD, other=cell("2", "clean")))


def test_a_trace_that_finds_no_object_piling_up_leaves_a_packages_blocks_to_it():
    run = of_a_run(growth(820, **PIPER), growth(150, Kind.LOST, library=PYTHON), growth(30, library=PYTHON))
    rates = {PIPER["library"]: 820, PYTHON: 600}  # some of which is what the last iteration left
    sites = tuple(Site(library=k, function="f", python=None, bytes_per_iteration=v) for k, v in rates.items())
    traced = replace(run, traced=Explanation(cell="", sites=sites, share=1.42))
    assert [attribution_of(each).package for each in (run, traced)] == [None, "piper-tts"]
