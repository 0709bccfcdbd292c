"""Adds up the ledgers of a program's processes, by the place that allocated each block."""

import contextlib
import functools
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import psutil
from msgspec.structs import replace

from ortdiff.agents.protocol import SMALL_BLOCK_BYTES
from ortdiff.results.ledger import Allocator, Ledger, Use
from ortdiff.system.ledger import blocks, header
from ortdiff.system.ledger.libraries import package_of
from ortdiff.system.ledger.lost import Scan, at_rest
from ortdiff.system.ledger.memory import Mapping, ProcessMemory
from ortdiff.units import KIB, MIB

_REGION_BYTES = MIB  # the least that ORT's arena takes at a time
_LARGE, _HUGE = SMALL_BLOCK_BYTES + 16, SMALL_BLOCK_BYTES + 32  # stand for all such sizes
_NUMPY, _NUMPYS_DATA_BYTES = "_multiarray_umath", 256 * KIB
_IN_A_TABLE = 3 / 4  # of what a site has kept
_MOST_APART = 20  # sites that are listed by themselves, for each of three reasons


class _Site(NamedTuple):
    path: str
    offset: int | None
    size: int
    use: Use | None


class _Process:
    def __init__(self, pid: int, epoch: int) -> None:
        self.memory, self.first_epoch = ProcessMemory(pid), epoch
        self.ledger = blocks.Ledger(self.memory)
        self.born: Counter[tuple[_Site, int]] = Counter()  # the live bytes of each site, by epoch
        self.lost: Counter[tuple[_Site, int]] = Counter()
        self.in_tables: Counter[tuple[_Site, str]] = Counter()  # by the package that made the table
        self.total = 0
        self._spare: Counter[tuple[_Site, int]] = Counter()
        self._places: dict[int, tuple[str, int]] = {}
        self._mappings = self.memory.mappings()
        self.ledger.read(epoch)

    def read(self, epoch: int) -> None:
        born, died = self.ledger.read(epoch)
        self.total += int(born.taken.sum() - died.taken.sum())
        spare = self._in_numpys_cache()
        self.born.update(self._amounts(born) + self._spare)
        self.born.subtract(self._amounts(died) + spare)
        for sign, amounts in ((-1, self._spare), (1, spare)):
            for (site, born_in), size in amounts.items():
                self.born[_Site(site.path, None, _LARGE, Use.SPARE), born_in] += sign * size
        self.born, self._spare = Counter({key: size for key, size in self.born.items() if size}), spare

    def scan(self, is_python: bool) -> None:
        scan = Scan(self.ledger, self.first_epoch, is_python)
        self.lost, self.in_tables = self._amounts(scan.lost), Counter()
        for package, held in scan.tables(self._package_of):
            for (site, _), size in self._amounts(held).items():
                self.in_tables[site, package] += size

    def _package_of(self, caller: int) -> str | None:
        """Other than ORT, whose arena is full of stale pointers."""
        self._find_callers({caller})
        path = self._places[caller][0]
        return None if "onnxruntime" in os.path.basename(path) else package_of(path)

    def _in_numpys_cache(self) -> Counter[tuple[_Site, int]]:
        """It keeps seven buffers of each small size, in a table among its static data."""
        for data, rest in pairwise(self._mappings):
            if (
                _NUMPY in data.name
                and data.permissions[1] == rest.permissions[1] == "w"
                and rest.start == data.end
                and not rest.name
            ):
                end = min(rest.end, data.end + _NUMPYS_DATA_BYTES)
                held = self._amounts(self.ledger.starting_at(self.memory.words(data.start, end)))
                return Counter({key: size for key, size in held.items() if _NUMPY in key[0].path})
        return Counter()

    def _amounts(self, some: blocks.Blocks) -> Counter[tuple[_Site, int]]:
        some = blocks.Blocks(some.entries[some.callers != blocks.AGENTS_CALLER])
        taken, epochs = some.taken, np.where(some.epochs < self.first_epoch, 0, some.epochs)
        sizes = np.where(taken >= _REGION_BYTES, _HUGE, np.minimum(taken, _LARGE))
        keys, which = np.unique(
            some.callers << 32 | epochs << 16 | sizes | some.have_new_shape, return_inverse=True
        )
        self._find_callers(set((keys >> 32).tolist()))
        amounts: Counter[tuple[_Site, int]] = Counter()
        for key, size in zip(keys.tolist(), np.bincount(which, taken).tolist(), strict=True):
            amounts[_site(*self._places[key >> 32], key & 0xFFFE, bool(key & 1)), key >> 16 & 0xFFFF] += int(
                size
            )
        return amounts

    def _find_callers(self, numbers: set[int]) -> None:
        if not (new := numbers - self._places.keys()):
            return
        addresses = self.ledger.callers()
        for number in new:
            address = int(addresses[number])
            if address and not self._mapping_at(address):
                self._mappings = self.memory.mappings()
            found = self._mapping_at(address)
            self._places[number] = (found.name, address - found.start + found.offset) if found else ("", 0)

    def _mapping_at(self, address: int) -> Mapping | None:
        found = self._mappings[: bisect_right(self._mappings, address, key=lambda each: each.start)][-1:]
        return next((each for each in found if address < each.end and "x" in each.permissions), None)


@functools.cache
def _site(path: str, offset: int, size: int, has_new_shape: bool) -> _Site:
    """The outputs of a Run are the interpreter's and numpy's, whatever its shapes."""
    name = os.path.basename(path)
    if "onnxruntime" in name and size == _HUGE:
        return _Site(path, offset, _LARGE, Use.REGION)
    is_plan = has_new_shape and not name.startswith(("python", "libpython", _NUMPY))
    return _Site(path, offset, min(size, _LARGE), Use.NEW_SHAPE if is_plan else None)


