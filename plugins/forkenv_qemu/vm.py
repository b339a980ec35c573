"""One running VM, booted or restored, put together from its parts."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path

import attrs

from forkenv import DriverError
from forkenv_qemu import command_line
from forkenv_qemu.activity import Activity
from forkenv_qemu.agent import Agent
from forkenv_qemu.dbus_display import DbusDisplay
from forkenv_qemu.host import choose_accelerator, find_qemu
from forkenv_qemu.image import Image
from forkenv_qemu.input import Inputs
from forkenv_qemu.keyboard import Keyboard
from forkenv_qemu.machine import Machine
from forkenv_qemu.options import Options
from forkenv_qemu.pacing import Pacer
from forkenv_qemu.screendump import Screendump
from forkenv_qemu.shell import Shell
from forkenv_qemu.storage import IMAGE, MEMORY, STATE, Storage

_BUILT_READY = "test -e /run/desktop-ready"
_READY_POLL_S = 0.25


@attrs.frozen
class Saved:
    """What a checkpoint holds beside its files."""

    machine_type: str
    accelerator: str
    image: dict[str, str]
    keyboard: Keyboard


class Vm:
    """Construct it, then `boot` or `restore` once. `close` is safe whatever came of that."""

    machine: Machine
    display: Screendump | DbusDisplay
    _saved: Saved

    def __init__(self, options: Options, workdir: Path) -> None:
        self._options = options
        self._open = contextlib.ExitStack()
        folder = Path(tempfile.mkdtemp(prefix="vm-", dir=workdir))
        self._open.callback(shutil.rmtree, folder, ignore_errors=True)
        self._storage = Storage(folder)

    def boot(self) -> None:
        options, image = self._options, Image.of(self._options)
        if not options.image:
            self._storage.keep_image(image.files().values())
        self._image = image = self._own_image()
        self._storage.start_empty(image.layout().size)
        accelerator = choose_accelerator(options.accelerator)
        self._launch(Saved("pc", accelerator, image.digests(), Keyboard()), restoring=False)
        # The exact version, which a later QEMU can still emulate.
        kind = self.machine.call("qom-get", {"path": "/machine", "property": "type"})
        self._saved = attrs.evolve(self._saved, machine_type=kind.removesuffix("-machine"))
        self._await_boot()

    def restore(self, saved: Saved, directory: Path) -> None:
        if saved.accelerator == "kvm" and choose_accelerator("auto") != "kvm":
            raise DriverError("this checkpoint was taken under KVM, which this machine cannot use")
        self._storage.start_from(directory)
        self._image = self._own_image()
        self._image.require_unchanged(saved.image)
        self._launch(saved, restoring=True)

    def save(self, directory: Path) -> Saved:
        self.machine.check()
        self._image.require_unchanged(self._saved.image)
        self._storage.save(self.machine, directory, self._options.memory_mb << 20)
        return attrs.evolve(self._saved, keyboard=attrs.evolve(self._keyboard))

    def settle(self, timeout: float, quiet_s: float | None = None) -> bool:
        quiet_s = quiet_s or self._options.quiet_s
        quiet = self._activity.await_quiet(quiet_s, timeout, self.display.frame)
        self.display.catch_up()
        return quiet

    def kill(self) -> None:
        """Begin to end, without waiting. `close` must follow."""
        if hasattr(self, "machine"):
            self.machine.kill()

    def close(self) -> None:
        self._open.close()

    def _own_image(self) -> Image:
        built = self._storage.folder / IMAGE
        return Image.of(self._options) if self._options.image else Image.built_in(built)

    def _launch(self, saved: Saved, restoring: bool) -> None:
        options, storage, folder = self._options, self._storage, self._storage.folder
        self._saved, self._keyboard = saved, attrs.evolve(saved.keyboard)
        dbus = options.chosen_display() == "dbus"
        memory = folder / MEMORY if restoring else None
        command = [
            find_qemu(),
            *command_line.disk(self._image, storage.frozen(), storage.top),
            *command_line.hardware(options, saved.accelerator, saved.machine_type, memory),
            *command_line.boot(options, self._image),
            *("-display", "dbus,p2p=yes" if dbus else "none"),
        ]
        dump = os.memfd_create("screendump")
        self._open.callback(os.close, dump)
        passed = [dump]
        with contextlib.ExitStack() as theirs:
            port, guest_port = socket.socketpair()
            self._open.enter_context(port)
            theirs.enter_context(guest_port)
            if options.has_agent:
                passed.append(guest_port.fileno())
                command += command_line.agent_port(passed[-1])
            if restoring:
                passed.append(theirs.enter_context((folder / STATE).open("rb")).fileno())
                command += ["-incoming", f"fd:{passed[-1]}"]
            self.machine = machine = Machine(
                command, passed, folder / "log", options.answer_timeout_s
            )
            self._open.callback(machine.close)
        machine.connect()
        machine.wait_until(lambda: machine.call("query-status")["running"], "the VM did not start")
        self.display = Screendump(machine, dump)
        if dbus:
            self.display = DbusDisplay(machine, self.display)
            self._open.callback(self.display.close)
            self.display.connect()
        self._activity = Activity(machine)
        self._agent = Agent(machine, port)
        self.shell = Shell(self._agent, options.cwd)
        virtio = options.devices == "virtio"
        self.inputs = Inputs(
            Pacer(machine, self._activity), self._keyboard, virtio, self.display.size
        )

    def _await_boot(self) -> None:
        options = self._options
        limit = f"within boot_timeout_s = {options.boot_timeout_s:g}"
        deadline = time.monotonic() + options.boot_timeout_s
        ready = options.ready or (_BUILT_READY if options.has_agent and not options.image else None)
        if options.has_agent:
            self._agent.synchronize(options.boot_timeout_s)
        while ready and (ran := self.shell.execute(ready, options.boot_timeout_s)).returncode:
            if time.monotonic() > deadline:
                raise self.machine.failure(f"`{ready}` did not succeed {limit}: {ran.failure()}")
            time.sleep(_READY_POLL_S)
        if not self.settle(deadline - time.monotonic(), None if ready else options.boot_quiet_s):
            raise self.machine.failure(f"the guest did not come to rest {limit}")
