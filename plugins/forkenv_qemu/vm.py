"""One running VM, booted or restored, put together from its parts."""

from __future__ import annotations

import contextlib
import copy
import logging
import os
import shutil
import socket
import tempfile
import time
import uuid
from pathlib import Path

import attrs

from forkenv import ActionResult, CommandResult, DriverError, Input, Settling
from forkenv.kit import PointerState, Settler, TimedInput
from forkenv_qemu.checkpoints.storage import IMAGE, MEMORY, Storage
from forkenv_qemu.display.dbus import DbusDisplay
from forkenv_qemu.display.screendump import Screendump
from forkenv_qemu.guest_agent.connection import GuestAgent
from forkenv_qemu.guest_agent.shell import Shell
from forkenv_qemu.images.image import Image
from forkenv_qemu.images.store import IMAGES
from forkenv_qemu.input.events import Inputs
from forkenv_qemu.input.keyboard import Keyboard, is_on_us_keyboard, keys_of
from forkenv_qemu.input.remapping import KeyBindings, KeyRemapper
from forkenv_qemu.input.throttle import Throttle
from forkenv_qemu.options import DEFAULT_BUILD, Options
from forkenv_qemu.process import command_line
from forkenv_qemu.process.activity import Activity
from forkenv_qemu.process.host import choose_accelerator, find_qemu
from forkenv_qemu.process.monitor import QemuProcess

_BUILT_READY = "test -e /run/desktop-ready"
_READY_POLL_S = 0.25
_log = logging.getLogger("forkenv.qemu")


@attrs.frozen
class VmState:
    """What a checkpoint holds beside its files."""

    machine_type: str
    accelerator: str
    image: dict[str, str]
    keyboard: Keyboard
    # Stored checkpoints have these two under these names.
    loans: KeyBindings = attrs.field(factory=KeyBindings)
    grip: PointerState = attrs.field(factory=PointerState)
    is_at_rest: bool = True
    generation_id: str | None = None
    """When it changes, the guest's kernel reseeds its random numbers. Older VMs have none."""


