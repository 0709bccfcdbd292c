"""Runs a target under LeakSanitizer, and reads what it found unreachable at the end."""

import ctypes.util
import functools
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ortdiff.errors import OrtdiffError
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.link import Halted, ending_of
from ortdiff.measure.workspace import free_port
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.results.model import Loss
from ortdiff.results.trace import Role, Stop

COUNTS = (10, 100)
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: (\d+) byte\(s\) leaked in (\d+) allocation")
_DID_CHECK = "Processing thread"


@functools.cache
def find_sanitizer() -> str:
    found = ctypes.util.find_library("lsan") if sys.platform == "linux" else None
    if found is None:
        cure = "install it, as by 'apt install liblsan0' or 'dnf install liblsan'"
        raise OrtdiffError(f"--exit-check needs LeakSanitizer, on Linux; {cure}")
    return found


def losses_at_exit(driver: WorkerDriver | CommandDriver) -> tuple[Loss, ...]:
    """Raises Halted."""
    most = max(driver.spec.limits.iterations or COUNTS[1], 2)
    counts = (max(1, most * COUNTS[0] // COUNTS[1]), most)
    if isinstance(driver, CommandDriver):
        return tuple(_with_log(functools.partial(_of_command, driver, count)) for count in counts)
    return tuple(_with_log(functools.partial(_of_worker, driver, count)) for count in counts)


def _with_log(check: Callable[[Path, dict[str, str]], Loss]) -> Loss:
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as name:
        options = f"log_path='{name}/log':exitcode=0:log_threads=1"
        variables = {"LSAN_OPTIONS": options, "ASAN_OPTIONS": options, "LD_PRELOAD": find_sanitizer()}
        return check(Path(name), variables)


def _of_command(driver: CommandDriver, count: int, logs: Path, variables: dict[str, str]) -> Loss:
    place = driver.workspace
    words = place.fill(driver.command.words, iterations=count, port=free_port())
    with driver.supervisor.start(words, place.variables | variables, (), place.folder) as child:
        status = child.wait(driver.spec.limits.timeout_s)
    text = _take(logs)
    if "ASan runtime does not come first" in text + child.output and variables.pop("LD_PRELOAD", ""):
        return _of_command(driver, count, logs, variables)  # it was built with a sanitizer of its own
    if status is None:
        reason = f"{count} iterations under LeakSanitizer did not end in time; raise --timeout."
        raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason))
    if status != 0:
        raise ending_of(child)
    return Loss(count, *_lost(text))


def _of_worker(driver: WorkerDriver, count: int, logs: Path, variables: dict[str, str]) -> Loss:
    """Net of what Python and the imports have lost before the target starts."""
    timeout_s = driver.spec.limits.timeout_s
    deadline = time.monotonic() + timeout_s
    with driver.worker(variables) as link:
        driver.load(link, deadline, Role.MAIN)
        link.call("check_for_losses", deadline)
        before = _lost(_take(logs))
        driver.set_up(link, deadline, Role.MAIN)
        done = link.call("advance", deadline, steps=count, seconds=timeout_s / 2, settle=False)["iterations"]
        link.call("teardown", deadline)
        link.call("check_for_losses", deadline)
        size, blocks = _lost(_take(logs))
    return Loss(done, max(0, size - before[0]), max(0, blocks - before[1]))


def _take(logs: Path) -> str:
    """What was logged since the last call."""
    texts = []
    for path in logs.iterdir():
        texts.append(path.read_text(errors="replace"))
        path.write_bytes(b"")
    return "\n".join(texts)


def _lost(text: str) -> tuple[int, int]:
    if _DID_CHECK not in text:  # silence must not pass for no loss
        causes = "the program is static, ends by _exit, or may not use ptrace"
        raise Halted(
            Stop.FAILURE, Failure(Verdict.ERROR, f"LeakSanitizer made no check: {causes}.", text or None)
        )
    found = _SUMMARY.findall(text)
    return sum(int(size) for size, _ in found), sum(int(blocks) for _, blocks in found)
