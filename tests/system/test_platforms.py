"""The platform layer, on whichever platform this is. macOS's reading is also tried against a stand-in."""

import os
import subprocess
import sys

import pytest

from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.system.sampler import sample_tree
from ortdiff.units import MIB
from programs import needs
from support import is_running, wait_until

_FAMILY = """
import subprocess, sys, time
code = "import time; kept = b'x' * (200 << 20); print('up', flush=True); time.sleep(600)"
subprocess.Popen([sys.executable, "-c", code])
time.sleep(600)
"""


def test_a_grandchild_is_counted_and_dies_with_the_tree():
    with Supervisor().launch(Launch([sys.executable, "-c", _FAMILY], os.environ)) as child:
        wait_until(lambda: "up" in child.output)
        pids = child.tree.pids(None)
        assert 200 * MIB < sample_tree(pids)["rss"] < 400 * MIB
    wait_until(lambda: not any(map(is_running, pids)), 30)


@pytest.mark.linux
@needs("cc")
def test_macos_reads_the_footprint_and_not_the_resident_size(tmp_path):
    from ortdiff.system.platforms.macos import MacOS

    source = b"""
        struct usage { char uuid[16]; unsigned long long before[6], resident, footprint, after[2]; };
        int proc_pid_rusage(int pid, int flavour, struct usage *out) {
            return out->resident = 1, out->footprint = 5000000000, flavour;
        }
    """
    subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", tmp_path / "libproc.so"], input=source, check=True)
    assert MacOS(str(tmp_path / "libproc.so")).sample(os.getpid())["rss"] == 5_000_000_000
