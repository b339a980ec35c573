"""What this machine has: QEMU, its modules and KVM."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from forkenv import DriverError, RequirementError

QEMU = "qemu-system-x86_64"
# The first that reports a virtio queue's fill, on which exact typing depends.
_OLDEST = (7, 2)


def find_qemu() -> str:
    if sys.platform != "linux":
        raise RequirementError("the qemu driver runs on Linux hosts only")
    program = shutil.which(QEMU)
    if not (program and shutil.which("qemu-img")):
        raise RequirementError(
            f"{QEMU} and qemu-img must be on PATH: apt-get install qemu-system-x86 qemu-utils"
        )
    return program


def version(program: str) -> str:
    found = re.search(r"version ((\d+)\.(\d+)\S*)", _ask(program, "--version"))
    if not found or (int(found[2]), int(found[3])) < _OLDEST:
        seen = found[1] if found else "of no known version"
        raise RequirementError(f"{program} is {seen}; install QEMU 7.2 or later")
    return found[1]


def require_dbus_display(program: str) -> None:
    if "dbus" not in _ask(program, "-display", "help").split():
        raise RequirementError(
            f"{program} has no dbus display. Install its module (apt-get install"
            ' qemu-system-gui), or set display = "screendump".'
        )


def why_no_kvm() -> str | None:
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing or closed to this user"
    # Some virtual machines have the device without the processor support behind it.
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return "the processor has neither vmx nor svm"
    return None


def choose_accelerator(asked: str) -> str:
    obstacle = why_no_kvm()
    if asked == "kvm" and obstacle:
        raise RequirementError(f'KVM cannot be used: {obstacle}. Set accelerator = "auto".')
    return "tcg" if asked == "tcg" or obstacle else "kvm"


def describe_host(asked: str = "auto") -> str:
    """Which QEMU runs the guest, on which accelerator, and why."""
    chosen = choose_accelerator(asked)
    reason = f" (software emulation: {why_no_kvm()})" if (asked, chosen) == ("auto", "tcg") else ""
    return f"QEMU {version(find_qemu())} with {chosen.upper()}{reason}"


def qemu_img(*arguments: str | Path) -> str:
    ran = subprocess.run(["qemu-img", *arguments], capture_output=True, text=True, check=False)
    if ran.returncode:
        raise DriverError(ran.stderr.strip())
    return ran.stdout


@functools.cache
def _ask(program: str, *arguments: str) -> str:
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False).stdout
