import pytest

from ortdiff.compare.ownership.clues import Clues
from ortdiff.compare.ownership.rules import ruling_on, wants_replay
from ortdiff.model.advice import Explanation, HandleSite, Owner, Site
from ortdiff.model.finding import Memory
from synthetic import cell, fixed_run, measured

PYTHON, ORT = "libpython3.11.so.1.0", "libonnxruntime.so.1"
OPENVINO, NODE = "libonnxruntime_providers_openvino.so", "node"
HANDLE = HandleSite(type="OrtMemoryInfo", call="C", per_iteration=1, caller="f", cure="", owner=Owner.BINDING)


def clues(library, *, language="python", types=(), handles=(), leak=None, **controls):
    site = Site(library=library, function="f", python=None, bytes_per_iteration=1000)
    traced = Explanation(cell="", sites=(site,), share=1, types=dict.fromkeys(types, 1), handles=handles)
    return Clues(cell("1", 1000, **leak or {}), traced, language, **controls)


def replay(what, calls=(5, 5, 5)):
    return cell("1", what, measurements=measured(fixed_run([1, 60, 100], {"ort_calls": calls})))


HELD = {"held_by": "kept", "held_share": 1.0}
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
    ],
)
def test_the_owner_follows_the_evidence_and_doubt_comes_with_a_next_step(given, owner):
    ruling = ruling_on(given)
    assert ruling.owner == owner
    assert bool(ruling.next_step) == (owner is None)


def test_a_container_that_holds_the_leak_needs_no_control_unless_another_build_is_clean():
    assert not wants_replay(clues(PYTHON, leak=HELD))
    assert wants_replay(clues(PYTHON, leak=HELD, other=cell("2", "clean")))
