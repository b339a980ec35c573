"""The `qemu` driver."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from forkenv import (
    ActionResult,
    CommandResult,
    DriverError,
    Input,
    Observation,
    RequirementError,
    Setup,
    Task,
    Traits,
    hookimpl,
)
from forkenv.kit import structure, unstructure
from forkenv_qemu import host
from forkenv_qemu.image import Image
from forkenv_qemu.keyboard import require_typeable
from forkenv_qemu.options import DEFAULT_BUILD, Options
from forkenv_qemu.starts import Slot, Start, start_key
from forkenv_qemu.storage import link_folder
from forkenv_qemu.vm import Saved, Vm

_CHECKPOINT_EVERY = 20
_SETUP_SETTLE_S = 30.0
_log = logging.getLogger("forkenv.qemu")


@attrs.define(eq=False, kw_only=True)
class Qemu(Options):
    """An x86-64 virtual machine whose checkpoints hold its memory and its disk."""

    _running: Vm | None = attrs.field(init=False, default=None)
    _start: Start | None = attrs.field(init=False, default=None)
    _known_quiet: bool = attrs.field(init=False, default=False)

    @hookimpl
    def capabilities(self) -> set[str]:
        always = {"visual_observation", "pointer_action", "keyboard_action", "snapshot_restore"}
        return always | ({"shell"} if self.has_agent else set())

    @hookimpl
    def traits(self) -> Traits:
        side_effects = "it has network access" if self.network else None
        return Traits(
            modalities=("screen",), checkpoint_every=_CHECKPOINT_EVERY, side_effects=side_effects
        )

    @hookimpl
    def preflight(self) -> str:
        description = host.describe_host(self.accelerator)
        if self.chosen_display() == "dbus":
            host.require_dbus_display(host.find_qemu())
        try:
            Image.of(self).layout()
        except DriverError as error:
            raise RequirementError(f"the base image cannot be used: {error}") from None
        return description

    @hookimpl
    def reset(self, task: Task, workdir: Path, setup: Setup) -> None:
        if not self.cache:
            self._boot(workdir)
            setup()
            return
        key = start_key(self, setup.key if task.setup else None)
        if self._start and self._start.key == key:
            self._restore(self._start.saved, self._start.directory, workdir)
        else:
            self._enter_start(key, workdir, setup if task.setup else None, task.id)
        self._known_quiet = True

    @hookimpl
    def observe(self) -> Observation:
        return {"screen": self._vm.display.frame()}

    @hookimpl
    def validate(self, action: Input) -> None:
        require_typeable(action)

    @hookimpl
    def act(self, action: Input) -> ActionResult | None:
        require_typeable(action)  # Set-up and interventions come here without `validate`.
        return self._vm.inputs.send(action)

    @hookimpl
    def settle(self, timeout: float) -> bool:
        # A start state was at rest when it was saved.
        return self._known_quiet or self._vm.settle(timeout)

    @hookimpl
    def checkpoint(self, directory: Path, just_reset: bool) -> Any:
        if just_reset and self._start:
            link_folder(self._start.directory, directory)
            return unstructure(self._start.saved)
        return unstructure(self._vm.save(directory))

    @hookimpl
    def restore(self, checkpoint: Any, directory: Path, workdir: Path) -> None:
        self._restore(structure(checkpoint, Saved), directory, workdir)

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._vm.shell.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._vm.shell.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._vm.shell.write_file(path, data)

    @hookimpl
    def close(self) -> None:
        vm, self._running, self._start = self._running, None, None
        if vm:
            vm.close()

    @property
    def _vm(self) -> Vm:
        self._known_quiet = False  # Whoever asks for the VM may stir it.
        if self._running is None:
            raise DriverError("no VM is running; reset or restore first")
        return self._running

    def _enter_start(self, key: str, workdir: Path, setup: Setup | None, task_id: str) -> None:
        """Restore a start state from the cache, or make it: the booted guest, or else a task's."""
        self._start = None
        name = self.image.name if self.image else self.build or DEFAULT_BUILD
        with Slot.held(key) as slot:
            was_cached = slot.is_filled
            if not was_cached and setup:
                self._enter_start(start_key(self, None), workdir, None, task_id)
                setup()
                self._vm.settle(_SETUP_SETTLE_S)
                slot.fill(self._vm, f"{name}, set up for {task_id}")
            elif not was_cached:
                self._boot(workdir)
                slot.fill(self._vm, f"{name}, booted")
            start = slot.copy_to(workdir / "start")
        if was_cached:
            self._restore(start.saved, start.directory, workdir)
        self._start = start

    def _boot(self, workdir: Path) -> None:
        slow = self.accelerator == "auto" and host.why_no_kvm()
        level = logging.WARNING if slow else logging.INFO
        _log.log(level, "Booting a VM on %s.", host.describe_host(self.accelerator))
        with self._replacing(workdir) as vm:
            vm.boot()

    def _restore(self, saved: Saved, directory: Path, workdir: Path) -> None:
        with self._replacing(workdir) as vm:
            vm.restore(saved, directory)

    @contextlib.contextmanager
    def _replacing(self, workdir: Path) -> Iterator[Vm]:
        """A new VM to start. The kernel takes the old one apart meanwhile."""
        old, self._running = self._running, Vm(self, workdir)
        try:
            if old:
                old.kill()
            yield self._vm
        finally:
            if old:
                old.close()
