"""The first process of a sandbox. It puts the files in place, and runs the guest as its user.

It is passed to Python as text, before any code of ours is inside. On descriptor 0 it reads its
settings as JSON, and then a tar archive of the length that they give.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import glob
import importlib
import io
import itertools
import json
import os
import resource
import runpy
import signal
import site
import stat
import struct
import sys
import tarfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

UID = 1000
HOME = "/home/user"
CODE = "/.forkenv/code"
"""Where this package is, in a sandbox that has a compose file."""
_CAP_SETPCAP, _CAP_SYS_ADMIN = 8, 21
_PR_SET_NAME, _PR_SET_SECCOMP, _PR_CAPBSET_DROP = 15, 22, 24
_KILL_SYSCALL = {"x86_64": 62, "aarch64": 129}
_PIDFD_SEND_SIGNAL = 424
# What people send to end a program, or to stop it.
_SIGNALS_REFUSED = ("HUP", "INT", "QUIT", "ABRT", "KILL", "TERM", "STOP", "TSTP")
_CAPABILITY_VERSION_3 = 0x20080522
_RECEIVE_BUFFER_BYTES = 64 << 20
_IMAGES_TMP = "/.tmp.tar"
_ENTRYPOINT_LOG = "/run/entrypoint.log"
_ENTRYPOINT_PATIENCE_S = 10
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu")
_C_LIBRARY = ("libc.so.*", "libc-2.*.so", "ld-*.so*", "libpthread*.so*")
_LOOK_EVERY_S, _LOOKS_AT_REST = 0.01, 5


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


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


def _make_way(path: str) -> None:
    """It may be a link into a folder that cannot be written."""
    if os.path.islink(path) and not os.path.isdir(path):
        os.unlink(path)


def _write(path: str, text: str) -> None:
    _make_way(path)
    with open(path, "w") as file:
        file.write(text)


def _add_account(path: str, system: list[str], line: str) -> None:
    """An image has accounts of its own, and may have one for our user's id."""
    kept = system
    if os.path.exists(path):
        with open(path) as file:
            kept = [one for one in file.read().splitlines() if one.count(":") >= 3]
    if not any(one.split(":")[2] == str(UID) for one in kept):
        kept.append(line)
    _write(path, "\n".join(kept) + "\n")


def _furnish(orders: dict[str, Any], archive: bytes) -> None:
    os.umask(0o022)
    for folder in ("/etc", "/run", "/var/tmp", "/root"):
        os.makedirs(folder, exist_ok=True)
    for folder in ("/", "/var/tmp", "/run"):  # At the top, tasks make their /app and /tests.
        os.chmod(folder, 0o1777)
    for folder in orders["open_folders"]:
        try:
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o777)
        except OSError as error:
            sys.exit(f"open_folders: {folder}: {error.strerror}")
    if orders["adds_user"]:
        os.makedirs(HOME, exist_ok=True)
        os.chown(HOME, UID, UID)
        _add_account("/etc/passwd", orders["users"], f"user:x:{UID}:{UID}::{HOME}:{_shell()}")
        _add_account("/etc/group", orders["groups"], f"user:x:{UID}:")
    if orders["folder"]:
        os.makedirs(orders["folder"], exist_ok=True)
    if os.path.exists(_IMAGES_TMP):
        with tarfile.open(_IMAGES_TMP) as files:
            files.extraction_filter = lambda member, _: member  # It holds only the image's own.
            files.extractall("/tmp", numeric_owner=True)
        os.unlink(_IMAGES_TMP)
    _write("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n")
    _write("/etc/resolv.conf", "")
    _write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda member, _: member  # We made it, a moment ago.
        for member in files:
            _extract(files, member)
    for path in orders["shown"]:
        _open_the_way_to(path)


def _copy_c_library_into_memory(root: str) -> None:
    """gVisor rewrites system calls in place. In an image's file, older releases then crash a
    program at an instruction that runs from a rewritten page into the next.
    """
    for parts in itertools.product(("", "usr"), _LIBRARY_FOLDERS, _C_LIBRARY):
        for path in glob.glob(os.path.join(root, *parts)):
            os.lchown(path, os.lstat(path).st_uid, -1)  # Any change has a file copied.


def _shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"


