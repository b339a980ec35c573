"""A sandbox's memory in a checkpoint: each page once, in packs that steps and forks share.

A checkpoint has links to the packs that it needs in `shared`, and a table that gives, for each
page of runsc's file, its number among the pages of those packs in the order of their names.
"""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import zstandard
from numpy.typing import NDArray

from forkenv.kit import link_or_copy
from forkenv_gvisor.checkpoints.packs import FRAME_PAGES, PAGE, Pack, digests_of

SHARED = "shared"
_TABLE = "pages.table"
# A restore reads whole packs. These bounds keep step 300 as quick to restore as step 3.
_MOST_DEAD_PAGES_FOR_EACH_LIVE = 0.25
_MOST_PACKS = 24
# Most of a new pack dies within a few steps. Packing its live pages anew before then is wasted.
_YOUNG_PACKS = 3

Numbers = NDArray[numpy.int64]


class PageStore:
    """The packs of a sandbox's latest checkpoint, which its next one builds on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._packs: list[Pack] = []
        self._young: collections.deque[Pack] = collections.deque(maxlen=_YOUNG_PACKS)
        folder.mkdir()

    def adopt(self, checkpoint: Path) -> None:
        """Build on a checkpoint that was restored."""
        self._keep_only([])
        for path in _pack_paths(checkpoint):
            link_or_copy(path, self._folder / path.name)
        self._packs = list(map(Pack, sorted(self._folder.glob("*.pack"))))

    def store(self, raw: Path, checkpoint: Path) -> None:
        pages = numpy.memmap(raw, numpy.uint8, "r").reshape(-1, PAGE).view(numpy.ndarray)
        digests = digests_of(pages)
        first_places: dict[bytes, int] = {}
        for place, digest in enumerate(digests):
            first_places.setdefault(digest, place)
        home = {digest: pack for pack in self._packs for digest in pack.digests}
        live = collections.Counter(home[digest] for digest in first_places if digest in home)
        young = {pack for pack in self._young if pack in live}
        older = {pack: count for pack, count in live.items() if pack not in young}
        kept = young | _worth_keeping(older, len(first_places))
        new, survivors = [], []
        for digest, place in first_places.items():
            if digest not in home:
                new.append(place)
            elif home[digest] not in kept:
                survivors.append(place)
        # Apart, since most new pages change again at once, and those that have lasted do not.
        if new:
            self._young.append(Pack.write(self._folder, pages, new, digests))
            kept.add(self._young[-1])
        if survivors:
            kept.add(Pack.write(self._folder, pages, survivors, digests))
        self._keep_only(kept)
        self._write_table(digests, checkpoint)
        (checkpoint / SHARED).mkdir(exist_ok=True)
        for pack in self._packs:
            link_or_copy(pack.path, checkpoint / SHARED / pack.path.name)

    def _write_table(self, digests: Sequence[bytes], checkpoint: Path) -> None:
        in_order = itertools.chain.from_iterable(pack.digests for pack in self._packs)
        number_of = dict(zip(in_order, itertools.count()))
        numbers = numpy.fromiter(map(number_of.__getitem__, digests), "<i4", len(digests))
        # As differences, which are mostly 1.
        steps = numpy.diff(numbers, prepend=0).astype("<i4")
        (checkpoint / _TABLE).write_bytes(zstandard.compress(steps.tobytes()))

    def _keep_only(self, packs: Iterable[Pack]) -> None:
        by_path = {pack.path: pack for pack in packs}
        for path in set(self._folder.iterdir()) - by_path.keys():
            path.unlink()
        self._packs = [by_path[path] for path in sorted(by_path)]


def _worth_keeping(live: Mapping[Pack, int], all_live: int) -> set[Pack]:
    """The packs to go on using. The live pages of the others are packed anew."""
    allowed_dead = _MOST_DEAD_PAGES_FOR_EACH_LIVE * all_live
    kept = []
    for pack in sorted(live, key=lambda pack: live[pack] / pack.count, reverse=True):
        allowed_dead -= pack.count - live[pack]
        if allowed_dead < 0:
            break
        kept.append(pack)
    if len(kept) > _MOST_PACKS:
        kept = sorted(kept, key=live.__getitem__, reverse=True)[: _MOST_PACKS // 2]
    return set(kept)


def write_raw(checkpoint: Path, raw: Path) -> None:
    """Make runsc's file of pages again."""
    steps = numpy.frombuffer(zstandard.decompress((checkpoint / _TABLE).read_bytes()), "<i4")
    numbers = steps.cumsum(dtype=numpy.int64)
    places = numbers.argsort(kind="stable")
    numbers = numbers[places]
    jobs = []
    first = 0
    for pack in map(Pack, _pack_paths(checkpoint)):
        for frame, start in enumerate(range(first, first + pack.count, FRAME_PAGES)):
            end = min(start + FRAME_PAGES, first + pack.count)
            wanted = slice(*numbers.searchsorted([start, end]))
            if wanted.start < wanted.stop:
                jobs.append((pack, frame, numbers[wanted] - start, places[wanted]))
        first += pack.count
    workers = min(os.cpu_count() or 1, 8)
    with raw.open("r+b", buffering=0) as file, ThreadPoolExecutor(workers) as pool:
        file.truncate(len(numbers) * PAGE)
        shares = [jobs[worker::workers] for worker in range(workers)]
        list(pool.map(_write_frames, shares, itertools.repeat(file.fileno())))


def _write_frames(jobs: Sequence[tuple[Pack, int, Numbers, Numbers]], descriptor: int) -> None:
    decompressor = zstandard.ZstdDecompressor()
    for pack, frame, rows, places in jobs:
        pages = pack.frame(frame, decompressor)
        breaks = numpy.flatnonzero((numpy.diff(rows) != 1) | (numpy.diff(places) != 1)) + 1
        for start, end in itertools.pairwise([0, *breaks.tolist(), len(rows)]):
            run = pages[rows[start] : rows[start] + end - start].reshape(-1).data
            offset = int(places[start]) * PAGE
            while run:  # A write is short only on a full disk, where the next one raises.
                written = os.pwrite(descriptor, run, offset)
                run, offset = run[written:], offset + written


def _pack_paths(checkpoint: Path) -> list[Path]:
    return sorted((checkpoint / SHARED).glob("*.pack"))
