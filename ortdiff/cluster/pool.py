"""Sends cells to the workers of a Dask scheduler, and sends them again when a worker is lost."""

import contextlib
import functools
import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ortdiff import __version__
from ortdiff.cluster import file_transfer, remote
from ortdiff.cluster.variables import variables_to_send
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.measure.cell import Measured, failed_cell
from ortdiff.measure.pool import Job
from ortdiff.results.build import Machine
from ortdiff.results.cell import format_settings
from ortdiff.results.redaction import without_credentials
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.targets.cells import CellSpec

_POLL_S = 0.2
_CONNECT_S = 10
_WAIT_FOR_WORKERS_S = 120
_MOST_ATTEMPTS = 3  # a cell that takes its worker down must not take them all
_CHUNK_BYTES = 16 << 20


@dataclass
class Worker:
    address: str
    machine: Machine
    slots: int
    variables: dict[str, str] = field(default_factory=dict)  # that steer its cells' allocator or threads
    running: int = 0
    obstacles: dict[Hashable, str | None] = field(default_factory=dict)  # by what a cell needs


class Placer:
    """A column stays on workers like the one that got its first cell, for as long as there are any."""

    def __init__(self) -> None:
        self._homes: dict[Hashable, Worker] = {}

    def choose(self, column: Hashable, able: Sequence[Worker]) -> Worker | None:
        """None if the cell must wait."""
        home = self._homes.get(column)
        # Other variables rule out a comparison, where another machine only weakens it.
        comparable = [worker for worker in able if home and worker.variables == home.variables]
        alike = [worker for worker in comparable if home and worker.machine.is_like(home.machine)]
        free = [worker for worker in alike or comparable or able if worker.running < worker.slots]
        chosen = min(free, key=lambda worker: worker.running / worker.slots, default=None)
        if chosen and not alike:
            self._homes[column] = chosen
        return chosen


