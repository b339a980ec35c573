"""The first process of a sandbox. It puts the files in place, and runs the guest as its user.

It is passed to Python as text, before any code of ours is inside. On descriptor 0 it reads a line
of JSON, and then a tar archive of the length that the line gives.
"""

from __future__ import annotations

import ctypes
import functools
import glob
import io
import json
import os
import runpy
import shutil
import stat
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

UID = 1000
HOME = "/home/user"
_CAP_SETPCAP, _CAP_SYS_ADMIN = 8, 21
_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522
_RECEIVE_BUFFER_BYTES = 64 << 20


def _read_orders() -> tuple[dict[str, Any], bytes]:
    # Unbuffered, since the guest's first message follows on the same socket.
    with open(0, "rb", buffering=0, closefd=False) as socket:
        orders = json.loads(_exactly(socket, int(_exactly(socket, 16))))
        return orders, _exactly(socket, orders["archive_bytes"])


def _exactly(socket: io.FileIO, count: int) -> bytes:
    parts = []
    while count:
        parts.append(socket.read(min(count, 1 << 20)))
        if not parts[-1]:
            sys.exit("the owner of this sandbox has gone")
        count -= len(parts[-1])
    return b"".join(parts)


def _remove(pattern: str) -> None:
    for path in glob.glob(pattern):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)


def _write(path: str, text: str) -> None:
    _remove(path)  # It may be a link into a folder that cannot be written.
    with open(path, "w") as file:
        file.write(text)


def _add_account(path: str, line: str, keep_people: bool) -> None:
    """Of this computer's accounts, only those of its system are kept."""
    kept = []
    if os.path.exists(path):
        with open(path) as file:
            kept = [one for one in file.read().splitlines() if one.count(":") >= 3]
    if not keep_people:
        kept = [one for one in kept if not UID <= int(one.split(":")[2] or 0) < 65534]
    if not any(one.split(":")[2] == str(UID) for one in kept):
        kept.append(line)
    _write(path, "\n".join(kept) + "\n")


def _furnish(orders: dict[str, Any], archive: bytes) -> None:
    os.umask(0o022)
    for pattern in orders["remove"]:
        _remove(pattern)
    for folder in ("/etc", "/run", "/var/tmp", "/root", HOME):
        os.makedirs(folder, exist_ok=True)
    for folder in ("/", "/var/tmp", "/run"):  # At the top, tasks make their /app and /tests.
        os.chmod(folder, 0o1777)
    _add_account("/etc/passwd", f"user:x:{UID}:{UID}::{HOME}:/bin/bash", orders["has_image"])
    _add_account("/etc/group", f"user:x:{UID}:", orders["has_image"])
    _write("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n")
    _write("/etc/resolv.conf", "")
    _write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    os.chown(HOME, UID, UID)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda member, _: member  # We made it, a moment ago.
        files.extractall("/")
    for path in orders["shown"]:
        _open_the_way_to(path)


def _open_the_way_to(path: str) -> None:
    """Our files may be below a folder that an image keeps for its owner, such as /root."""
    for folder in Path(path).parents:
        mode = folder.stat().st_mode
        if not mode & stat.S_IXOTH:
            folder.chmod(mode | stat.S_IXOTH)


def _mount_forgetful_proc() -> None:
    """gVisor's own /proc keeps up to a thousand ended threads, each of which slows every restore.

    runsc passes no option on to it, so another is mounted over it.
    """
    _call_libc("mount", b"proc", b"/proc", b"proc", 0, b"dentry_cache_limit=0")


def _widen_tcp_windows() -> Callable[[], object]:
    """In gVisor, a connection whose receiver has let its window fill can stand still for ever.

    The usual window is 512 kB, which a page's script may exceed. A restore forgets the setting, so
    this returns a function that makes it again, and that needs no privilege.
    """
    setting = os.open("/proc/sys/net/ipv4/tcp_rmem", os.O_WRONLY)
    least_usual_most = b"4096 %d %d" % (_RECEIVE_BUFFER_BYTES, _RECEIVE_BUFFER_BYTES)
    widen = functools.partial(os.pwrite, setting, least_usual_most, 0)
    widen()
    return widen


def _give_up_mounting() -> None:
    """For this process, and for any program that runs as root later."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    _call_libc("capget", header, sets)
    for capability in (_CAP_SYS_ADMIN, _CAP_SETPCAP):
        _call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
        for effective_or_permitted in (0, 1):
            sets[effective_or_permitted] &= ~(1 << capability)
    _call_libc("capset", header, sets)


def _call_libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _reap_until_it_ends(guest: int) -> None:
    """Orphans become ours. When we end, so does the sandbox."""
    os.close(0)
    os.close(1)
    while (ended := os.wait())[0] != guest:
        pass
    if status := os.waitstatus_to_exitcode(ended[1]):
        print(f"the driver's process ended with status {status}", file=sys.stderr)
    os._exit(0)


def main() -> None:
    orders, archive = _read_orders()
    _furnish(orders, archive)
    del archive
    _mount_forgetful_proc()
    for_the_guest = {"after_restore": _widen_tcp_windows()}
    _give_up_mounting()
    if guest := os.fork():
        _reap_until_it_ends(guest)
    if orders["user"] != "root":
        os.setgroups([])
        os.setgid(UID)
        os.setuid(UID)
    os.environ.clear()
    os.environ.update(orders["variables"])
    os.chdir(os.environ["HOME"])
    sys.path[:0] = orders["search_path"]
    sys.path_importer_cache.clear()  # It has noted these folders as absent.
    runpy.run_module(orders["main"], for_the_guest, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
