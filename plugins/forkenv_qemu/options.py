"""The driver's `[environment.options]`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal, cast, get_args

import attrs

from forkenv import Between, RequirementError
from forkenv.kit import Size, suggest

Display = Literal["screendump", "dbus"]
Seconds = Annotated[float, Between(0.001, 86400)]

DEFAULT_BUILD = "desktop"
DISPLAY_VARIABLE = "GYM_ANYTHING_QEMU_FAST_IO_BACKEND"


@attrs.define(eq=False, kw_only=True)
class Options:
    image: Path | None = None
    kernel: Path | None = None
    initrd: Path | None = None
    append: str | None = None
    build: str | None = None
    guest_agent: bool | None = None
    ready: str | None = None
    cwd: str = "/root"

    memory_mb: Annotated[int, Between(16, 1 << 20)] = 512
    cpus: Annotated[int, Between(1, 255)] = 1
    resolution: Size = (1920, 1080)
    devices: Literal["virtio", "legacy"] = "virtio"
    network: bool = False
    accelerator: Literal["auto", "kvm", "tcg"] = "auto"

    display: Display | None = None
    cache: bool = True
    quiet_s: Seconds = 0.1
    timer_s: Annotated[float, Between(0, 60)] = 0.3
    boot_quiet_s: Seconds = 5.0
    boot_timeout_s: Seconds = 600.0
    answer_timeout_s: Seconds = 60.0

    def __attrs_post_init__(self) -> None:
        if self.image and self.build:
            raise ValueError("give image, or the name of a build, but not both")
        if self.kernel and not self.image:
            raise ValueError("kernel needs image; a built image has its own")
        if self.image and not self.kernel and (self.initrd or self.append):
            raise ValueError("initrd and append need kernel")
        if self.initrd and not self.kernel:
            raise ValueError("initrd needs kernel")
        if self.ready and not self.has_agent:
            raise ValueError("ready is a command for the guest, and needs guest_agent = true")

    @property
    def has_agent(self) -> bool:
        return self.image is None if self.guest_agent is None else self.guest_agent

    @property
    def takes_any_text(self) -> bool:
        return self.image is None and self.has_agent

    def chosen_display(self) -> Display:
        """The option, or else Gym Anything's variable, or else the default."""
        name = self.display or os.environ.get(DISPLAY_VARIABLE, "").strip().lower() or "screendump"
        if name == "qmp":  # Gym Anything's name for it.
            return "screendump"
        if name not in get_args(Display):
            raise RequirementError(
                f'{DISPLAY_VARIABLE} is "{name}", which is not a display.'
                f" {suggest(name, get_args(Display))}"
            )
        return cast(Display, name)

    def network_backend(self) -> str | None:
        """QEMU's `-netdev`, whose id is "net", or None for a guest without a network card."""
        return "user,id=net" if self.network else None
