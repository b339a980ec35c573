"""The `qemu` driver."""

from __future__ import annotations

import contextlib
import logging
import shutil
import uuid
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
    Settling,
    Setup,
    Task,
    Traits,
    hookimpl,
)
from forkenv.kit import structure, unstructure
from forkenv_qemu.checkpoints.starts import STARTS, Start, start_key
from forkenv_qemu.checkpoints.storage import link_folder
from forkenv_qemu.images.image import Image
from forkenv_qemu.input.keyboard import require_typeable
from forkenv_qemu.options import DEFAULT_BUILD, Options
from forkenv_qemu.process import host
from forkenv_qemu.vm import Vm, VmState

_CHECKPOINT_EVERY = 20
_SETTLE_TIMEOUT_S = 30.0  # Under software emulation, a dialog can take many seconds to open.
_SETUP_SETTLE_S = 60.0
_NOT_COVERED = ("the guest's memory", "files that the state does not read")
_log = logging.getLogger("forkenv.qemu")


@attrs.define(eq=False, kw_only=True)
class Qemu(Options):
    """An x86-64 virtual machine whose checkpoints hold its memory and its disk."""

    _running: Vm | None = attrs.field(init=False, default=None)
    _start: Start | None = attrs.field(init=False, default=None)
    _is_in_cached_start: bool = attrs.field(init=False, default=False)
    _prefers_bash: bool = attrs.field(init=False, default=True)

    @hookimpl
    def capabilities(self) -> set[str]:
        always = {"visual_observation", "pointer_action", "keyboard_action", "snapshot_restore"}
        return {*always, "shell"} if self.has_agent else always

    @hookimpl
    def traits(self, machine: str = "local") -> Traits:
        # Here and not in `preflight`, which a machine with an image of its own runs only inside.
        if machine != "local":
            raise RequirementError(
                f'a VM is a machine of its own, and is saved whole; it cannot run in "{machine}".'
                ' Set machine = "local".'
            )
        side_effects = "it has network access" if self.network else None
        return Traits(
            modalities=("screen",),
            checkpoint_every=_CHECKPOINT_EVERY,
            side_effects=side_effects,
            settle_timeout_s=_SETTLE_TIMEOUT_S,
            not_covered=_NOT_COVERED,
            any_thread=True,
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
    def reset(self, task: Task, workdir: Path, setup: Setup, run_format: int = 1) -> None:
        self._note_format(run_format)
        if not self.cache:
            self._boot(workdir)
            setup()
        elif not task.setup:
            self._enter_start(workdir)
        elif setup.is_cacheable:
            self._enter_start(workdir, setup, f"set up for {task.id}")
        else:
            self._enter_start(workdir, reseed=True)
            setup()
        self._is_in_cached_start = self.cache and (setup.is_cacheable or not task.setup)
        self._vm.is_untouched_start = self._is_in_cached_start and self._vm.is_at_rest
        self._vm.qemu.agent_input = "none"  # Any so far was the set-up's.

    @hookimpl
    def observe(self) -> Observation:
        return {"screen": self._vm.display.frame()}

    @hookimpl
    def validate(self, action: Input) -> None:
        if not self.takes_any_text:
            require_typeable(action)

    @hookimpl
    def act(self, action: Input, hurried: bool = False) -> ActionResult | None:
        self.validate(action)  # Set-up and interventions come here without that.
        return self._vm.act(action, hurried)

    @hookimpl
    def settle(self, timeout: float, patient: bool = False) -> Settling:
        return self._vm.settle(timeout, patient)

    @hookimpl
    def checkpoint(self, directory: Path, just_reset: bool) -> Any:
        if just_reset and self._start and self._is_in_cached_start:
            link_folder(self._start.directory, directory)
            return unstructure(self._start.state)
        return unstructure(self._vm.save(directory))

    @hookimpl
    def restore(self, checkpoint: Any, directory: Path, workdir: Path, run_format: int = 1) -> None:
        self._note_format(run_format)
        self._restore(structure(checkpoint, VmState), directory, workdir)

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._vm.execute(command, timeout)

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
        if self._running is None:
            raise DriverError("no VM is running; reset or restore first")
        return self._running

    def _note_format(self, run_format: int) -> None:
        """A run of format 1 gave its commands to /bin/sh. They must print the same again.

        No checkpoint can tell us: such a run may resume by replay alone, and those that the next
        release added to it look like any other.
        """
        self._prefers_bash = run_format > 1

    def _enter_start(
        self, workdir: Path, setup: Setup | None = None, about: str = "booted", reseed: bool = False
    ) -> None:
        """Restore a start state, or else make and cache it: the booted guest, after any `setup`.

        With `reseed`, the guest does not draw the random numbers of the start's other copies.
        """
        key = start_key(self, (setup.key, self._prefers_bash) if setup else None)
        if not (self._start and self._start.key == key):
            with STARTS.held(key) as cached:
                is_new = not cached.is_sound()
                if is_new and setup:
                    self._enter_start(workdir)
                    setup()
                    self._vm.settle(_SETUP_SETTLE_S, patient=True)
                elif is_new:
                    self._boot(workdir)
                self._start, directory = None, workdir / "start"
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                if is_new:
                    state = self._vm.save(directory)
                    name = self.image.name if self.image else self.build or DEFAULT_BUILD
                    cached.fill(directory, unstructure(state), f"{name}, {about}")
                else:
                    state = structure(cached.copy_to(directory), VmState)
            self._start = Start(key, state, directory)
            if is_new:
                return
        state = self._start.state
        if reseed:
            state = attrs.evolve(state, generation_id=str(uuid.uuid4()))
        self._restore(state, self._start.directory, workdir)

    def _boot(self, workdir: Path) -> None:
        slow = self.accelerator == "auto" and host.why_no_kvm()
        level = logging.WARNING if slow else logging.INFO
        _log.log(level, "Booting a VM on %s.", host.describe_host(self.accelerator))
        with self._replacing(workdir) as vm:
            vm.boot()

    def _restore(self, saved: VmState, directory: Path, workdir: Path) -> None:
        with self._replacing(workdir) as vm:
            vm.restore(saved, directory)

    @contextlib.contextmanager
    def _replacing(self, workdir: Path) -> Iterator[Vm]:
        """A new VM to start. The kernel takes the old one apart meanwhile."""
        old, self._running = self._running, Vm(self, workdir, self._prefers_bash)
        try:
            if old:
                old.kill()
            yield self._vm
        finally:
            if old:
                old.close()
