"""The `osworld` driver's `[environment.options]`."""

from __future__ import annotations

import urllib.parse
from pathlib import Path
from typing import Annotated

import attrs

from forkenv import Between
from forkenv.kit import Size

PORTS = {"server_port": 5000, "chromium_port": 9222, "vlc_port": 8080}
"""Where a guest listens, under the SDK's names."""


def _is_url(text: str) -> None:
    url = urllib.parse.urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError('expected a URL such as "http://127.0.0.1:5000"')


@attrs.define(eq=False, kw_only=True)
class OSWorldOptions:
    endpoint: Annotated[str, _is_url] | None = None
    """A guest service that is running already."""

    # Or a VM from the SDK. These are `DesktopEnv`'s own parameters.
    provider_name: str | None = None
    region: str | None = None
    path_to_vm: str | None = None
    snapshot_name: str = "init_state"
    screen_size: Size = (1920, 1080)
    headless: bool = True
    enable_proxy: bool = False
    task_config: Path | None = None
    """A task file for the SDK to set up, and to judge for a verifier of type "driver"."""

    sdk_python: str | None = None
    """The interpreter that has the SDK. Default: this one."""
    client_password: str | None = attrs.field(default=None, repr=False)
    timeout_s: Annotated[float, Between(0.1, 3600)] = 60.0
    quiet_ms: Annotated[float, Between(1, 10_000)] = 200.0