class Accounts:
    """The number of a reading is the epoch of the blocks that were born since the one before."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self._processes: dict[int, _Process] = {}
        self._numbers: dict[_Site, int] = {}
        self._live: list[np.ndarray] = []  # at each reading, by the number of the site

    def close(self) -> None:
        self._keep_only(())

    def _keep_only(self, pids: Collection[int]) -> None:
        for pid in self._processes.keys() - pids:
            self._processes.pop(pid).memory.close()

    def read(
        self, pids: Collection[int], position: float, pythons: Collection[int] | None, may_stop: bool
    ) -> None:
        """`pythons` are those among `pids`, if the reading is to come with a scan for lost blocks."""
        ledger = self.ledger
        if ledger.has_overflowed:
            return
        is_again = ledger.at[-1:] == [position]
        at = [*ledger.at[: -1 if is_again else None], position]
        self._keep_only(pids)
        try:
            scans = [self._read_one(pid, len(at), pythons, may_stop) for pid in pids]
        except blocks.Overflow:
            self.ledger = Ledger(has_overflowed=True)
            return
        if not pids or not all(pid in self._processes or not psutil.pid_exists(pid) for pid in pids):
            return
        sizes = [
            (self._numbers.setdefault(site, len(self._numbers)), size)
            for process in self._processes.values()
            for (site, _), size in process.born.items()
        ]
        live = np.bincount([number for number, _ in sizes] or [0], [size for _, size in sizes] or [0])[
            : len(self._numbers)
        ]
        self._live[len(at) - 1 :] = [live]
        total = [*ledger.total[: len(at) - 1], sum(each.total for each in self._processes.values())]
        self.ledger = replace(
            ledger, at=at, total=total, scanned_at=position if all(scans) else ledger.scanned_at
        )
        self._sum_up()

    def _read_one(self, pid: int, epoch: int, pythons: Collection[int] | None, may_stop: bool) -> bool:
        """Returns whether it was scanned."""
        with contextlib.suppress(OSError, psutil.Error):  # it may end at any moment
            if pid not in self._processes:
                if header.header_of(pid):
                    self._processes[pid] = _Process(pid, epoch)
            elif pythons is None:
                self._processes[pid].read(epoch)
            else:
                with at_rest(pid, may_stop):
                    self._processes[pid].read(epoch)
                    self._processes[pid].scan(pid in pythons)
            return pythons is not None
        return False

    def scan_at_the_end(self, pid: int, is_python: bool, is_brief: bool) -> None:
        """What it has freed on its way out is no part of its course, but whatever it lost is still there."""
        with contextlib.suppress(OSError, KeyError, blocks.Overflow):
            process = self._processes[pid]
            process.ledger.read(len(self._live))
            if is_brief:
                lost = Scan(process.ledger, 0, is_python).lost
                size = int(lost.taken[lost.callers != blocks.AGENTS_CALLER].sum())
                self.ledger = replace(self.ledger, lost_at_end=size)
            process.scan(is_python)
            self.ledger = replace(self.ledger, scanned_at=self.ledger.at[-1])
            self._sum_up()

    def _sum_up(self) -> None:
        count, scanned = len(self._live), bisect_right(self.ledger.at, self.ledger.scanned_at)
        # For each site: what was live at each reading, and what was born before it and is kept, or lost.
        tables = np.zeros((len(self._numbers), 3, count), np.int64)
        for reading, live in enumerate(self._live):
            tables[: len(live), 0, reading] = live
        for process in self._processes.values():
            for row, amounts in ((1, process.born), (2, process.lost)):
                for (site, epoch), size in amounts.items():
                    if 0 < epoch < count and site in self._numbers:
                        tables[self._numbers[site], row, epoch] += size
        early = max(1, bisect_right(self.ledger.at, self.ledger.at[-1] / 8))
        weights = (
            np.ptp(tables[:, 0, early - 1 :], axis=1),
            tables[:, 1, early:-1].sum(1),
            tables[:, 2].sum(1),
        )
        apart = {
            number
            for each in weights
            for number in np.argsort(-each)[:_MOST_APART].tolist()
            if each[number] > 0
        }
        joined: dict[_Site, np.ndarray] = {}
        keys: dict[_Site, _Site] = {}
        for site, number in self._numbers.items():
            is_apart = number in apart and site.use is not Use.NEW_SHAPE
            minor = site._replace(offset=None, size=_LARGE * (site.size == _LARGE))
            key = keys[site] = site if is_apart else minor
            joined[key] = joined[key] + tables[number] if key in joined else tables[number]
        in_tables: Counter[tuple[_Site, str]] = Counter()
        for process in self._processes.values():
            for (site, package), size in process.in_tables.items():
                in_tables[keys.get(site, site), package] += size
        holders = {
            site: package
            for (site, package), size in in_tables.items()
            if site in joined and size >= _IN_A_TABLE * joined[site][1, :scanned].sum()
        }
        allocators = (
            Allocator(
                library=os.path.basename(site.path).removesuffix(" (deleted)") or None,
                package=package_of(site.path),
                where=f"+{site.offset:#x}" if site.offset else None,
                is_small=site.size < _LARGE,
                use=site.use,
                in_table_of=holders.get(site),
                live=table[0].tolist(),
                kept=list(accumulate(table[1].tolist())),
                lost=list(accumulate(table[2, :scanned].tolist())) if table[2].any() else [],
            )
            for site, table in joined.items()
            if np.diff(table[0, 1:]).any() or table[1:, 2:].any()
        )
        self.ledger = replace(self.ledger, allocators=tuple(allocators))