class DaskPool:
    def __init__(
        self, address: str, say: Callable[[str], None], python_downloads: bool, nightly_index: str | None
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install distributed") from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report what it would, in one line
        self._address, self._say = without_credentials(address), say
        self._options = remote.ClientOptions(
            uuid.uuid4().hex, python_downloads, nightly_index, variables_to_send()
        )
        self._packer, self._placer = file_transfer.Packer(), Placer()
        self._workers: dict[str, Worker] = {}
        self._refused: dict[str, str] = {}
        try:
            self._client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except ValueError as error:
            raise InputError(f"--scheduler: expected an address such as tcp://host:8786 ({error})") from error
        except OSError as error:
            raise OrtdiffError(f"cannot reach the scheduler at {self._address}") from error

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be what failed
            self._client.run(remote.close, self._options, on_error="ignore")
        self._client.close(timeout=_CONNECT_S)

    def measure(self, jobs: Sequence[Job], on_done: Callable[[list[Measured]], None]) -> None:
        packed = {spec.id: self._packer.pack(spec) for spec, _ in jobs}
        waiting, attempts = list(jobs), Counter[str]()
        running: list[tuple[Job, Worker, Any]] = []
        while waiting or running:
            self._refresh([spec for spec, _ in waiting])
            done = []
            for entry in [entry for entry in running if entry[2].done() or self._is_lost(entry[1])]:
                running.remove(entry)
                (spec, required), worker, future = entry
                worker.running -= 1
                if measured := self._outcome(spec, worker, future):
                    done.append(measured)
                elif attempts[spec.id] < _MOST_ATTEMPTS:
                    self._say(f"lost the worker of {spec.id}; it will run again")
                    waiting.insert(0, (spec, required))
                else:
                    done.append(_failure(spec, Verdict.ERROR, f"Its worker was lost {_MOST_ATTEMPTS} times."))
            left = []
            for spec, required in waiting:
                obstacles = [each.obstacles.get(_needs(spec), "") for each in self._workers.values()]
                able = [
                    each
                    for each, obstacle in zip(self._workers.values(), obstacles, strict=True)
                    if obstacle is None
                ]
                if obstacles and all(obstacles):
                    done.append(_failure(spec, Verdict.UNAVAILABLE, f"No worker can run it. {obstacles[0]}"))
                elif chosen := self._placer.choose(_column(spec), able):
                    attempts[spec.id] += 1
                    chosen.running += 1
                    running.append(
                        ((spec, required), chosen, self._send((spec, required), packed[spec.id], chosen))
                    )
                else:
                    left.append((spec, required))
            waiting = left
            if done:
                on_done(done)
            else:
                time.sleep(_POLL_S)

    def _is_lost(self, worker: Worker) -> bool:
        return self._workers.get(worker.address) is not worker

    def _refresh(self, specs: Sequence[CellSpec]) -> None:
        """Learns of workers that came or went, and what each can run. Waits while there are none."""
        deadline = time.monotonic() + _WAIT_FOR_WORKERS_S
        announced = False
        while not self._take_roll():
            if self._refused or time.monotonic() > deadline:
                cause = next(iter(self._refused.values()), "it has none")
                raise OrtdiffError(f"no worker of the scheduler at {self._address} can run cells: {cause}")
            if not announced:
                self._say("waiting for a worker")
            announced = True
            time.sleep(_POLL_S)
        needs = {_needs(spec): spec for spec in specs}
        for worker in self._workers.values():
            if unknown := [key for key in needs if key not in worker.obstacles]:
                with contextlib.suppress(OSError, KeyError):  # it is going, as the next roll will show
                    found = self._on(worker.address, remote.obstacles, [needs[key] for key in unknown])
                    worker.obstacles.update(zip(unknown, found, strict=True))

    def _take_roll(self) -> bool:
        try:
            threads: dict[str, int] = self._client.nthreads()
        except (OSError, RuntimeError, AttributeError) as error:
            raise OrtdiffError(f"lost the scheduler at {self._address}; the same command resumes") from error
        self._workers = {address: worker for address, worker in self._workers.items() if address in threads}
        for address in threads.keys() - self._workers.keys() - self._refused.keys():
            try:
                version, machine = self._on(address, remote.describe)
                tuning = self._on(address, remote.tuning, self._options)
            except (OSError, KeyError):
                continue
            except Exception:  # it could not even load the call
                version = None
            if version == __version__:
                self._workers[address] = Worker(address, machine, threads[address], tuning)
            else:
                self._refused[address] = f"{address} does not have ortdiff {__version__} installed"
                self._say(f"passing over a worker: {self._refused[address]}")
        return bool(self._workers)

    def _on(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        return self._client.run(function, *arguments, workers=[address])[address]

    def _send(self, job: Job, manifest: file_transfer.Manifest, worker: Worker) -> Any:
        (spec, required), address, upload = job, worker.address, uuid.uuid4().hex
        paths = {sha256: manifest.origins[place] for place, sha256 in manifest.hashes.items()}
        with contextlib.suppress(OSError, KeyError):  # the cell then fails for want of the file, or is lost
            for sha256 in self._on(address, file_transfer.lacking, list(paths)):
                with open(paths[sha256], "rb") as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        self._on(address, file_transfer.receive, sha256, upload, chunk)
                self._on(address, file_transfer.receive, sha256, upload, b"")
        task = functools.partial(remote.measure, self._options, spec, manifest, required)
        return self._client.submit(
            task, key=f"ortdiff-{upload}", workers=[address], allow_other_workers=False
        )

    def _outcome(self, spec: CellSpec, worker: Worker, future: Any) -> Measured | None:
        """None if the worker was lost, with the cell or with its result."""
        from distributed import KilledWorker

        try:
            if future.done() and not future.cancelled():
                measured: Measured = future.result(timeout=_CONNECT_S)
                return measured
        except (KilledWorker, TimeoutError):
            pass
        except Exception as error:
            measured = _failure(spec, Verdict.ERROR, f"Its worker failed: {error}.")
            return Measured(replace(measured.cell, install_failed=True))
        future.cancel()
        return None


def _needs(spec: CellSpec) -> Hashable:
    return spec.provider, spec.recipe, spec.target.command


def _column(spec: CellSpec) -> Hashable:
    return spec.target.name, spec.provider.name, format_settings(spec.settings)


def _failure(spec: CellSpec, verdict: Verdict, reason: str) -> Measured:
    return Measured(failed_cell(spec, Failure(verdict, reason)))
