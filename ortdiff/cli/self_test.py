"""Prints the self-test as plain text, with no path or name of the user's, to be pasted into an issue."""

import textwrap

from typer import echo

from ortdiff import __version__
from ortdiff.cli.exit_codes import Exit
from ortdiff.cli.output import show_table
from ortdiff.cli.progress import LogProgress
from ortdiff.commands.self_test.grading import Grade, Outcome
from ortdiff.commands.self_test.run import STEPS, self_test
from ortdiff.reports.text import one_line
from ortdiff.results.redaction import scrubbed
from ortdiff.results.redaction.folders import without_folders
from ortdiff.results.signals import Signal
from ortdiff.units import format_rate

_WIDTH = 80
_READ_THROUGH: dict[str | None, str] = {
    Signal.GPU: "Read from NVML's figure for the process",
    Signal.GPU_DEVICE: "Read from NVML's total for the device, which is weaker evidence",
    Signal.GPU_GRAPHICS: "Read from NVML's list of graphics processes",
    Signal.GPU_DRM: "Read from DRM fdinfo",
    Signal.GPU_WDDM: "Read from WDDM's figure for the process",
}


def run_self_test(build: str) -> Exit:
    test = self_test(build, LogProgress())
    machine = test.machine
    echo(f"ortdiff {__version__}, {test.build}")
    parts = filter(None, [machine.os, machine.architecture, machine.libc, machine.gpu])
    echo(f"{one_line(', '.join(parts))}\n")
    show_table(
        [("meter", "result", "planted", "read", "clean loop", "smallest leak"), *map(_row, test.outcomes)]
    )
    echo(f"\nRates are for a step. The smallest leak is what {STEPS:,} steps would show.\n")
    for outcome in test.outcomes:
        source = _READ_THROUGH.get(outcome.leak.signal if outcome.leak else None)
        for remark in filter(None, (source, *outcome.remarks)):
            text = f"{outcome.plant.meter}: {without_folders(scrubbed(one_line(remark))).removesuffix('.')}."
            echo(textwrap.fill(text, _WIDTH, subsequent_indent="  "))
    counts = ((sum(each.grade is grade for each in test.outcomes), grade.lower()) for grade in Grade)
    echo("\n" + ", ".join(f"{count} {grade}" for count, grade in counts) + ".")
    if test.has_failed:
        echo("Do not trust a verdict that rests on a failed meter. Please report this output.")
    return Exit.MATCHED if test.has_failed else Exit.DONE


def _row(outcome: Outcome) -> tuple[str, ...]:
    plant, leak, clean = outcome.plant, outcome.leak, outcome.clean
    if leak is None or clean is None:
        return plant.meter, outcome.grade, "", "", "", ""

    def pace(rate: float | None) -> str:
        return "" if rate is None else f"1 in {1 / rate:,.0f}" if plant.is_count else format_rate(rate)

    read = pace(outcome.read_rate) or ("no leak" if leak.verdict.rules_out_leak else "no reading")
    return plant.meter, outcome.grade, pace(plant.rate), read, clean.verdict, pace(outcome.smallest_rate)
