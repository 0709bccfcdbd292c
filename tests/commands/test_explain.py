import pytest

from fake_builds import write_wheel
from ortdiff.scenarios.models import build_model

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def test_two_builds_differ_by_the_line_that_makes_the_strings(cli):
    flags = ("--versions", "1.20.1,1.21.0", "--iterations", 2000, "--include-source")
    outcome = cli.measure("explain", "string_inputs", *flags)
    first = outcome.result["sites"][0]
    assert first["python"].startswith("string_inputs.py:")
    assert "urandom" in first["code"]
    leaking, fixed = outcome.result["explanations"]
    assert leaking["share"] == pytest.approx(1, abs=0.15)
    assert sum(site["bytes_per_iteration"] for site in fixed["sites"]) < 100


def test_the_openvino_leak_is_in_its_providers_library(cli):
    flags = ("--providers", "openvino", "--versions", "1.23.0", "--iterations", 72)
    result = cli.measure("explain", "session_churn", *flags).result
    own = [site for site in result["sites"] if site["library"] == "libonnxruntime_providers_openvino.so"]
    assert sum(site["bytes_per_iteration"] for site in own) >= 0.8 * result["cells"][0]["bytes_per_iteration"]
    assert "DataOps" in own[0]["function"]
    assert result["cells"][0]["owner"] == "provider"


def test_types_and_mappings_are_listed_and_what_does_not_grow_is_not(cli):
    setup = "import mmap; s.kept, s.mmap, s.Request = [], mmap, type('Request', (), {})"
    step = """
        s.latest = os.urandom(1 << 20)
        s.kept.append((s.Request(), s.mmap.mmap(-1, 16384)))
        s.kept[-1][1].write(bytes(16384))
    """
    flags = ("--versions", "1.22.0", "--iterations", 1000, "--include-source")
    outcome = cli.measure("explain", cli.scenario(step, setup), *flags)
    (found,) = outcome.result["explanations"]
    assert found["types"]["Request"] == pytest.approx(1, abs=0.05)
    assert max(found["mappings"].values()) == pytest.approx(16384, rel=0.05)
    assert not any("latest" in (site["code"] or "") for site in found["sites"])


@pytest.mark.parametrize(("library", "package"), [("libc.so.6", None), (None, "ortdiff-test-thumbnails")])
def test_what_ctypes_allocates_is_traced_and_a_passing_buffer_is_not(cli, monkeypatch, library, package):
    (cli.folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    keep = f"import ctypes\nc = ctypes.CDLL({library!r})\ndef keep(): c.malloc(3000)\n"
    flags = ["--versions", "1.22.0", "--iterations", 800]
    if package:
        wheel = write_wheel(cli.folder / "wheels", package, "1.0", {"thumbnails.py": keep})
        monkeypatch.setenv("PIP_FIND_LINKS", str(wheel.parent))
        keep, flags = "from thumbnails import keep\n", [*flags, "--with", package]
    step = "page = numpy.ones(1 + _ * 613 % 997 * 100); keep()"
    (cli.folder / "soak.py").write_text(f"{keep}{_WITH_A_SESSION}    {step}\n")
    result = cli.measure("explain", "soak.py", *flags).result
    (cell,), first = result["cells"], result["sites"][0]
    assert first["python"].startswith("soak.py:")
    assert first["bytes_per_iteration"] == pytest.approx(3008, rel=0.02)
    assert result["explanations"][0]["share"] == pytest.approx(1, abs=0.1)
    assert cell["is_lost"] == (library is None), "the ledger sees only the malloc that all libraries share"
    assert (cell["owner"], cell["owner_package"]) == ("package" if package else "user", package)


def test_one_block_that_grows_is_traced_at_its_own_rate(cli):
    scenario = cli.scenario("s.rows = np.concatenate([s.rows, np.ones(64)])", "s.rows = np.ones(0)")
    result = cli.measure("explain", scenario, "--versions", "1.22.0", "--iterations", 2000).result
    assert result["sites"][0]["bytes_per_iteration"] == pytest.approx(512, rel=0.05)


def test_without_a_leak_nothing_is_traced(cli):
    outcome = cli.measure("explain", "run_loop", "--versions", "1.22.0", "--iterations", 500)
    assert (outcome.code, outcome.result["sites"]) == (0, [])
    assert outcome.out.startswith("No leak on 1.22.0")


def test_a_string_that_ort_keeps_is_orts_though_the_script_allocates_it(cli):
    outcome = cli.measure("explain", "string_inputs", "--versions", "1.20.1", "--iterations", 2000)
    assert outcome.result["cells"][0]["owner"] == "onnxruntime"
    assert outcome.out.startswith("On 1.20.1, the leak of 3.6 KB an iteration is ONNX Runtime's")
    (found,) = outcome.result["explanations"]
    assert "replayed" in found["evidence"][0]
    assert found["mappings"] == {}  # the leak is in the heap
    assert "string_inputs" in found["possible_match"]


_WITH_A_SESSION = """
import ctypes, numpy, onnxruntime
libc = ctypes.CDLL(None)
kept, chain = [], None
def load():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession("dense.onnx", options)
session = load()
for _ in range(1000):
    y = session.run(None, dict(x=numpy.ones((8, 128), numpy.float32)))[0]
"""


@pytest.mark.parametrize(
    ("line", "evidence"),
    [
        ("kept.append(y.tobytes())", "`kept` grows"),
        ("libc.malloc(500)", "still grows by"),
        ("chain = load(), chain", "InferenceSession"),  # allocated in ORT, and held by no container
    ],
)
def test_a_scripts_own_leak_is_the_users(cli, line, evidence):
    (cli.folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    (cli.folder / "soak.py").write_text(f"{_WITH_A_SESSION}    {line}\n")
    outcome = cli.measure("explain", "soak.py", "--versions", "1.22.0", "--iterations", 800)
    assert outcome.result["cells"][0]["owner"] == "user"
    (found,) = outcome.result["explanations"]
    assert evidence in " ".join(found["evidence"])
    assert found["possible_match"] is None
    assert found["sites"] or "sites are below" not in outcome.out
    assert found["extensions"] == (["numpy", "onnxruntime"] if "malloc" in line else [])
