"""The parts of which an episode is made. `old_runs.py` replaces some, to replay an old run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from forkenv_playwright.acting.inputs import InputDevices
from forkenv_playwright.network.server_data import ServerData
from forkenv_playwright.observing.observer import Observer
from forkenv_playwright.observing.state import StateReader
from forkenv_playwright.settling.pacing import Pacing


@attrs.frozen(eq=False)
class Parts:
    devices: type[InputDevices] = InputDevices
    pacing: type[Pacing] = Pacing
    observer: type[Observer] = Observer
    state: type[StateReader] = StateReader
    server_data: type[ServerData] = ServerData
    scripts: tuple[str, ...] = ()
    """Further files of the `page` folder, which replace functions of the others."""
    context_options: Mapping[str, Any] = {"permissions": ["clipboard-read", "clipboard-write"]}
    site_reaches_loopback: bool = False
    """Whether a site without `allow_hosts` may use every port of this computer."""