class Vm:
    """Construct it, then `boot` or `restore` once. `close` is safe whatever came of that."""

    qemu: QemuProcess
    display: Screendump | DbusDisplay
    _saved: VmState
    _input: TimedInput

    def __init__(self, options: Options, workdir: Path, prefers_bash: bool) -> None:
        self._options, self._prefers_bash = options, prefers_bash
        self.is_untouched_start = False
        """Whether this is a start state that was at rest. The first `settle` then needs no wait."""
        self._layout_may_have_changed = True
        self._open = contextlib.ExitStack()
        folder = Path(tempfile.mkdtemp(prefix="vm-", dir=workdir))
        self._open.callback(shutil.rmtree, folder, ignore_errors=True)
        self._storage = Storage(folder)

    @property
    def is_at_rest(self) -> bool:
        return self._saved.is_at_rest

    def boot(self) -> None:
        options, image = self._options, Image.of(self._options)
        if not options.image:
            IMAGES.require_sound(options.build or DEFAULT_BUILD)
            self._storage.keep_image(image.files().values())
        self._image = image = self._own_image()
        self._storage.start_empty(image.layout().size)
        accelerator = choose_accelerator(options.accelerator)
        fresh = VmState(
            "pc", accelerator, image.digests(), Keyboard(), generation_id=str(uuid.uuid4())
        )
        self._launch(fresh, restoring=False)
        # The exact version, which a later QEMU can still emulate.
        kind = self.qemu.call("qom-get", {"path": "/machine", "property": "type"})
        self._saved = attrs.evolve(self._saved, machine_type=kind.removesuffix("-machine"))
        self._await_boot()

    def restore(self, saved: VmState, directory: Path) -> None:
        if saved.accelerator == "kvm" and choose_accelerator("auto") != "kvm":
            raise DriverError("this checkpoint was taken under KVM, which this machine cannot use")
        self._storage.start_from(directory)
        self._image = self._own_image()
        self._image.require_unchanged(saved.image)
        self._launch(saved, restoring=True)

    def save(self, directory: Path) -> VmState:
        self.qemu.check()
        self._image.require_unchanged(self._saved.image)
        with self.qemu.pausing:
            self._storage.save(self.qemu, directory, self._options.memory_mb << 20)
        grip = self._input.timing.pointer()
        # The guest's clock stood still meanwhile, so for it the last click is as recent as it was.
        self._input = TimedInput(self._inputs.send, self._settler, grip)
        return copy.deepcopy(attrs.evolve(self._saved, grip=grip))

    def act(self, action: Input, hurried: bool) -> ActionResult | None:
        self.is_untouched_start = False
        if refusal := self._inputs.refusal(action):
            return refusal
        characters = [key for key in keys_of(action) if len(key) == 1]
        if self._remapper and characters:
            is_ascii = all(map(is_on_us_keyboard, characters))
            if self._layout_may_have_changed or not (hurried and is_ascii):
                self._remapper.read_layout()
                self._layout_may_have_changed = False
            self._remapper.prepare(characters)
        self.qemu.agent_input = "pending"
        self._input.perform(action, hurried)
        return None

    def execute(self, command: str, timeout: float) -> CommandResult:
        self.is_untouched_start, self._layout_may_have_changed = False, True
        return self.shell.execute(command, timeout)

    def settle(self, timeout: float, patient: bool = False) -> Settling:
        if self.is_untouched_start:
            self.is_untouched_start = False
            return Settling.quiet()
        self._input.timing.end_step()
        settling = Settling(*self._settler.settle(timeout, patient))
        self._saved = attrs.evolve(self._saved, is_at_rest=settling.how == "quiet")
        self.display.catch_up()
        if settling.how == "quiet" and self.qemu.agent_input == "pending":
            self.qemu.agent_input = "settled"
        return settling

    def kill(self) -> None:
        """Begin to end, without waiting. `close` must follow."""
        if hasattr(self, "qemu"):
            self.qemu.kill()

    def close(self) -> None:
        self._open.close()

    def _own_image(self) -> Image:
        built = self._storage.folder / IMAGE
        return Image.of(self._options) if self._options.image else Image.built_in(built)

    def _launch(self, saved: VmState, restoring: bool) -> None:
        options, storage, folder = self._options, self._storage, self._storage.folder
        self._saved = saved = copy.deepcopy(saved)  # Typing changes its keyboard and its bindings.
        dbus = options.chosen_display() == "dbus"
        memory = folder / MEMORY if restoring else None
        command = [
            find_qemu(),
            *command_line.disk(self._image, storage.frozen(), storage.top),
            *command_line.hardware(options, saved.accelerator, saved.machine_type, memory),
            *command_line.generation(saved.generation_id),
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
            if restoring:  # Through a socket, since QEMU 11 refuses a regular file.
                feed, incoming = socket.socketpair()
                self._open.enter_context(feed)
                passed.append(theirs.enter_context(incoming).fileno())
                command += ["-incoming", f"fd:{passed[-1]}"]
            self.qemu = qemu = QemuProcess(
                command, passed, folder / "log", options.answer_timeout_s
            )
            self._open.callback(qemu.close)
        qemu.connect()
        if restoring:  # Only now: an event from the resumed VM would upset the monitor's greeting.
            storage.feed_state(qemu, feed)
        qemu.wait_until(lambda: qemu.call("query-status")["running"], "the VM did not start")
        self.display = Screendump(qemu, dump)
        if dbus:
            self.display = DbusDisplay(qemu, self.display)
            self._open.callback(self.display.close)
            self.display.connect()
        self._agent = GuestAgent(qemu, port)
        self.shell = Shell(self._agent, options.cwd, self._prefers_bash)
        self._connect_input(saved)

    def _connect_input(self, saved: VmState) -> None:
        options = self._options
        activity = self._activity = Activity(self.qemu, self.display.frame)
        self._settler = Settler(
            activity.painted, activity.work, options.quiet_s, options.timer_s, activity.clock
        )
        self._throttle = Throttle(self.qemu, activity)
        self._remapper = None
        if options.takes_any_text:
            self._remapper = KeyRemapper(self.qemu, self.shell, saved.loans, self._await_keys_read)
        virtio = options.devices == "virtio"
        self._inputs = Inputs(
            self._throttle, saved.keyboard, self._remapper, virtio, self.display.size
        )
        self._input = TimedInput(self._inputs.send, self._settler, saved.grip)

    def _await_keys_read(self) -> None:
        self._throttle.await_read()
        if not self._settler.await_rest(self._options.quiet_s, self._options.answer_timeout_s):
            _log.warning("The guest may not have read its keys before spare ones were reused.")

    def _await_boot(self) -> None:
        options = self._options
        limit = f"within boot_timeout_s = {options.boot_timeout_s:g}"
        deadline = time.monotonic() + options.boot_timeout_s
        ready = options.ready or (_BUILT_READY if options.has_agent and not options.image else None)
        if options.has_agent:
            self._agent.synchronize(options.boot_timeout_s)
        while ready and (ran := self.shell.execute(ready, options.boot_timeout_s)).returncode:
            if time.monotonic() > deadline:
                raise self.qemu.failure(f"`{ready}` did not succeed {limit}: {ran.failure()}")
            time.sleep(_READY_POLL_S)
        quiet_s = max(options.quiet_s, options.timer_s) if ready else options.boot_quiet_s
        if not self._await_rest_or_endless_work(quiet_s, deadline):
            raise self.qemu.failure(f"the guest did not come to rest {limit}")
        self.display.catch_up()

    def _await_rest_or_endless_work(self, quiet_s: float, deadline: float) -> bool:
        """A system that never lets the processor rest has booted when it stops drawing."""
        shown, worked_s = None, 0.0
        while not self._settler.await_rest(quiet_s, timeout=2 * quiet_s + 1):
            if time.monotonic() > deadline:
                return False
            if (frame := self.display.frame()) is not shown:
                shown, worked_s = frame, self._activity.worked_s()
            elif self._activity.worked_s() - worked_s >= self._options.boot_quiet_s:
                _log.warning("The guest never rests. It is taken to have booted.")
                self._saved = attrs.evolve(self._saved, is_at_rest=False)
                break
        return True
