"""What every measuring command shares: measure cells, repeat them, and keep the result saved."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from ortdiff import __version__
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.index.catalog import Catalog
from ortdiff.cluster.variables import own_variables
from ortdiff.commands.journal import FinishedCell, Journal, open_journal
from ortdiff.commands.known_secrets import secrets_of
from ortdiff.commands.observer import Observer
from ortdiff.commands.repro.export import cell_to_reproduce, export_repro
from ortdiff.commands.repro.folder import repro_folder
from ortdiff.compare.early_failure import common_cause
from ortdiff.compare.notes import notes_on
from ortdiff.compare.ownership.rules import with_owner
from ortdiff.compare.transitions import Edge, find_edges, repeats_needed, with_repeat
from ortdiff.errors import InputError
from ortdiff.measure.cell import Measured
from ortdiff.measure.host import Host, this_machine
from ortdiff.measure.pool import LocalPool, Pool
from ortdiff.measure.program.sanitizer import find_sanitizer
from ortdiff.results.cell import Cell
from ortdiff.results.file import default_result_path, replaceable, save_result
from ortdiff.results.redaction.source import Source
from ortdiff.results.result import Result, Scenario
from ortdiff.results.sharing import fit_to_save, without_secrets, without_source
from ortdiff.results.verdict import Verdict
from ortdiff.storage import file_sha256
from ortdiff.system.processes.launch import FORCED_VARIABLES, NO_THREAD_CACHE, TELEMETRY_OFF, tuning_among
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.targets.cells import CellSpec, parse_shard, releases_of, resolver_for
from ortdiff.targets.launch.copies import refuse_without_room
from ortdiff.targets.options import Options
from ortdiff.targets.python.pins import notes_on_pin
from ortdiff.targets.request import Request
from ortdiff.targets.subject import listings_of, models_named_by, summary_of, texts_of
from ortdiff.targets.target import Kind, Target
from ortdiff.targets.writable import writable_file
from ortdiff.text_files import readable_json
from ortdiff.verdict.stop import Requirement


class Runner:
    def __init__(
        self, request: Request, options: Options, command: tuple[str, ...], observer: Observer
    ) -> None:
        self.request = request
        self.observer = observer
        self._path = _result_path(request, options)
        self._fresh, self._takes_turns = options.fresh, options.jobs is None
        for report in options.reports:
            writable_file(report, "--output", request.input_files)
        used = [*filter(os.path.isfile, request.input_files), self._path, *options.reports]
        self._repro = None if options.export_repro is None else repro_folder(options.export_repro, used)
        if options.shard is not None and command[1] != "run":
            raise InputError(
                f"--shard: only 'run' takes it, since '{command[1]}' chooses each cell by the last"
            )
        if options.scheduler is not None and command[1] in ("advise", "explain"):
            raise InputError(
                f"--scheduler: '{command[1]}' compares processes on one machine, so run it there"
            )
        if request.exit_check and options.scheduler is None:
            find_sanitizer()
        catalog = Catalog(observer.say, options.nightly_index or os.environ.get("ORTDIFF_NIGHTLY_INDEX"))
        environments = Environments(Supervisor(), catalog, observer.say, options.python_downloads)
        self.resolver = resolver_for(request, environments)
        self._variables = own_variables()
        self.host = Host(environments, self._variables)
        self._scheduler, self._python_downloads = options.scheduler, options.python_downloads
        self._specs: dict[str, CellSpec] = {}
        self._entries: dict[str, FinishedCell] = {}
        self._journal = Journal(None)
        self._hashes: dict[str, str] = {}
        self._secrets = secrets_of(request)
        self._hide = functools.cache(self._secrets.hidden)
        self._summary_of = functools.cache(summary_of)
        self._listings, self._source = {}, None
        if options.include_source:
            self._listings = {each.name: tuple(listings_of(each, self._secrets)) for each in request.targets}
        else:
            files = (file for each in request.targets for file in texts_of(each))
            self._source = Source(file.text for file in files if file.language or file.name.endswith(".sh"))
        self._named_models = {each.name: models_named_by(each) for each in request.targets}
        self._header = Result(
            cells=(),
            command=command,
            ortdiff_version=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            machine=this_machine(),
            limits=request.limits,
            seed=request.seed,
            shard=None if options.shard is None else parse_shard(options.shard),
            child_environment=TELEMETRY_OFF
            if all(each.command for each in request.targets)
            else FORCED_VARIABLES | NO_THREAD_CACHE,
        )

    @contextlib.contextmanager
    def working_on(self, specs: Sequence[CellSpec]) -> Iterator[None]:
        """`specs` is every cell that may be measured, in the order of the result."""
        self._specs = {spec.id: spec for spec in specs}
        self._header = replace(self._header, releases=releases_of(specs, self.host.environments))
        tuning = tuning_among(self._variables)
        identity = readable_json([__version__, os.getcwd(), self._header.command, specs, tuning])
        with (
            open_journal(identity, self._fresh) as self._journal,
            contextlib.closing(self._open_pool()) as self._pool,
        ):
            self._entries = {entry.cell.id: entry for entry in self._journal.entries()}
            if self._entries:
                self.observer.say(f"resuming after {len(self._entries)} finished cells; --fresh starts again")
            self._save(self.result(complete=False))
            yield

    def _open_pool(self) -> Pool:
        if self._scheduler is None:
            return LocalPool(
                self.host,
                self.request.jobs,
                lambda id, so_far: self.observer.advanced(self._hide(id), so_far),
                self._takes_turns,
            )
        from ortdiff.cluster.pool import DaskPool  # slow to import

        nightly_index = self.host.environments.catalog.nightly_index
        return DaskPool(self._scheduler, self.observer.say, self._python_downloads, nightly_index)

    def add(self, specs: Sequence[CellSpec]) -> None:
        """More cells that may be measured, after the others."""
        self._specs |= {spec.id: spec for spec in specs}

    def cell(self, spec: CellSpec) -> Cell:
        return self._entries[spec.id].cell

    def measured(self, specs: Sequence[CellSpec]) -> dict[int, Cell]:
        """By position in `specs`."""
        return {i: self.cell(spec) for i, spec in enumerate(specs) if spec.id in self._entries}

    @property
    def cells(self) -> list[Cell]:
        return [self._entries[cell_id].cell for cell_id in self._specs if cell_id in self._entries]

    def measure(self, specs: Sequence[CellSpec], required: Requirement | None = None) -> None:
        """Cells that are already measured are left alone."""
        new = [spec for spec in specs if spec.id not in self._entries]
        if self._scheduler is None:
            refuse_without_room(new)
        names = dict.fromkeys(spec.target.name for spec in new)
        for name in names:
            self._try_out([spec for spec in new if spec.target.name == name], required or Requirement())
        hopeless = set(filter(self.lasting_failure, names))
        new = [spec for spec in new if spec.id not in self._entries and spec.target.name not in hopeless]
        self._run([(spec, required or Requirement()) for spec in new])

    def _try_out(self, specs: Sequence[CellSpec], required: Requirement) -> None:
        """Until a program has run once, its oldest and newest builds go first, and alone."""
        target = specs[0].target
        if target.is_builtin or target.kind is Kind.MODEL or self._scheduler or len(specs) < 3:
            return
        for spec in (specs[0], specs[-1], specs[len(specs) // 2]):
            if self.lasting_failure(target.name) or any(
                c.was_judged for c in self.cells if c.scenario == target.name
            ):
                return
            self._run([(spec, required)])

    def lasting_failure(self, target: str) -> str | None:
        """Why the target's other cells are not measured."""
        cells = [cell for cell in self.cells if cell.scenario == target]
        is_open = len(cells) < sum(spec.target.name == target for spec in self._specs.values())
        return common_cause(cells) if is_open and not any(cell.was_judged for cell in cells) else None

    def repeat(self, needed: dict[str, Requirement]) -> None:
        self._run([(self._specs[cell_id], required) for cell_id, required in needed.items()])

    def confirm(self, edges: Callable[[], Iterable[Edge]]) -> None:
        """A repeat that disagrees takes its cell out of the evidence, which can make new neighbours."""
        while needed := repeats_needed(edges()):
            self.repeat(needed)

    def _run(self, jobs: Sequence[tuple[CellSpec, Requirement]]) -> None:
        if jobs:
            self.observer.queued(len(jobs))
            self._pool.measure(jobs, self._record)

    def _record(self, batch: Sequence[Measured]) -> None:
        for measured in batch:
            self._enter(measured)
        self._save(self.result(complete=False))

    def _enter(self, measured: Measured) -> None:
        cell = without_secrets(measured.cell, self._secrets, self._source)
        first = self._entries.get(cell.id)
        self.observer.finished(replace(cell, id=self._hide(cell.id)), is_repeat=first is not None)
        if first:
            before = first.cell
            traces = before.traces + tuple(
                replace(each, attempt=len(before.attempts)) for each in cell.traces
            )
            joined = replace(
                before,
                traces=traces,
                attempts=before.attempts + cell.attempts,
                starts=before.starts + cell.starts,
            )
            entry = FinishedCell(with_repeat(joined, cell.finding), first.models)
        else:
            entry = FinishedCell(cell, self._hash_models(measured.model_paths))
        self._entries[cell.id] = entry
        self._journal.add(entry)

    def _hash_models(self, paths: Sequence[str]) -> dict[str, str]:
        for path in set(paths) - self._hashes.keys():
            with contextlib.suppress(OSError):  # a scenario may load a temporary file
                self._hashes[path] = file_sha256(Path(path))
        return {path: self._hashes[path] for path in paths if path in self._hashes}

    def _scenario(self, target: Target) -> Scenario:
        entries = [entry for entry in self._entries.values() if entry.cell.scenario == target.name]
        others = sum(count for (name, _), count in list(self.host.starts.items()) if name == target.name)
        loaded = {path: sha256 for entry in entries for path, sha256 in entry.models.items()}
        summaries = (
            self._summary_of(Path(path)) for path in sorted(loaded) or self._named_models[target.name]
        )
        return Scenario(
            name=target.name,
            sha256=target.sha256,
            kind=target.kind,
            language=target.command.language if target.command else None,
            models={Path(path).name: sha256 for path, sha256 in loaded.items()},
            starts=sum(entry.cell.starts for entry in entries) + others,
            listings=self._listings.get(target.name, ()),
            model_summaries=tuple(filter(None, summaries)),
        )

    def result(self, complete: bool = True, edges: Sequence[Edge] | None = None) -> Result:
        cells = self.cells
        edges = find_edges(cells) if edges is None else edges
        doubtful = [edge for edge in edges if edge.was_repeated and not edge.is_established]
        return replace(
            self._header,
            cells=tuple(cells),
            transitions=tuple(edge.as_transition() for edge in edges if edge.is_established),
            complete=complete,
            notes=(
                *filter(None, (self.lasting_failure(each.name) for each in self.request.targets if complete)),
                *notes_on(cells, doubtful),
                *(note for each in self.request.targets for note in each.notes),
                *notes_on_pin(self.request.pin, [each.package for each in self.request.providers]),
            ),
            scenarios=tuple(map(self._scenario, self.request.targets)),
        )

    def with_owner(self, cell: Cell) -> Cell:
        if cell.verdict is not Verdict.LEAK:
            return cell
        language = self._specs[cell.id].target.language_by(cell.recordings[0].facts)
        return with_owner(cell, language, self.cells)

    def finish(self, result: Result) -> Result:
        """Returns the result as it is saved."""
        if result.sites is None:  # `explain` has more evidence
            result = replace(result, cells=tuple(self.with_owner(cell) for cell in result.cells))
        if self._source:
            sites, explanations = without_source((result.sites, result.explanations), self._source)
            result = replace(result, sites=sites, explanations=explanations)
        saved = self._save(result)
        if self._repro:
            self._export(self._repro, cell_to_reproduce(result))
        return saved

    def _export(self, folder: Path, cell: Cell | None) -> None:
        if cell is None:
            self.observer.say("--export-repro: nothing was measured, so there is nothing to reproduce")
            return
        spec = self._specs[cell.id]
        models = list(self._entries[cell.id].models) or self._named_models[cell.scenario]
        for line in export_repro(folder, spec, cell, models, self._secrets, self.host.environments):
            self.observer.say(line)

    def _save(self, result: Result) -> Result:
        saved = fit_to_save(result, self._secrets, self._hide)
        save_result(saved, self._path)
        self.observer.saved(self._path)
        return saved


def _result_path(request: Request, options: Options) -> Path:
    if options.json is not None:
        return replaceable(writable_file(options.json, "--json", request.input_files))
    return default_result_path(request.targets[0].name)
