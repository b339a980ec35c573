"""The files that each service of a compose file sees. This runs as root, and may mount."""

from __future__ import annotations

import os
import socket
from pathlib import Path
from typing import Any

from forkenv_gvisor.guest import boot

SERVICES = "/.services"
"""In the image, the root of each service but the driver's."""
_VOLUMES = f"{SERVICES}/.volumes"
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 0x1, 0x20, 0x1000, 0x4000
_MOST_LINKS = 40


def root_of(name: str, project: dict[str, Any]) -> str:
    return "/" if name == project["main"] else f"{SERVICES}/{name}"


def prepare_volumes(project: dict[str, Any]) -> None:
    """Give each a folder. As in Docker, it begins as what an image has in its place."""
    uses: dict[str, list[str]] = {}
    for name, service in project["services"].items():
        for volume in service["volumes"]:
            folder = f"{_VOLUMES}/{volume['name']}"
            if not os.path.lexists(folder):
                os.makedirs(folder)
            covered = _resolved(root_of(name, project), volume["target"])
            if volume["type"] == "volume" and not volume["starts_empty"] and os.path.isdir(covered):
                uses.setdefault(folder, []).append(covered)
    for folder, covered_folders in uses.items():
        _bind(next(filter(os.listdir, covered_folders), covered_folders[0]), folder)


def enter(name: str, project: dict[str, Any]) -> None:
    """Become a service's container, in a mount namespace of its own."""
    root, service = root_of(name, project), project["services"][name]
    if root != "/":
        for folder in ("/dev", "/sys"):
            _bind(folder, _place(root, folder), _RECURSIVE)
        _mount_empty(_place(root, "/dev/shm"))
        _place(root, "/proc")
    for volume in sorted(service["volumes"], key=lambda one: one["target"]):
        source = f"{_VOLUMES}/{volume['name']}"
        target = _place(root, volume["target"], is_folder=os.path.isdir(source))
        if volume["type"] == "tmpfs":
            _mount_empty(target)
            continue
        _bind(source, target)
    for volume in service["volumes"]:  # Only now, since one may need a place in another.
        if volume["is_read_only"]:
            _bind("", _resolved(root, volume["target"]), _REMOUNT | _READ_ONLY)
    if root != "/":
        os.chroot(root)
        os.chdir("/")
        socket.sethostname(service["hostname"])
    os.makedirs(service["folder"], exist_ok=True)
    _own_binds(service)


def write_hosts(root: str, project: dict[str, Any], further: dict[str, str]) -> None:
    """One name a line, since musl reads no more than 512 bytes of one."""
    lines = [f"{address} {name}" for name, address in further.items()]
    lines += [f"127.0.0.1 {name}" for name in ("localhost", "sandbox", *project["hosts"])]
    for name, text in (("hosts", "\n".join([*lines, "::1 localhost\n"])), ("resolv.conf", "")):
        file = Path(_place(root, "/etc"), name)
        file.unlink(missing_ok=True)
        file.write_text(text)


def hide_services() -> None:
    boot.call_libc("mount", b"tmpfs", SERVICES.encode(), b"tmpfs", _READ_ONLY, b"mode=755")


def _own_binds(service: dict[str, Any]) -> None:
    """Outside, the files were their user's. Here they are copies, which begin as root's."""
    account = boot.find_account(service["user"])
    for volume in service["volumes"] if account.uid else ():
        if volume["type"] == "bind" and not volume["is_read_only"]:
            for path in (top := Path(volume["target"]), *top.rglob("*")):
                if os.access(path, os.W_OK) and path.lstat().st_uid == 0:
                    os.lchown(path, account.uid, account.gid)


def _resolved(root: str, path: str) -> str:
    """Where `path` leads for a program whose root is `root`."""
    done, ahead, links = "/", path.split("/"), 0
    while ahead:
        step = os.path.normpath(os.path.join(done, ahead.pop(0)))
        if os.path.islink(root + step) and (links := links + 1) < _MOST_LINKS:
            target = os.readlink(root + step)
            done, ahead = "/" if target.startswith("/") else done, target.split("/") + ahead
        else:
            done = step
    return root.rstrip("/") + done


def _place(root: str, path: str, is_folder: bool = True) -> str:
    """Something to mount on."""
    place = Path(_resolved(root, path))
    if not place.exists():
        (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            place.touch()
    elif place.is_dir() != is_folder:
        raise OSError(f"nothing can be mounted at {path}: one is a file, and the other a folder")
    return str(place)


def _bind(source: str, target: str, flags: int = 0) -> None:
    boot.call_libc("mount", os.fsencode(source), os.fsencode(target), None, _BIND | flags, None)


def _mount_empty(target: str) -> None:
    boot.call_libc("mount", b"tmpfs", os.fsencode(target), b"tmpfs", 0, b"mode=1777")
