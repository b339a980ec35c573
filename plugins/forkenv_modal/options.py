"""The `modal` driver's `[environment.options]`."""

from __future__ import annotations

from typing import Annotated

import attrs

from forkenv import Between
from forkenv.kit import Mount, Regex, Size

HOME = "/home/user"
_DAY_S = 24 * 3600


@attrs.define(eq=False, kw_only=True)
class ModalOptions:
    # The desktop. These mean what they do under `x11`, so that one manifest serves both.
    size: Size = (1280, 800)
    launch: tuple[str, ...] = ()
    wait_for: tuple[Regex, ...] = ()
    env: dict[str, str] = attrs.field(factory=dict)
    network: bool = False
    mounts: tuple[Mount, ...] = ()
    quiet_ms: Annotated[float, Between(1, 10_000)] = 40.0
    timer_ms: Annotated[float, Between(0, 60_000)] = 300.0
    start_timeout_s: Annotated[float, Between(0.1, 3600)] = 120.0
    vnc: bool = False
    vnc_port: Annotated[int, Between(0, 65535)] = 0

    # The image.
    image: str | None = None
    """The registry tag of a Debian or Ubuntu image. Default: Modal's slim Debian."""
    apt: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    cache_setup: bool = False
    """Off unless asked for, since it leaves all that set-up wrote with Modal."""

    # The sandbox.
    app: str = "forkenv"
    cpu: Annotated[float, Between(0.125)] | None = None
    memory_mb: Annotated[int, Between(128)] | None = None
    region: str | None = None
    lifetime_s: Annotated[int, Between(1, _DAY_S)] = 3600
    idle_timeout_s: Annotated[float, Between(0.1, _DAY_S)] = 300.0
    """How long the sandbox outlives its last connection."""
    reconnect_timeout_s: Annotated[float, Between(0.1, 3600)] = 30.0
