"""Taking the guest's memory out of QEMU's migration stream.

A stream may leave pages out, and the VM that loads it keeps what it had there. So a checkpoint is
a file of memory, which any number of VMs map privately, and a stream that holds the devices and
only the pages which differ from that file. The layout is that of QEMU's migration/ram.c, which
stays fixed so that VMs can migrate between versions.
"""

from __future__ import annotations

import mmap
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from forkenv import DriverError
from forkenv_qemu.process.command_line import RAM_BLOCK

PAGE = 4096
_ZEROS = bytes(PAGE)
_MAGIC = b"QEVM\0\0\0\3"
# The kinds of section. Memory comes as a start, some parts and an end. The devices follow.
_START, _PART, _END, _DEVICE = b"\1", b"\2", b"\3", b"\4"
_CONFIGURATION, _COMMAND, _FOOTER = b"\7", b"\x08", b"\x7e"
# The flags in the low bits of a page's offset.
_ZERO, _SIZES, _DATA, _LAST, _SAME_BLOCK = 0x02, 0x04, 0x08, 0x10, 0x20
_RAM = RAM_BLOCK.encode()


def write_whole(stream: BinaryIO, state: Path, memory: Path, size: int) -> None:
    """Put all of the memory in a new sparse file, and the rest of `stream` in `state`."""
    with state.open("wb") as rest, memory.open("wb") as file:
        file.truncate(size)

        def divert(offset: int, page: bytes) -> bool:
            if page is not _ZEROS:
                if file.tell() != offset:
                    file.seek(offset)
                file.write(page)
            return True

        _Filter(stream, rest, divert).run()


def write_changes(stream: BinaryIO, state: Path, memory: Path) -> int:
    """Copy `stream` to `state` without the pages that `memory` has. Returns the bytes changed."""
    with (
        state.open("wb") as rest,
        memory.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as base,
    ):
        return PAGE * _Filter(stream, rest, lambda at, page: base[at : at + PAGE] == page).run()


class _Filter:
    """Copies the stream of a paused VM, but for the pages of main memory that `drop` accepts."""

    def __init__(
        self, source: BinaryIO, target: BinaryIO, drop: Callable[[int, bytes], bool]
    ) -> None:
        self._source, self._target, self._drop = source, target, drop
        self._block = b""
        self._kept = 0

    def run(self) -> int:
        """Returns how many pages of main memory were kept."""
        _expect(self._copy(8) == _MAGIC, "its header")
        _expect(self._copy(1) == _CONFIGURATION, "its first section")
        self._copy(int.from_bytes(self._copy(4)))
        while self._section() != _END:
            pass
        # Were more memory to follow, it would name no block, or one that we have dropped.
        while (kind := self._copy(1)) == _COMMAND:
            self._command()
        _expect(kind == _DEVICE, f"a section of kind {kind[0]} after the memory")
        shutil.copyfileobj(self._source, self._target)
        return self._kept

    def _section(self) -> bytes:
        """Copy one section that comes before the devices, and return its kind."""
        kind = self._copy(1)
        if kind == _COMMAND:  # QEMU 10 announces the last of the memory with one.
            self._command()
            return kind
        _expect(kind in (_START, _PART, _END), f"a section of kind {kind[0]} among the memory")
        self._copy(4)  # The section's number.
        if kind == _START:
            name = self._copy(self._copy(1)[0])
            _expect(name == b"ram", f"a section named {name!r}")
            self._copy(8)  # Its instance and version.
        self._pages()
        _expect(self._copy(5).startswith(_FOOTER), "the end of a section")
        return kind

    def _command(self) -> None:
        self._copy(2)
        self._copy(int.from_bytes(self._copy(2)))

    def _pages(self) -> None:
        read, drop = self._source.read, self._drop
        while True:
            header = read(8)
            if len(header) < 8:
                raise EOFError
            word = int.from_bytes(header)
            flags = word & (PAGE - 1)
            offset, kind = word - flags, flags & ~_SAME_BLOCK
            if kind not in (_ZERO, _DATA):
                self._target.write(header)
                if kind == _LAST:
                    return
                _expect(kind == _SIZES, f"a page with the flags {flags:#x}")
                self._block_sizes(offset)
                continue
            if not flags & _SAME_BLOCK:
                self._block = read(int.from_bytes(read(1)))
            payload = read(PAGE if kind == _DATA else 1)
            if self._block == _RAM:
                if drop(offset, payload if kind == _DATA else _ZEROS):
                    continue
                self._kept += 1
            # Each page names its block, since the one that did may have been dropped.
            name = bytes([len(self._block)]) + self._block
            self._target.write((offset | kind).to_bytes(8) + name + payload)

    def _block_sizes(self, total: int) -> None:
        while total > 0:
            self._copy(self._copy(1)[0])
            total -= int.from_bytes(self._copy(8))

    def _copy(self, count: int) -> bytes:
        data = self._source.read(count)
        if len(data) < count:
            raise EOFError
        self._target.write(data)
        return data


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise DriverError(
            "the VM was not saved: this QEMU writes a migration stream of a form that forkenv"
            f" does not know ({what})"
        )
