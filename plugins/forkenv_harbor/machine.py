"""The machine's table for a Harbor task, whether we run it or Harbor does."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# A container's files are on a disk, and a sandbox's are in its memory.
_FOR_FILES_MB = 4096
COMPOSE = "docker-compose.yaml"
_COMMAND = ["sh", "-c", "sleep infinity"]  # Harbor's, in place of the image's CMD.
_LOGS = {"VERIFIER_LOGS": "verifier", "AGENT_LOGS": "agent", "ARTIFACTS": "artifacts"}
# What Harbor tells a compose file. A folder that does not exist is mounted as an empty one.
_FOR_COMPOSE = {
    "CONTEXT_DIR": ".",
    "MAIN_IMAGE_NAME": "harbor-main",
    "CPUS": "1",
    "MEMORY": "2048M",
    "TEST_DIR": "/tests",
    **{f"ENV_{key}_PATH": f"/logs/{name}" for key, name in _LOGS.items()},
    **{f"HOST_{key}_PATH": f"./.logs/{name}" for key, name in _LOGS.items()},
}


def machine_table(
    folder: Path,
    docker_image: str | None,
    force_build: bool,
    memory_mb: int,
    variables: Mapping[str, str],
) -> dict[str, Any]:
    """`folder` is the task's environment/. `variables` are for its compose file."""
    dockerfile = folder / "Dockerfile"
    is_prebuilt = docker_image and not (force_build and dockerfile.exists())
    table = {
        "type": "gvisor",
        "memory_mb": memory_mb + _FOR_FILES_MB,
        "open_folders": [f"/logs/{name}" for name in _LOGS.values()],
    }
    if (folder / COMPOSE).exists():
        main: dict[str, Any] = {"command": _COMMAND}
        if is_prebuilt or dockerfile.exists():
            main |= {"image": docker_image} if is_prebuilt else {"build": "."}
        told = {**_FOR_COMPOSE, "PREBUILT_IMAGE_NAME": docker_image or "", **variables}
        compose = {"file": str(folder / COMPOSE), "within": str(folder.parent), "service": "main"}
        return table | {"compose": compose | {"defaults": main, "variables": told}}
    image: dict[str, Any] = {"dockerfile": str(dockerfile)}
    if is_prebuilt:
        image = {"base": f"docker://{docker_image}", "docker_defaults": True}
    return table | {"image": {"name": "harbor", **image}, "command": _COMMAND}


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
