"""Guests for the tests of the qemu driver."""

import functools
import os
import subprocess

from forkenv import from_config
from forkenv.kit import cache_dir
from support import EXAMPLES, ROOT, command, need

EXAMPLE = EXAMPLES / "vm"
# The example's image with a GTK editor added, so that one build serves every test.
BUILD = "tests"
BUILD_COMMAND = ("forkenv", "qemu", "build-image", "--name", BUILD, "--package", "mousepad")

# Real-mode code that shows each key that the BIOS reads:
#   xor ah, ah; int 0x16; mov ah, 0x0e; xor bx, bx; int 0x10; jmp short $-10
_ECHO_KEYS = bytes.fromhex("30e4 cd16 b40e 31db cd10 ebf4")
# mov ax, 3; int 0x10 (clear the screen); mov ah, 1; mov cx, 0x2000; int 0x10 (hide the caret)
_BLANK_SCREEN = bytes.fromhex("b80300 cd10 b401 b90020 cd10")
# After one key: xor ah, ah; int 0x16; cli; hlt; jmp short $-1
HANG_ON_A_KEY = bytes.fromhex("30e4 cd16 fa f4 ebfd")


@functools.cache
def desktop_image():
    """The folder of the tests' image. The command holds a file lock, and builds only once."""
    need("qemu-system-x86_64", "qemu-img", "mmdebstrap", "fakeroot")
    built = command(*BUILD_COMMAND, timeout=1500)
    assert built.returncode == 0, built.stderr
    return built.stdout.strip()


def desktop(task="note", overrides=None, *, record=False, out=None, **options):
    """An environment of the example, on the fast path and not yet reset."""
    desktop_image()
    overrides = dict(overrides or {})
    overrides["environment"] = overrides.get("environment", {}) | {
        "options": {"build": BUILD, **options}
    }
    return from_config(EXAMPLE, task, overrides, fast_io=True, record=record, out=out)


def path_with_qemu_10():
    """A PATH on which QEMU 10 comes before the installed one."""
    need("apt-get", "qemu-system-x86_64")
    folder = cache_dir("tests") / "qemu-10"
    subprocess.run([ROOT / ".ci/fetch-qemu-10", folder], check=True, timeout=600)
    return f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def run(env, script, timeout=120):
    """The output of shell text that must succeed in the guest."""
    ran = env.world.execute(script, timeout)
    assert ran.returncode == 0, ran.failure()
    return ran.stdout


def boot_sector(path, code=_ECHO_KEYS):
    """A raw disk that the BIOS boots in a moment: a guest with no drivers and no agent."""
    sector = (_BLANK_SCREEN + code).ljust(510, b"\0") + b"\x55\xaa"
    path.write_bytes(sector.ljust(1 << 20, b"\0"))
    return path


def flip_a_bit(path):
    """As a failing disk does, which leaves the file's size and time as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, 2000)[0] ^ 1]), 2000)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
