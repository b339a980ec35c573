"""A VM's files, and how they become a checkpoint.

    memory      the guest's memory at some earlier time; shared by many checkpoints
    state       the devices, and the pages that differ from `memory`
    layer-N     frozen writes to the disk, oldest first; shared too
    top         the writes since the last layer
    image/      a built image, so that the checkpoint outlives the cache

All but `state` and `top` are hard links, so a checkpoint costs about what changed.
"""

from __future__ import annotations

import contextlib
import shutil
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from forkenv import DriverError
from forkenv.kit import link_or_copy
from forkenv_qemu.checkpoints import migration
from forkenv_qemu.process.host import qemu_img
from forkenv_qemu.process.monitor import QemuProcess

MEMORY, STATE, TOP, IMAGE = "memory", "state", "top", "image"
# Beyond these, copying the changes at each checkpoint and restore costs more than starting afresh.
_LARGEST_TOP = 32 << 20
_LARGEST_CHANGED_SHARE = 1 / 8
_UNLIMITED = 1 << 50


def link_folder(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)


class Storage:
    """`folder` has a checkpoint's layout, and belongs to one VM."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.top = folder / "overlay"

    def start_empty(self, disk_size: int) -> None:
        _new_overlay(self.top, disk_size)

    def start_from(self, checkpoint: Path) -> None:
        link_folder(checkpoint, self.folder)
        shutil.copyfile(checkpoint / TOP, self.top)

    def keep_image(self, files: Iterable[Path]) -> None:
        (self.folder / IMAGE).mkdir()
        for file in files:
            link_or_copy(file, self.folder / IMAGE / file.name)

    def feed_state(self, qemu: QemuProcess, feed: socket.socket) -> None:
        """Send the checkpoint's stream to a QEMU that waits for one."""
        feed.settimeout(qemu.timeout)
        with feed, (self.folder / STATE).open("rb") as state:
            try:
                feed.sendfile(state)
            except (ConnectionError, TimeoutError):
                raise qemu.failure("QEMU did not take the saved state", lost=True) from None

    def frozen(self) -> list[Path]:
        return sorted(self.folder.glob("layer-*"))

    def save(self, qemu: QemuProcess, target: Path, memory_size: int) -> None:
        memory = self.folder / MEMORY
        if memory.exists():
            with self._paused(qemu, target) as stream:
                changed = migration.write_changes(stream, target / STATE, memory)
            if changed > memory_size * _LARGEST_CHANGED_SHARE:
                memory.unlink()
        if not memory.exists():
            unfinished = memory.with_suffix(".partial")  # Later saves would trust half a file.
            with self._paused(qemu, target) as stream:
                migration.write_whole(stream, target / STATE, unfinished, memory_size)
            unfinished.rename(memory)
        for file in (memory, *self.frozen()):
            link_or_copy(file, target / file.name)
        if (self.folder / IMAGE).exists():
            link_folder(self.folder / IMAGE, target / IMAGE)

    @contextlib.contextmanager
    def _paused(self, qemu: QemuProcess, target: Path) -> Iterator[BinaryIO]:
        """Yield the VM's migration stream, and save its disk as of the same instant."""
        qemu.call("stop")
        if self.top.stat().st_size > _LARGEST_TOP:
            self._freeze_top(qemu)
        qemu.call("migrate-set-parameters", {"max-bandwidth": _UNLIMITED})
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb", buffering=1 << 20) as stream:
            with theirs:
                qemu.hand_over("state", theirs.fileno())
            ours.settimeout(qemu.timeout)
            qemu.call("migrate", {"uri": "fd:state"})
            try:
                yield cast(BinaryIO, stream)
            except (EOFError, TimeoutError):
                _has_migrated(qemu)
                raise qemu.failure("QEMU stopped sending the VM's state") from None
            except (DriverError, OSError):  # We cannot read it or keep it, but the VM is sound.
                ours.shutdown(socket.SHUT_RDWR)
                _abandon_migration(qemu)
                raise
        qemu.wait_until(lambda: _has_migrated(qemu), "QEMU did not finish saving")
        shutil.copyfile(self.top, target / TOP)
        qemu.call("cont")

    def _freeze_top(self, qemu: QemuProcess) -> None:
        (disk,) = (device["inserted"] for device in qemu.call("query-block"))
        number = len(self.frozen())
        new_top = self.folder / f"overlay-{number}"
        _new_overlay(new_top, disk["image"]["virtual-size"])
        request = {
            "node-name": disk["node-name"],
            "snapshot-node-name": f"above{number}",
            "snapshot-file": str(new_top),
            "format": "qcow2",
            "mode": "existing",
        }
        qemu.call("blockdev-snapshot-sync", request)
        link_or_copy(self.top, self.folder / f"layer-{number:04}")
        self.top = new_top


def _new_overlay(path: Path, size: int) -> None:
    qemu_img("create", "-f", "qcow2", path, str(size))


def _abandon_migration(qemu: QemuProcess) -> None:
    def has_ended() -> bool:
        return qemu.call("query-migrate")["status"] in ("completed", "failed", "cancelled")

    qemu.call("migrate_cancel")
    qemu.wait_until(has_ended, "QEMU did not stop saving")
    qemu.call("cont")


def _has_migrated(qemu: QemuProcess) -> bool:
    progress = qemu.call("query-migrate")
    if progress["status"] == "failed":
        raise qemu.failure(f"QEMU could not save the VM: {progress.get('error-desc', '')}")
    return bool(progress["status"] == "completed")
