"""The OCI bundle that tells runsc what to mount and what to start.

From release 20241104 on, a restore compares this with the bundle of the save. So apart from the
sources of mounts, it holds nothing that depends on where or by which forkenv it is written.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import attrs

from forkenv.kit import GuestCode, link_or_copy
from forkenv_gvisor.filesystem import interpreter
from forkenv_gvisor.filesystem.layout import Layout
from forkenv_gvisor.filesystem.system import Bind, environment_file, open_to_all, system_links
from forkenv_gvisor.guest import boot

CREATED, GO_ON = "created", "go-on"
"""Named pipes. runsc writes to the first once its kernel runs, and then waits on the second."""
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
_IMAGE = "root.erofs"
_STRANGER = 2_000_000_000


def boot_source() -> str:
    """The program that a sandbox starts with."""
    return GuestCode(boot.__name__).as_text()


def first_command(has_image: bool) -> tuple[str, ...]:
    python = interpreter.command() if has_image else [sys.executable]
    return (*python, "-P", "-c", "import os; exec(os.environ['FORKENV_BOOT'])")


def write_bundle(folder: Path, layout: Layout, image: Path | None, command: tuple[str, ...]) -> str:
    """Returns shell text to run before runsc, which must itself run in `folder`."""
    _write_root(folder / "root", is_used=image is None)
    binds, mounting = _with_replaced_files(folder, layout)
    annotations = {}
    if image:
        interpreter.write_environment(
            folder / "venv", command[: command.index("-P")], layout.targets
        )
        binds = [*binds, Bind("", folder / "venv", interpreter.VENV)]
        (folder / _IMAGE).symlink_to(image)
        settings = {"source": f"/proc/self/cwd/{_IMAGE}", "type": "erofs", "overlay": "memory"}
        annotations = {f"dev.gvisor.spec.rootfs.{key}": value for key, value in settings.items()}
    for pipe in (CREATED, GO_ON):
        os.mkfifo(folder / pipe)
    wait = f'cat > "$0/{CREATED}" && read -r _ < "$0/{GO_ON}"'
    mounts = [
        {"destination": "/proc", "type": "proc"},
        *(_empty(path, "1777") for path in ("/tmp", "/dev/shm")),
        *(_bound(bind, bind.target in layout.overlaid) for bind in binds),
        *(_empty(path, "755") for path in layout.emptied),
    ]
    specification = {
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "hostname": "sandbox",
        "annotations": annotations,
        "hooks": {"createRuntime": [{"path": "/bin/sh", "args": ["sh", "-c", wait, str(folder)]}]},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": command,
            "cwd": "/",
            "env": [
                *("HOME=/root", "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1"),
                f"FORKENV_BOOT={boot_source()}",
            ],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": _OPEN_FILES, "hard": _OPEN_FILES}],
        },
        "mounts": sorted(mounts, key=lambda mount: len(mount["destination"])),
        "linux": _namespaces(),
    }
    (folder / "config.json").write_text(json.dumps(specification))
    return mounting


def _with_replaced_files(folder: Path, layout: Layout) -> tuple[list[Bind], str]:
    """The binds, and the commands that lay a checkpoint's older files over their sources."""
    binds, commands = [], []
    for number, bind in enumerate(layout.binds):
        if bind.role not in layout.replaced and bind.role not in layout.python:
            binds.append(bind)
            continue
        older, present, both = (f"{part}-{number}" for part in ("older", "present", "both"))
        (folder / older).mkdir()
        for name, kept in layout.replaced.get(bind.role, {}).items():
            (folder / older / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(kept, folder / older / name)
        open_to_all(folder / older)
        (folder / present).symlink_to(bind.source)  # Its own path might have a comma or a colon.
        layers = [older, present]
        if python := layout.python.get(bind.role):
            layers.insert(1, f"python-{number}")
            (folder / layers[1]).symlink_to(python)
        (folder / both).mkdir()
        commands.append(f"mount -t overlay -o ro,lowerdir={':'.join(layers)} overlay {both}")
        binds.append(attrs.evolve(bind, source=folder / both))
    return binds, "\n".join(commands)


def _write_root(root: Path, is_used: bool) -> None:
    root.mkdir()
    if is_used:
        for name, target in system_links().items():
            (root / name.lstrip("/")).symlink_to(target)
        if file := environment_file():
            (root / file.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, root / file.relative_to("/"))
    open_to_all(root)


def _namespaces() -> dict[str, Any]:
    kinds = ["pid", "network", "ipc", "uts", "mount"]
    if os.geteuid() != 0:  # In our user namespace, files are root's or nobody's.
        return {"namespaces": [{"type": kind} for kind in kinds]}
    return {
        "namespaces": [{"type": kind} for kind in (*kinds, "user")],
        "uidMappings": _ids_without_the_users("uid_map"),
        "gidMappings": _ids_without_the_users("gid_map"),
    }


def _ids_without_the_users(table: str) -> list[dict[str, int]]:
    """Every id is itself, but for the one that the sandbox's user shares with a person here."""
    mappings = []
    for line in Path("/proc/self", table).read_text().splitlines():
        start, _, count = map(int, line.split())
        end = start + count
        if start <= boot.UID < end:
            mappings.append((_STRANGER, boot.UID, 1))
        for low, high in ((0, boot.UID), (boot.UID + 1, _STRANGER), (_STRANGER + 1, end)):
            if (first := max(start, low)) < (last := min(end, high)):
                mappings.append((first, first, last - first))
    return [dict(zip(("containerID", "hostID", "size"), one, strict=True)) for one in mappings]


def _empty(path: str, mode: str) -> dict[str, Any]:
    return {"destination": path, "type": "tmpfs", "options": [f"mode={mode}"]}


def _bound(bind: Bind, is_overlaid: bool) -> dict[str, Any]:
    # runsc lays its memory over a mount that is not read-only, and never writes to the source.
    return {
        "destination": bind.target,
        "source": str(bind.source),
        "type": "bind",
        "options": ["rbind", "rw" if is_overlaid else "ro"],
    }
