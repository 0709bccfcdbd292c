"""A made-up source and made-up signals go through the recorder, the verdict and every report."""

import contextlib

import pytest
from msgspec.structs import asdict

import ortdiff
from ortdiff.measure.runs import take_measurement
from ortdiff.measure.source import Checkpoint, Halted, Process, Source
from ortdiff.reports.curves import plots_of
from ortdiff.reports.formats import FORMATS
from ortdiff.results.build import Build, Origin
from ortdiff.results.cell import Cell
from ortdiff.results.file import save_result
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Stop
from ortdiff.results.result import Result
from ortdiff.results.signals import Meter, Unit
from ortdiff.results.trace import Trace
from ortdiff.units import GIB, KIB, MIB
from ortdiff.verdict.stop import Requirement

SCRATCH = Meter("scratch", "The accelerator's scratch memory", resolution=64 * KIB)
TICKETS = Meter("tickets", "The number of tickets", Unit.COUNT)


class Accelerator(Source, Process):
    """Its readings are formulas of the position, and it has no process, no heap and no RSS."""

    meters = (SCRATCH, TICKETS)

    def __init__(self, axis=Axis.ITERATION, **formulas):
        super().__init__(Limits(timeout_s=60, max_memory_bytes=GIB))
        self.axis, self.formulas = axis, formulas

    def start(self, plan):
        return contextlib.nullcontext(self)

    def advance(self, so_far, seconds_left):
        if so_far.length >= 2000:
            raise Halted(Stop.ENDED if self.axis is Axis.ITERATION else Stop.DURATION)
        position = so_far.length + 20
        readings = {name: formula(position) for name, formula in self.formulas.items()}
        return Checkpoint(position, {name: value for name, value in readings.items() if value is not None})


def measure(source, folder):
    recordings, _, found = take_measurement(source, Requirement(), lambda progress: None)
    build = Build(package="onnxruntime", source=Origin.INDEX)
    cell = Cell(
        id="a",
        scenario="s",
        version="1.0",
        provider="cpu",
        build=build,
        traces=tuple(map(Trace.of, recordings)),
        **asdict(found),
    )
    save_result(Result(cells=(cell,), command=("ortdiff", "run")), folder / "r.json")
    return ortdiff.load_result(folder / "r.json")


def test_a_made_up_signal_leaks_in_every_report(tmp_path):
    result = measure(Accelerator(scratch=lambda n: 5000 * n // (64 * KIB) * 64 * KIB), tmp_path)
    (cell,) = result.cells
    assert (cell.verdict, cell.signal) == ("leak", "scratch")
    assert cell.interval[0] < 5000 < cell.interval[1]
    assert cell.reason.startswith("The accelerator's scratch memory grew by 5 KB an iteration")
    for name in FORMATS:
        assert "scratch memory grew by 5 KB" in " ".join(ortdiff.render(result, name).split())
    assert "leak 5 KB ▁▂▃▄▅▆▇█" in ortdiff.render(result)
    assert "accelerator's scratch memory" in [curve.name for curve in plots_of(result)[0].curves]


@pytest.mark.parametrize(
    ("formulas", "verdict", "words"),
    [
        ({"scratch": lambda n: MIB}, "clean", "No growth: under 330 B an iteration over 2,000 iterations"),
        ({"scratch": lambda n: min(n, 200) * 64 * KIB}, "bounded", "scratch memory rose by 11.2 MiB"),
        ({"tickets": lambda n: n // 10}, "leak", "The number of tickets grew by one in every 10 iterations"),
        ({"tickets": lambda n: 7}, "clean", "No growth over 2,000 iterations"),
        ({"scratch": lambda n: MIB, "undeclared": lambda n: MIB * n}, "clean", "No growth"),
    ],
)
def test_each_verdict_on_made_up_signals(tmp_path, formulas, verdict, words):
    (cell,) = measure(Accelerator(**formulas), tmp_path).cells
    assert cell.verdict == verdict
    assert words in cell.reason


def test_a_missing_reading_stays_missing(tmp_path):
    source = Accelerator(scratch=lambda n: None if n == 40 else 5000 * n, tickets=lambda n: 7)
    result = measure(source, tmp_path)
    (recording,) = result.cells[0].recordings
    assert recording.series["scratch"].at[:2] == [20, 60]
    assert recording.series["tickets"].at[:2] == [20, 40]
    assert result.cells[0].bytes_per_iteration == 5000


def test_on_the_time_axis_rates_are_per_second(tmp_path):
    result = measure(Accelerator(Axis.SECOND, scratch=lambda s: 50_000 * s), tmp_path)
    assert result.cells[0].recordings[0].length == 2000
    assert (result.cells[0].bytes_per_second, result.cells[0].bytes_per_iteration) == (50_000, None)
    assert "50 KB a second" in result.cells[0].reason
