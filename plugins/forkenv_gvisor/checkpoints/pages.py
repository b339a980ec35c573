"""A sandbox's memory in a checkpoint: each page once, in packs that steps and forks share.

A checkpoint has links to the packs that it needs in `shared`, and a table that gives, for each
page of runsc's file, its number among the pages of those packs in the order of their names.
"""

from __future__ import annotations

import array
import collections
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import zstandard
from numpy.typing import NDArray

from forkenv.kit import link_or_copy
from forkenv_gvisor.checkpoints.packs import FRAME_PAGES, PAGE, Pack, PackWriter, digests_of

SHARED = "shared"
_TABLE = "pages.table"
# A restore reads whole packs. These bounds keep step 300 as quick to restore as step 3.
_MOST_DEAD_PAGES_FOR_EACH_LIVE = 0.25
_MOST_PACKS = 24
# Most of a new pack dies within a few steps. Packing its live pages anew before then is wasted.
_YOUNG_PACKS = 3
_ROOM_FOR_A_NEW_PACK = 1 << 40

Numbers = NDArray[numpy.int64]


class PageStore:
    """The packs of a sandbox's latest checkpoint, which its next one builds on.

    Between two saves it holds almost nothing in memory, since a process may have thousands.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._young: collections.deque[str] = collections.deque(maxlen=_YOUNG_PACKS)
        (folder / SHARED).mkdir(parents=True)

    def adopt(self, checkpoint: Path) -> None:
        """Build on this checkpoint from now on."""
        wanted = {path.name: path for path in _pack_paths(checkpoint)}
        for path in (self._folder / SHARED).iterdir():
            if not wanted.pop(path.name, None):
                path.unlink()
        for name, path in wanted.items():
            link_or_copy(path, self._folder / SHARED / name)
        shutil.copyfile(checkpoint / _TABLE, self._folder / _TABLE)

    def store(self, memory: Iterable[memoryview], checkpoint: Path) -> None:
        """`memory` is runsc's file of pages, in pieces. Each is read once, and then let go."""
        kept, dropped = self._sorted_out()
        starts = [0, *itertools.accumulate(pack.count for pack in kept)]
        number_of = dict(zip(_digests_in(kept), itertools.count()))
        has_lasted = set(_digests_in(dropped))
        (checkpoint / SHARED).mkdir(exist_ok=True)
        # Apart, since most new pages change again at once, and those that have lasted do not.
        writers = [PackWriter(checkpoint / SHARED) for _ in ("new", "lasted")]
        starts.append(starts[-1] + _ROOM_FOR_A_NEW_PACK)
        numbers = array.array("q")
        for piece in memory:
            digests = digests_of(piece)
            for at, digest in enumerate(digests):
                if digest not in number_of:
                    which = digest in has_lasted
                    row = writers[which].add(piece[at * PAGE : (at + 1) * PAGE], digest)
                    number_of[digest] = starts[len(kept) + which] + row
            numbers.extend(map(number_of.__getitem__, digests))
        new, lasted = (writer.finish() for writer in writers)
        if new:
            self._young.append(new.path.name)
        _write_table(numpy.array(numbers), starts, [*kept, new, lasted], checkpoint)
        self.adopt(checkpoint)

    def _sorted_out(self) -> tuple[list[Pack], list[Pack]]:
        """The packs to go on using, and those whose live pages are to be packed anew."""
        packs = list(map(Pack, _pack_paths(self._folder)))
        if not packs:
            return [], []
        used = numpy.zeros(sum(pack.count for pack in packs), bool)
        used[_read_table(self._folder)] = True
        parts = numpy.split(used, list(itertools.accumulate(pack.count for pack in packs))[:-1])
        live = {pack: int(part.sum()) for pack, part in zip(packs, parts, strict=True)}
        older = {pack: count for pack, count in live.items() if pack.path.name not in self._young}
        dropped = older.keys() - _worth_keeping(older, sum(live.values()))
        return [pack for pack in packs if pack not in dropped], list(dropped)


def _digests_in(packs: Iterable[Pack]) -> Iterator[bytes]:
    return itertools.chain.from_iterable(pack.digests() for pack in packs)


def _write_table(
    numbers: Numbers, starts: Sequence[int], packs: Sequence[Pack | None], checkpoint: Path
) -> None:
    """`numbers` count each pack's pages from its `starts` on. Only packs that are used go in."""
    homes = numpy.searchsorted(starts, numbers, "right") - 1
    is_used = numpy.bincount(homes, minlength=len(packs))
    used = {pack.path.name: (at, pack) for at, pack in enumerate(packs) if pack and is_used[at]}
    moves, first = numpy.zeros(len(packs), numpy.int64), 0
    for name, (at, pack) in sorted(used.items()):
        moves[at], first = first - starts[at], first + pack.count
        if not (link := checkpoint / SHARED / name).exists():
            link_or_copy(pack.path, link)
    # As differences, which are mostly 1.
    steps = numpy.diff(numbers + moves[homes], prepend=0).astype("<i4")
    (checkpoint / _TABLE).write_bytes(zstandard.compress(steps.tobytes()))


def _read_table(checkpoint: Path) -> Numbers:
    steps = numpy.frombuffer(zstandard.decompress((checkpoint / _TABLE).read_bytes()), "<i4")
    return steps.cumsum(dtype=numpy.int64)


def summary(checkpoint: Path) -> bytes:
    """All that decides which pages come back. The pages themselves have zstd's checksums."""
    packs = [(path.name, Pack(path).count) for path in _pack_paths(checkpoint)]
    return (checkpoint / _TABLE).read_bytes() + repr(packs).encode()


def _worth_keeping(live: Mapping[Pack, int], all_live: int) -> set[Pack]:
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
    numbers = _read_table(checkpoint)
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
        # Writes cost more than copies, so pages that will lie side by side are gathered first.
        order = places.argsort()
        rows, places = rows[order], places[order]
        is_apart = (numpy.diff(places) != 1) | (places[1:] % FRAME_PAGES == 0)
        breaks = numpy.flatnonzero(is_apart) + 1
        for start, end in itertools.pairwise([0, *breaks.tolist(), len(rows)]):
            run = pages[rows[start:end]].reshape(-1).data
            offset = int(places[start]) * PAGE
            while run:  # A write is short only on a full disk, where the next one raises.
                written = os.pwrite(descriptor, run, offset)
                run, offset = run[written:], offset + written


def _pack_paths(checkpoint: Path) -> list[Path]:
    return sorted((checkpoint / SHARED).glob("*.pack"))
