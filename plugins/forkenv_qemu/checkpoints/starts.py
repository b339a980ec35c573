"""Start states: a booted guest, and the same after a task's set-up, each made once and cached."""

from __future__ import annotations

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import attrs

from forkenv.kit import structure, unstructure
from forkenv_qemu.checkpoints.storage import link_folder
from forkenv_qemu.images.cache import cache
from forkenv_qemu.images.image import Image
from forkenv_qemu.options import Options
from forkenv_qemu.process.host import choose_accelerator, find_qemu, version
from forkenv_qemu.vm import Vm, VmState

_FORMAT = 2
_FILES, _SAVED = "files", "saved.json"
# The image counts by its content and the accelerator by what was chosen; the rest shape no guest.
_NOT_IN_KEY = {
    *("image", "kernel", "initrd", "build", "accelerator"),
    *("display", "cache", "quiet_s", "timer_s"),
}


@attrs.frozen
class Start:
    """A start state in a driver's own folder, where pruning the cache cannot reach it."""

    key: str
    saved: VmState
    directory: Path


def start_key(options: Options, setup_key: str | None) -> str:
    shaping = {
        name: getattr(options, name)
        for name in attrs.fields_dict(Options)
        if name not in _NOT_IN_KEY and not name.endswith("timeout_s")
    }
    host = version(find_qemu()), choose_accelerator(options.accelerator)
    identity = _FORMAT, Image.of(options).digests(), bool(options.image), shaping, host, setup_key
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:20]


@attrs.frozen
class Slot:
    """One key's place in the cache."""

    entry: Path

    @classmethod
    @contextlib.contextmanager
    def held(cls, key: str) -> Iterator[Slot]:
        """Others who want the same key wait here, so that it is made only once."""
        with cache.locked(entry := cache.starts() / key):
            yield cls(entry)

    @property
    def is_filled(self) -> bool:
        return self.entry.exists()

    def fill(self, vm: Vm, about: str) -> None:
        with cache.writing(self.entry, about) as folder:
            (folder / _FILES).mkdir()
            (folder / _SAVED).write_text(json.dumps(unstructure(vm.save(folder / _FILES))))

    def copy_to(self, directory: Path) -> Start:
        shutil.rmtree(directory, ignore_errors=True)
        link_folder(self.entry / _FILES, directory)
        (self.entry / cache.ABOUT).touch()
        saved: VmState = structure(json.loads((self.entry / _SAVED).read_text()), VmState)
        return Start(self.entry.name, saved, directory)