def _rows(path: str, columns: int) -> list[list[str]]:
    lines = Path(path).read_text(errors="replace").splitlines() if os.path.exists(path) else []
    return [row for line in lines if len(row := line.split(":")) >= columns]


def find_account(user: str) -> Account:
    """From Docker's USER, which is a name or a number, and perhaps a group after a colon."""
    name, _, group = user.partition(":")
    users = [*_rows("/etc/passwd", 6), ["root", "x", "0", "0", "", "/root"]]
    groups = [*_rows("/etc/group", 4), ["root", "x", "0", ""]]
    if name.isdigit():
        users.append([name, "x", name, "0", "", "/"])
    if group.isdigit():
        groups.append([group, "x", group, ""])
    found = next((row for row in users if name in (row[0], row[2])), None)
    gid = next((row[2] for row in groups if group in (row[0], row[2])), None)
    if found is None or (group and gid is None):
        sys.exit(f'the image has no user "{user}"')
    others = [] if group else [int(row[2]) for row in groups if found[0] in row[3].split(",")]
    return Account(found[0], int(found[2]), int(gid or found[3]), others, found[5] or "/")


def become(account: Account, variables: Mapping[str, str], folder: str | None) -> None:
    os.setgroups(account.groups)
    os.setgid(account.gid)
    os.setuid(account.uid)
    os.environ.clear()
    os.environ.update(HOME=account.home, USER=account.name, SHELL=_shell())
    os.environ.update(variables)
    os.chdir(folder or (account.home if os.path.isdir(account.home) else "/"))


def _hand_over_empty_folders(account: Account) -> None:
    """An image may have made these for a harness that fills them as root, as ours does not."""
    for folder in ("/tests", "/solution"):
        if os.path.isdir(folder) and not os.listdir(folder) and not os.path.ismount(folder):
            os.lchown(folder, account.uid, account.gid)


