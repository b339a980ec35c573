"""The OCI bundle that tells runsc what to mount and what to start."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from forkenv_gvisor.filesystem import interpreter
from forkenv_gvisor.filesystem.layout import Bind, system_links
from forkenv_gvisor.guest import boot
from forkenv_gvisor.images.store import Image

# For the first process, and for the guest if it is root. They count only inside the sandbox.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL"),
        *("NET_BIND_SERVICE", "SETGID", "SETUID", "SYS_CHROOT"),
        *("SETPCAP", "SYS_ADMIN"),  # `boot.py` gives these up before it starts the guest.
    )
]
_OPEN_FILES = 65536


def boot_source() -> str:
    """The program that a sandbox starts with."""
    return Path(boot.__file__).read_text(encoding="utf-8")


def write_bundle(
    folder: Path, binds: Sequence[Bind], emptied: Sequence[str], image: Image | None
) -> None:
    (folder / "root").mkdir()
    (folder / "root").chmod(0o755)
    annotations = {}
    python = [sys.executable]
    if image:
        interpreter.write_environment(folder / "venv")
        binds = [*binds, Bind("", folder / "venv", interpreter.VENV)]
        python = interpreter.command()
        settings = {"source": str(image.file), "type": "erofs", "overlay": "memory"}
        annotations = {f"dev.gvisor.spec.rootfs.{key}": value for key, value in settings.items()}
    else:
        for name, target in system_links().items():
            (folder / "root" / name.lstrip("/")).symlink_to(target)
    mounts = [
        {"destination": "/proc", "type": "proc"},
        *(_empty(path, "1777") for path in ("/tmp", "/dev/shm")),
        *(_empty(path, "755") for path in emptied),
        *map(_bound, binds),
    ]
    specification = {
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "hostname": "sandbox",
        "annotations": annotations,
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": [*python, "-P", "-c", boot_source()],
            "cwd": "/",
            "env": ["HOME=/root", "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": _OPEN_FILES, "hard": _OPEN_FILES}],
        },
        "mounts": sorted(mounts, key=lambda mount: len(mount["destination"])),
        "linux": {"namespaces": [{"type": t} for t in ("pid", "network", "ipc", "uts", "mount")]},
    }
    (folder / "config.json").write_text(json.dumps(specification))


def _empty(path: str, mode: str) -> dict[str, Any]:
    return {"destination": path, "type": "tmpfs", "options": [f"mode={mode}"]}


def _bound(bind: Bind) -> dict[str, Any]:
    # runsc lays its memory over a mount that is not read-only, and never writes to the source.
    # So the first process can take keys out of /etc, and give it accounts of its own.
    access = "rw" if bind.target == "/etc" else "ro"
    return {
        "destination": bind.target,
        "source": str(bind.source),
        "type": "bind",
        "options": ["rbind", access],
    }
