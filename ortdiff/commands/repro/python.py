"""Sets up the repro of a scenario, a model or a script, which runs in the process that reads its memory."""

from pathlib import Path

from ortdiff.commands.repro.folder import Folder
from ortdiff.commands.repro.layout import Layout
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Memory
from ortdiff.results.verdict import Verdict
from ortdiff.settings.apply import providers_with, session_config
from ortdiff.settings.table import ARENA
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Kind
from ortdiff.units import GIB

_AGENT = Path(__file__).parents[2] / "agents" / "python"
_MOST_SECONDS = 20
_MOST_GROWTH_BYTES = GIB


def set_up_python(folder: Folder, layout: Layout, spec: CellSpec, cell: Cell) -> dict[str, object]:
    """Writes the modules that repro.py needs, and returns its constants."""
    settings = spec.settings | ({ARENA: False} if cell.memory is Memory.ARENA else {})
    if settings:
        folder.write(Path("session_settings.py"), (_AGENT / "settings.py").read_text(encoding="utf-8"))
    main = cell.recordings[0]
    script, end = main.facts.script, cell.fitted[1] if cell.fitted else cell.length
    # Of a script's loops, the one that gave the verdict.
    loop = next((each for each in (script.phases if script else ()) if each.first < end <= each.last), None)
    before, turn = (loop.first - 1, loop.calls_per_turn) if loop else (0, 1)
    step_s = main.seconds[-1] / main.length if script else cell.footprint and cell.footprint.step_seconds
    most = min(end - before, _MOST_SECONDS / (step_s or 1e-6), _MOST_GROWTH_BYTES / (cell.byte_rate or 1))
    return {
        "PROGRAM": layout.place_of(Path(spec.target.path)).as_posix(),
        "IS_SCRIPT": spec.target.kind is Kind.SCRIPT,
        "ARGUMENTS": spec.target.arguments,
        "PROVIDERS": providers_with(spec.settings, spec.provider.for_session(spec.recipe.version)),
        "PLUGIN": spec.provider.plugin_module or "",
        "SETTINGS": dict(session_config(settings)) if settings else {},
        "BEFORE": before,
        "ITERATIONS": max(1, int(most) // (10 * turn)) * 10 * turn,
        "SEED": spec.seed,
        "TIDY": cell.verdict is not Verdict.RETAINED,
    }
