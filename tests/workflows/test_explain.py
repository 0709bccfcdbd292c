import pytest

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def test_two_builds_differ_by_the_line_that_makes_the_strings(cli):
    outcome = cli.measure("explain", "string_inputs", "--versions", "1.20.1,1.21.0", "--iterations", 2000)
    first = outcome.result["sites"][0]
    assert first["python"].startswith("string_inputs.py:")
    assert "urandom" in first["code"]
    leaking, fixed = outcome.result["explanations"]
    assert leaking["share"] == pytest.approx(1, abs=0.15)
    assert sum(site["bytes_per_iteration"] for site in fixed["sites"]) < 100


def test_the_openvino_leak_is_in_its_providers_library(cli):
    flags = ("--providers", "openvino", "--versions", "1.23.0", "--iterations", 400)
    result = cli.measure("explain", "session_churn", *flags).result
    own = [site for site in result["sites"] if site["library"] == "libonnxruntime_providers_openvino.so"]
    assert sum(site["bytes_per_iteration"] for site in own) >= 0.8 * result["cells"][0]["bytes_per_iteration"]
    assert "DataOps" in own[0]["function"]


def test_types_and_mappings_are_listed_and_what_does_not_grow_is_not(cli):
    setup = "import mmap; s.kept, s.mmap, s.Request = [], mmap, type('Request', (), {})"
    step = """
        s.latest = os.urandom(1 << 20)
        s.kept.append((s.Request(), s.mmap.mmap(-1, 16384)))
        s.kept[-1][1].write(bytes(16384))
    """
    outcome = cli.measure("explain", cli.scenario(step, setup), "--versions", "1.22.0", "--iterations", 1000)
    (found,) = outcome.result["explanations"]
    assert found["types"]["Request"] == pytest.approx(1, abs=0.05)
    assert max(found["mappings"].values()) == pytest.approx(16384, rel=0.05)
    assert not any("latest" in (site["code"] or "") for site in found["sites"])


def test_without_a_leak_nothing_is_traced(cli):
    outcome = cli.measure("explain", "run_loop", "--versions", "1.22.0", "--iterations", 500)
    assert (outcome.code, outcome.result["sites"]) == (0, [])
    assert "nothing to explain" in outcome.out
