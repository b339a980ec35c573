"""What a manifest says to run an environment in its image."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from forkenv import SetupError, World
from forkenv_gym_anything.specs import EnvSpec, Table

VARIABLES = {
    "HOME": "/root",
    "USER": "root",
    "TMPDIR": "/tmp",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
}
_GUEST_FILES = (
    *("close_range.c", "docker.py", "firefox.sh", "packet_mode.c", "start.sh", "systemctl.py"),
)
_BOOT_TIMEOUT_S = 600
# What is written stays in memory, where their machine has a disk.
_FOR_FILES_MB = 2048


def chosen_image(overrides: Table | None) -> Table | None:
    """What the user says of our image. None unless they chose gvisor, and no image of their own."""
    chosen = (overrides or {}).get("environment", {}).get("machine")
    if not isinstance(chosen, Mapping) or chosen.get("type") != "gvisor":
        return None
    image = chosen.get("image", {})
    return dict(image) if isinstance(image, Mapping) and image.keys() <= {"base"} else None


def machine(env: EnvSpec, recipe: Table) -> Table:
    table: Table = {"type": "gvisor", "user": "root", "image": recipe, "entrypoint": []}
    if env.resources.mem_gb:
        table["memory_mb"] = round(env.resources.mem_gb * 1024) + _FOR_FILES_MB
    if env.resources.net:
        table["network"] = "public"
    return table


def boot(world: World, containers: dict[str, str] | None = None) -> None:
    """The first set-up step: it starts the desktop's session and the services."""
    if containers:
        world.write_file("/var/lib/forkenv/containers.json", json.dumps(containers).encode())
    for name in _GUEST_FILES:
        world.write_file(f"/var/lib/forkenv/{name}", Path(__file__).with_name(name).read_bytes())
    ran = world.execute("cd /var/lib/forkenv && sh -e start.sh", _BOOT_TIMEOUT_S)
    if ran.returncode:
        raise SetupError(ran.failure())
