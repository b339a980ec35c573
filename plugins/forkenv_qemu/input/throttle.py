"""Sending input no faster than the guest takes it.

QEMU drops an event without a word when a device's queue is full, and so does the guest's kernel
when its reader lags. So only a queue's worth is ever outstanding. Before more is sent, the queue
must be empty, and the guest must have gone idle or had the processor time to read it all.
"""

from __future__ import annotations

import time
from typing import Any, Literal

from forkenv_qemu.process.activity import Activity
from forkenv_qemu.process.command_line import SCREEN
from forkenv_qemu.process.monitor import QemuProcess, Refused

Device = Literal["keyboard", "tablet", "ps2", "usb"]

# In events. Virtio and evdev hold 64 entries, two to an event. PS/2 holds 16 bytes, up to three
# to a key event and four to a notch. The USB tablet holds 16 reports.
_ROOM: dict[Device, int] = {"keyboard": 16, "tablet": 16, "ps2": 4, "usb": 8}
_ENOUGH_WORK_S = 0.05
_USB_POLL_S = 0.01


class Throttle:
    def __init__(self, qemu: QemuProcess, activity: Activity) -> None:
        self._qemu = qemu
        self._activity = activity
        self._device: Device | None = None
        self._outstanding = 0
        self._capacity: dict[Device, int] = {}

    def is_driven(self, device: Device) -> bool:
        """Whether the guest has a driver running for a virtio device."""
        return device in self._capacity or self._free_slots(device) is not None

    def send(self, device: Device, events: list[dict[str, Any]]) -> None:
        # The guest reads its devices in any order, so one must finish before another starts.
        if device != self._device or self._outstanding + len(events) > _ROOM[device]:
            self.await_read()
        self._device = device
        self._outstanding += len(events)
        target = {"device": SCREEN} if device in ("tablet", "usb") else {}
        self._qemu.call("input-send-event", {"events": events, **target})

    def await_delivery(self) -> None:
        """Wait until the guest's kernel has taken all that was sent."""
        self._qemu.wait_until(self._is_empty, "the guest hangs: it took no input")

    def await_read(self) -> None:
        if not self._outstanding:
            return
        self.await_delivery()
        # The USB queue cannot be seen. It gives up one report each time that the guest polls it.
        for _ in range(self._outstanding if self._device == "usb" else 1):
            if self._device == "usb":
                time.sleep(_USB_POLL_S)
            self._await_idle()
        self._outstanding = 0

    def _await_idle(self) -> None:
        activity = self._activity
        enough = activity.worked_s() + _ENOUGH_WORK_S
        self._qemu.wait_until(
            lambda: activity.is_halted() or activity.worked_s() > enough, "the guest did not run"
        )

    def _is_empty(self) -> bool:
        if self._device == "ps2":  # The lowest bit of the controller's status: a byte is waiting.
            return not int(self._qemu.ask("i /b 0x64").split()[-1], 16) & 1
        if self._device in ("keyboard", "tablet"):
            return self._free_slots(self._device) == self._capacity.get(self._device)
        return True

    def _free_slots(self, device: Device) -> int | None:
        queue = {"path": f"/machine/peripheral/{device}/virtio-backend", "queue": 0}
        try:
            rings = self._qemu.call("x-query-virtio-queue-element", queue)
        except Refused:  # No driver has set the queue up, or the guest is rebooting.
            self._capacity.pop(device, None)
            return None
        free = int(rings["avail"]["idx"] - rings["used"]["idx"]) % (1 << 16)
        self._capacity[device] = max(free, self._capacity.get(device, 0))
        return free
