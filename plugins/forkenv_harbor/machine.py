"""The machine's table for a Harbor task, whether we run it or Harbor does."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# A container's files are on a disk, and a sandbox's are in its memory.
_FOR_FILES_MB = 4096


def machine_table(
    folder: Path, docker_image: str | None, force_build: bool, memory_mb: int
) -> dict[str, Any]:
    """`folder` is the task's environment/."""
    dockerfile = folder / "Dockerfile"
    image: dict[str, Any] = {"dockerfile": str(dockerfile)}
    if docker_image and not (force_build and dockerfile.exists()):
        image = {"base": f"docker://{docker_image}", "docker_defaults": True}
    return {
        "type": "gvisor",
        "image": {"name": "harbor", **image},
        "command": ["sh", "-c", "sleep infinity"],  # Harbor's, in place of the image's CMD.
        "memory_mb": memory_mb + _FOR_FILES_MB,
    }


def network_rule(mode: str, allowed_hosts: Sequence[str]) -> str | list[str]:
    """Raises `ValueError` for what we do not support."""
    if mode != "allowlist":
        return "public" if mode == "public" else []
    return [_host(entry) for entry in allowed_hosts]


def _host(entry: str) -> str:
    if "/" in entry:
        raise ValueError("a range of addresses")
    try:
        address = ipaddress.ip_address(entry)
    except ValueError:
        is_here = entry.lower().rstrip(".").rpartition(".")[2] == "localhost"
    else:
        is_here = not address.is_global
    if is_here:  # In a container it would mean that container, or its own network.
        raise ValueError("a private address, which would be this computer's")
    return f"[{entry}]" if ":" in entry else entry