def execute(words: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        print(f"{words[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def name_process(name: str) -> None:
    call_libc("prctl", _PR_SET_NAME, name.encode(), 0, 0, 0)


def _prepare_entrypoint(orders: dict[str, Any]) -> Callable[[dict[str, str]], None]:
    """Fork it while we are root. What is returned lets it go, with the variables of the network."""
    account, words = find_account(orders["entrypoint_user"]), orders["entrypoint"]
    told, tell = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(tell)
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(os.open(_ENTRYPOINT_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 1)
            os.dup2(1, 2)
            os.fchown(1, account.uid, account.gid)  # Servers open /dev/stdout again.
            become(account, orders["variables"], orders["folder"])
            with open(told) as pipe:
                os.environ.update(json.load(pipe))
            execute(words)
        except OSError as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            os._exit(127)
    os.close(told)

    def start(variables: dict[str, str]) -> None:
        with open(tell, "w") as pipe:
            json.dump(variables, pipe)
        wait_for_rest()
        if status := os.waitstatus_to_exitcode(os.waitpid(child, os.WNOHANG)[1]):
            said = Path(_ENTRYPOINT_LOG).read_text(errors="replace")[-2000:].strip()
            raise RuntimeError(
                f"the image's entrypoint {words} ended with status {status}: {said}\n"
                "To start nothing, set entrypoint = [] in the machine's table."
            )

    return start


def wait_for_rest(proc: str = "/proc") -> None:
    """So that what an entrypoint prepares is there for the set-up, and its server listens."""
    deadline, at_rest = time.monotonic() + _ENTRYPOINT_PATIENCE_S, 0
    while at_rest < _LOOKS_AT_REST and time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY_S)
        others = [name for name in os.listdir(proc) if name.isdigit()]
        others.remove(os.readlink(f"{proc}/self"))
        at_rest = 0 if any(_is_busy(Path(proc, pid)) for pid in others) else at_rest + 1


def _is_busy(process: Path) -> bool:
    try:
        return (process / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D")
    except OSError:  # It has just ended, so another is about to go on.
        return True


def _extract(files: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    path = f"/{member.name}"
    try:
        _make_way(path)
        if member.isdir() and os.path.isfile(path):
            raise NotADirectoryError(errno.ENOTDIR, "a file is there, and this is a folder")
        files.extract(member, "/")
    except OSError as error:
        sys.exit(f"nothing can be shown at {path}: {error.strerror}")


def _open_the_way_to(path: str) -> None:
    """Our files may be below a folder that an image keeps for its owner, such as /root."""
    for folder in Path(path).parents:
        mode = folder.stat().st_mode
        if not mode & stat.S_IXOTH:
            folder.chmod(mode | stat.S_IXOTH)


def mount_forgetful_proc() -> None:
    """gVisor's own /proc keeps up to a thousand ended threads, each of which slows every restore.

    runsc passes no option on to it, so another is mounted over it.
    """
    call_libc("mount", b"proc", b"/proc", b"proc", 0, b"dentry_cache_limit=0")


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


def give_up_mounting() -> None:
    """For this process, and for any program that runs as root later."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    call_libc("capget", header, sets)
    for capability in (_CAP_SYS_ADMIN, _CAP_SETPCAP):
        call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
        for effective_or_permitted in (0, 1):
            sets[effective_or_permitted] &= ~(1 << capability)
    call_libc("capset", header, sets)


def _refuse_signals_to(guest: int) -> None:
    """Make `kill` fail for the guest, for the first process, for their group and for -1.

    Agents clean up with `pkill python`. This seccomp filter is inherited by all that the guest
    starts, and not even root can lift it.
    """
    load, equals, give = 0x20, 0x15, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EPERM
    # Offsets in a `seccomp_data`: the call's number, and its first two arguments.
    conditions: dict[int, list[int]] = {
        0: [_KILL_SYSCALL[os.uname().machine]],
        16: [pid & 0xFFFFFFFF for pid in (1, -1, guest, -guest)],
        24: [signal.Signals[f"SIG{name}"] for name in _SIGNALS_REFUSED],
    }
    # A filter cannot tell whom a descriptor stands for. Without this call, `killall` uses `kill`.
    unknown = 0x00050000 | errno.ENOSYS
    program = [(load, 0, 0, 0), (equals, 0, 1, _PIDFD_SEND_SIGNAL), (give, 0, 0, unknown)]
    for offset, values in conditions.items():
        program.append((load, 0, 0, offset))
        # A match skips the other values and the line that allows, on to the next condition.
        program += [(equals, len(values) - at, 0, value) for at, value in enumerate(values)]
        program.append((give, 0, 0, allow))
    program.append((give, 0, 0, refuse))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    call_libc("prctl", _PR_SET_SECCOMP, 2, described, 0, 0)


def call_libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _reap_until_it_ends(guest: int) -> None:
    """Orphans become ours. When we end, so does the sandbox."""
    name_process("forkenv-init")
    # Linux spares a first process these, and gVisor does not.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
        signal.signal(number, signal.SIG_IGN)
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
    for root in orders["misread_roots"]:
        _copy_c_library_into_memory(root)
    resource.setrlimit(resource.RLIMIT_NPROC, (orders["most_threads"],) * 2)
    services = None
    if orders["compose"]:
        sys.path.insert(0, CODE)
        module = importlib.import_module("forkenv_gvisor.guest.services")
        services = module.Services(orders["compose"], _reap_until_it_ends)
    mount_forgetful_proc()
    for_the_guest: dict[str, object] = {"after_restore": _widen_tcp_windows()}
    if guest := os.fork():
        give_up_mounting()
        if services:
            services.let_go()
        _reap_until_it_ends(guest)
    name_process("forkenv-driver")
    _refuse_signals_to(os.getpid())  # This needs the capability that is given up next.
    give_up_mounting()
    if orders["entrypoint"]:
        for_the_guest["on_open"] = _prepare_entrypoint(orders)
    if services:
        for_the_guest |= services.for_the_guest(for_the_guest.get("on_open"))
    is_ours = orders["user"] == "user" and orders["adds_user"]
    account = Account("user", UID, UID, [], HOME) if is_ours else find_account(orders["user"])
    _hand_over_empty_folders(account)
    become(account, orders["variables"], orders["folder"])
    sys.path[:0] = orders["search_path"]
    # Python started before its pyvenv.cfg could be put into /tmp, if that is where it lives.
    # It has then found the base Python's packages, which must not hide the environment's.
    foreign = set(site.getsitepackages()) - set(orders["packages"]) if orders["packages"] else ()
    sys.path[:] = [folder for folder in sys.path if folder not in foreign]
    sys.path += [folder for folder in orders["packages"] if folder not in sys.path]
    sys.path_importer_cache.clear()  # It has noted these folders as absent.
    runpy.run_module(orders["main"], for_the_guest, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
