"""`ortdiff watch`, on processes that the tests start."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ortdiff
from ortdiff.results.redaction import without_secret_arguments
from ortdiff.system.machine import ceiling_of
from ortdiff.units import MIB
from support import COMMAND, assert_is_judged_alike_again

pytestmark = pytest.mark.linux

# Its memory follows the clock, so a busy machine does not bend the line. It ends when its input does.
SERVICE = """
import mmap, os, select, sys, time
kind, began, kept = sys.argv[1], time.monotonic(), []
maps = [mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ) for path in sys.argv[2:]]
grows = kind == "leaks" or (kind == "worker_leaks" and os.fork() == 0)
print(flush=True)
while not select.select([sys.stdin], [], [], None if kind == "idle" else 0.02)[0]:
    while grows and len(kept) < (time.monotonic() - began) * 100:
        kept.append(os.urandom(4000))
    if kind == "restarts":
        if os.fork() == 0:
            while time.monotonic() - began < 6:
                kept.append(os.urandom(40_000))
                time.sleep(0.02)
            os._exit(0)
        os.wait()
        began = time.monotonic()
"""


@pytest.fixture
def start(tmp_path):
    """Starts a service and a watch on it, and returns both."""
    (tmp_path / "service.py").write_text(SERVICE)
    pipes = {"stdout": subprocess.PIPE, "encoding": "utf-8"}
    with contextlib.ExitStack() as stack:

        def started(words, *flags):
            service = subprocess.Popen([sys.executable, "service.py", *words], stdin=subprocess.PIPE, **pipes)
            stack.enter_context(service).stdout.readline()
            command = [*COMMAND, "watch", str(service.pid), "--json", f"{service.pid}.json", *flags]
            watch = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, **pipes))
            stack.callback(watch.kill)
            return service, watch

        yield started


def outcome_of(service, watch):
    out = " ".join(watch.communicate()[0].split())
    assert_is_judged_alike_again(ortdiff.load_result(f"{service.pid}.json"))
    return json.loads(Path(f"{service.pid}.json").read_text()), out


def test_only_a_leak_is_called_one(start, tmp_path):
    for name in ("libonnxruntime.so.1.20.1", "libjvm.so"):
        (tmp_path / name).write_text("stands in for the library")
    kinds = [
        "leaks libonnxruntime.so.1.20.1",
        "worker_leaks",
        "healthy",
        "idle",
        "restarts",
        "leaks libjvm.so",
    ]
    pairs = [start(kind.split(), "--duration", "24s") for kind in kinds]
    results, texts = zip(*(outcome_of(*pair) for pair in pairs), strict=True)
    cells = [result["cells"][0] for result in results]
    assert [cell["verdict"] for cell in cells] == ["leak", "leak", "clean", *["inconclusive"] * 3], texts
    assert [watch.returncode for _, watch in pairs] == [0, 0, 0, 125, 125, 125]
    assert all(service.poll() is None for service, _ in pairs)
    assert [re.sub(r"\d+(\.\d)? ", "N ", text.partition(" Cause: ")[0]) for text in texts[1:4]] == [
        "Leak of N KB a second on the process.",
        "No leak in the process: memory stayed at N MiB.",
        "No verdict on the process: inconclusive.",
    ]
    assert cells[0]["bytes_per_second"] == pytest.approx(400_000, rel=0.1)
    assert cells[0]["version"] == "1.20.1"
    assert "the heap and other private memory +" in texts[0]
    assert "if it goes on at this rate" in texts[0]
    assert "ortdiff run --versions 1.20.1 -- '{python}' service.py leaks" in texts[0]
    master, worker = results[1]["watched"]["processes"]
    assert (master["pid"], master["rates_per_second"]) == (pairs[1][0].pid, {})
    assert worker["rates_per_second"]["rss"] == pytest.approx(400_000, rel=0.1)
    for cell, cause in zip(cells[3:], ("under load", "no worker ended", "the JVM's heap"), strict=True):
        assert cause in cell["reason"]
    for name in ("markdown", "html", "csv", "junit"):
        assert "Resident memory grew" in ortdiff.render(ortdiff.load_result(f"{pairs[0][0].pid}.json"), name)


def wait_for_a_sample(watch):
    assert any("RSS" in line for line in iter(watch.stderr.readline, ""))


def test_ctrl_c_keeps_the_samples(start):
    service, watch = start(["healthy"])
    wait_for_a_sample(watch)
    watch.send_signal(signal.SIGINT)
    result, out = outcome_of(service, watch)
    assert (watch.returncode, service.poll()) == (130, None)
    assert result["cells"][0]["traces"][0]["signals"]["rss"]
    assert "was interrupted" in out


def test_a_process_that_ends_is_said_to(start):
    service, watch = start(["healthy"])
    wait_for_a_sample(watch)
    service.stdin.close()
    assert "The process ended while it was watched" in outcome_of(service, watch)[1]


@pytest.mark.parametrize("pid", [2**22 + 1, 10**30])  # above any that Linux gives
def test_no_such_process(cli, pid):
    outcome = cli("watch", pid)
    assert (outcome.code, outcome.err) == (2, f"ortdiff: PID: no process {pid} is running\n")


@pytest.mark.parametrize(
    ("line", "mount", "names"),
    [
        ("0::/pod/app", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/pod/app",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_the_nearest_cgroup_limit_counts(tmp_path, line, mount, names):
    (tmp_path / "proc/7").mkdir(parents=True)
    (tmp_path / "proc/7/cgroup").write_text(f"{line}\n")
    for group, limit, used in (
        ("", "max", 0),
        ("pod", 200 * MIB, 190 * MIB),
        ("pod/app", 100 * MIB, 50 * MIB),
    ):
        (folder := tmp_path / "sys/fs/cgroup" / mount / group).mkdir(parents=True)
        for name, text in ((names[0], limit), (names[1], used), ("memory.stat", f"{names[2]} {5 * MIB}")):
            (folder / name).write_text(f"{text}\n")
    found = ceiling_of(7, tmp_path)
    assert (found.limit_bytes, found.left_bytes, found.is_cgroup) == (200 * MIB, 15 * MIB, True)
    assert not ceiling_of(8, tmp_path).is_cgroup


def test_a_command_line_is_shown_without_its_secrets():
    words = ["app", "--api-key", "a", "--password=b", "HF_TOKEN=c", "--tokenizer", "bert"]
    shown = "app --api-key *** --password=*** HF_TOKEN=*** --tokenizer bert"
    assert without_secret_arguments(words) == shown.split()
