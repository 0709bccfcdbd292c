"""The accuracy benchmark. See docs/benchmarks.md.

Each call adds its records to OUT/records.jsonl, keeps ortdiff's result files beside it, and prints the
summary of all the records there.
"""

import argparse
import contextlib
import dataclasses
import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accuracy.detectors import ask_ortdiff, ask_rival, environment_of
from accuracy.field import field_cases
from accuracy.generate import KINDS, Case, generate
from accuracy.known import known_cases
from accuracy.languages import language_cases
from accuracy.outside import outside_cases
from accuracy.score import Record, outcome, summary
from accuracy.script_shapes import script_cases
from ortdiff.system.machine import usable_cores


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(usable_cores())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def try_case(case: Case, arguments: argparse.Namespace) -> Record:
    record: Record = dataclasses.asdict(case) | {"path": None, "busy": arguments.busy}
    command = record["command"] = "explain" if arguments.owners else "run"
    record["ortdiff"] = dataclasses.asdict(ask_ortdiff(case, arguments.out, command))
    for rival in () if arguments.alone or arguments.owners or case.arguments else arguments.rivals:
        record[rival] = dataclasses.asdict(ask_rival(rival, case))
    answer = record["ortdiff"]
    print(
        f"{case.name}: {answer['verdict']}, {outcome(record, 'ortdiff')}, {answer['seconds']:.1f} s",
        flush=True,
    )
    return record


def cases_of(arguments: argparse.Namespace) -> list[Case]:
    seeds = range(arguments.seeds[0], arguments.seeds[1] + 1)
    if arguments.cases == "known":
        cases = known_cases(arguments.out)
    elif arguments.cases in ("field", "held-out"):
        cases = field_cases(arguments.out, arguments.cases == "held-out", arguments.kinds)
    elif arguments.cases == "outside":
        cases = [case for seed in seeds for case in outside_cases(seed, arguments.out)]
    elif arguments.cases == "languages":
        cases = [case for seed in seeds for case in language_cases(seed, arguments.out)]
    elif arguments.cases == "scripts":
        cases = [case for seed in seeds for case in script_cases(seed, arguments.out)]
    else:
        slow = arguments.cases == "slow"
        cases = [generate(kind, seed, slow, arguments.out) for seed in seeds for kind in KINDS]
    cases = [case for case in cases if case.leaks or not arguments.owners]
    return [case for case in cases if not arguments.kinds or case.kind in arguments.kinds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=lambda text: Path(text).absolute())
    parser.add_argument(
        "cases",
        nargs="?",
        choices=["fast", "slow", "outside", "languages", "scripts", "known", "field", "held-out"],
        help="none: just the summary",
    )
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 0], metavar=("FIRST", "LAST"))
    parser.add_argument("--kinds", nargs="+", help="only these kinds of case")
    parser.add_argument("--busy", action="store_true", help="keep every core busy meanwhile")
    parser.add_argument("--alone", action="store_true", help="run ortdiff only")
    parser.add_argument("--owners", action="store_true", help="ask explain whose each leak is")
    parser.add_argument("--rivals", nargs="+", choices=["psleak", "rss"], default=["psleak", "rss"])
    parser.add_argument("--jobs", type=int, default=1, help="cases at a time")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    log = arguments.out / "records.jsonl"
    cases = cases_of(arguments) if arguments.cases else []
    for build in {(case.version, case.provider) for case in cases if case.version != "current"}:
        with environment_of(*build):  # so that no timing includes an install
            pass
    load = busy_cores() if arguments.busy else contextlib.nullcontext()
    with load, ThreadPoolExecutor(arguments.jobs) as pool, log.open("a") as file:
        for record in pool.map(lambda case: try_case(case, arguments), cases):
            print(json.dumps(record), file=file, flush=True)
    print(*summary([json.loads(line) for line in log.read_text().splitlines()]), sep="\n")


if __name__ == "__main__":
    main()
