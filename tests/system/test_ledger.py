"""The ledger and the scan for lost blocks, in a real process."""

import contextlib
import os
import subprocess

import pytest

from ortdiff.builds.probe import provide_probe
from ortdiff.measure.program.accounts import Accounts
from ortdiff.system.ledger.blocks import Ledger
from ortdiff.system.ledger.header import PAGES, header_of
from ortdiff.system.ledger.lost import Scan
from ortdiff.system.ledger.memory import ProcessMemory
from ortdiff.system.processes.supervisor import Supervisor
from programs import needs

pytestmark = [pytest.mark.linux, pytest.mark.wheels, needs("c++")]

# Each line on its input makes it do one more thing, after which it prints a pid and waits.
PROGRAM = r"""
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>
static char *kept[100];
static void **list;
static void **block(size_t size) { return (void **)memset(malloc(size), 0, size); }
static void lose(size_t size) { for (int i = 0; i < 100; i++) block(size); }
static void churn() {
  for (int i = 0; i < 200000; i++) free(realloc(malloc(i % 3000), i % 5000 + 1));
  lose(1000);
}
int main() {
  char line[32];
  while (printf("%d\n", getpid()), fflush(stdout), fgets(line, sizeof line, stdin)) {
    std::string what(line, strlen(line) - 1);
    if (what == "keep") for (auto &each : kept) each = (char *)block(1000) + 500;
    if (what == "free") for (auto &each : kept) { free(each - 500); each = nullptr; }
    if (what == "list") for (int i = 0; i < 100000; i++) { auto a = block(8); *a = list; list = a; }
    if (what == "small") lose(1000);
    if (what == "large") lose(200000);
    if (what == "new") for (int i = 0; i < 100; i++) memset(new char[1000], 0, 1000);
    if (what == "cycle")
      for (int i = 0; i < 50; i++) { auto a = block(1000); *(void **)(*a = block(1000)) = a; }
    if (what == "threads") {
      std::vector<std::thread> threads;
      for (int i = 0; i < 4; i++) threads.emplace_back(churn);
      for (auto &each : threads) each.join();
    }
    if (what == "fork" && fork()) return wait(nullptr), 0;
    if (what == "overflow") for (int i = 0; i < %d; i++) kept[0] = (char *)malloc(16384);
    if (what == "too much") try { kept[0] = new char[1UL << 46]; abort(); } catch (std::bad_alloc &) {}
  }
}
""".replace("< %d;", f"< {PAGES};")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("ledger") / "program"
    command = ["c++", "-Wall", "-Werror", "-pthread", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=PROGRAM.encode(), check=True)
    return path


@contextlib.contextmanager
def started(program):
    """Gives a function that makes it do one thing, and returns the pid that did."""
    env = os.environ | {"LD_PRELOAD": str(provide_probe(Supervisor())), "ORTDIFF_LEDGER": "1"}
    with subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, bufsize=0
    ) as child:

        def do(action):
            child.stdin.write(action.encode() + b"\n")
            return int(child.stdout.readline())

        child.stdout.readline()
        yield do


def ledger_after(do, action):
    with contextlib.closing(Accounts()) as accounts:
        for position, each in enumerate(("", "", action, ""), start=1):
            accounts.read([do(each)], position, pythons=(), may_stop=False)
        return accounts.ledger


def own(ledger, series):
    return sum((getattr(each, series) or [0])[-1] for each in ledger.allocators if each.library == "program")


@pytest.mark.parametrize(
    ("action", "live", "lost"),
    [
        ("keep", 100_800, 0),
        ("list", 3_200_000, 0),
        ("small", 100_800, 100_800),
        ("large", 20_001_600, 20_001_600),
        ("new", 100_800, 100_800),
        ("cycle", 100_800, 100_800),
        ("threads", 403_200, 403_200),
        ("too much", 0, 0),
    ],
)
def test_every_block_is_counted_and_only_those_that_no_root_reaches_are_lost(program, action, live, lost):
    with started(program) as do:
        ledger = ledger_after(do, action)
    assert (own(ledger, "live"), own(ledger, "kept"), ledger.scanned_at) == (live, live, 4)
    assert (
        0.9 * lost <= own(ledger, "lost") <= lost
    )  # each stale pointer on the stack reaches a block, or a pair


def test_what_a_running_thread_frees_during_the_scan_is_not_lost(program):
    with started(program) as do, contextlib.closing(ProcessMemory(do(""))) as memory:
        ledger = Ledger(memory)
        ledger.read(1)
        do("keep")
        born, _ = ledger.read(2)
        do("free")
        assert (born.sizes == 1000).sum() == 100
        assert not len(Scan(ledger, 1, is_python=False).lost.entries)


def test_the_child_of_a_fork_has_a_ledger_of_its_own(program):
    with started(program) as do:
        parent = do("small")
        assert do("fork") != parent
        assert own(ledger_after(do, "small"), "live") == 100_800
        assert header_of(parent).epoch == 0


def test_an_overflow_is_told_and_the_program_goes_on(program):
    with started(program) as do:
        assert ledger_after(do, "overflow").has_overflowed


def test_a_process_without_the_probe_has_no_ledger():
    assert header_of(os.getpid()) is None
