"""Building the Debian desktop. It needs no root, no loop device and no VM."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

from forkenv import DriverError, InputError, RequirementError, spawn
from forkenv.kit import Scratch

SUITE = "bookworm"
GUEST_FILES = Path(__file__).with_name("guest")
PACKAGES = (
    "apt",
    "busybox-static",
    "fonts-dejavu-core",
    "jwm",
    "kmod",
    "nano",
    "procps",
    "qemu-guest-agent",
    "udev",
    "x11-utils",
    "x11-xserver-utils",
    "xserver-xorg-core",
    "xserver-xorg-input-evdev",
    "xterm",
)
_TOOLS = {
    "mmdebstrap": "mmdebstrap",
    "fakeroot": "fakeroot",
    "mke2fs": "e2fsprogs",
    "qemu-img": "qemu-utils",
}
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*")
# Under fakeroot, so that the files keep their owners whoever builds.
_MAKE_DISK = """
mkdir tree
tar -xpf tree.tar -C tree --numeric-owner
rm tree.tar
mv tree/boot/kernel tree/boot/initrd "$1"
mke2fs -q -t ext4 -E root_owner=0:0,lazy_itable_init=0 -d tree disk.raw "$2"
"""


def describe(packages: Sequence[str], disk_gb: int) -> str:
    """A line that is equal for builds which would come out alike."""
    scripts = [path.read_bytes() for path in sorted(GUEST_FILES.iterdir())]
    recipe = hashlib.sha256(repr((PACKAGES, _LEFT_OUT, scripts)).encode()).hexdigest()[:8]
    extras = f" with {', '.join(packages)}" if packages else ""
    return f"Debian {SUITE}{extras}, {disk_gb} GB disk, recipe {recipe}"


def build(
    target: Path,
    packages: Sequence[str],
    mirror: str | None,
    disk_gb: int,
    say: Callable[[str], None],
) -> None:
    """Write `disk`, `kernel` and `initrd` into the folder `target`."""
    for package in packages:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", package):
            raise InputError(f"{package!r} is not the name of a Debian package")
    environment = _environment()
    sources = [f"deb {mirror} {SUITE} main"] if mirror else debian_sources()
    scratch = Scratch()
    work = scratch.path
    if os.geteuid() == 0:  # Others install as a subordinate user, who cannot enter this folder.
        environment["TMPDIR"] = str(work)

    def run(*command: str | Path) -> None:
        _run(command, work, environment)

    try:
        say(f"Installing Debian {SUITE}. This takes a few minutes.")
        with tarfile.open(work / "guest.tar", "w") as archive:
            archive.add(GUEST_FILES, "guest", filter=_owned_by_root)
        run(
            "mmdebstrap",
            "--mode=unshare",
            "--variant=essential",
            "--architectures=amd64",
            f"--include={','.join([*PACKAGES, *packages])}",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            "--dpkgopt=path-include=/usr/share/man/man[1-9]",
            "--customize-hook=tar-in guest.tar /tmp",
            '--customize-hook=sh "$1/tmp/guest/customize.sh" "$1"',
            SUITE,
            "tree.tar",
            *sources,
        )
        say("Making the disk.")
        run("fakeroot", "sh", "-ec", _MAKE_DISK, "sh", target, f"{disk_gb}G")
        run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "disk.raw", target / "disk")
        for file in target.iterdir():
            file.chmod(0o400)  # Runs hold hard links to them.
    finally:
        scratch.remove()


def debian_sources() -> list[str]:
    """Lines for apt that name the Debian mirrors which this machine itself uses."""
    # Without release information, so that it works before the first `apt-get update`.
    listed = _output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    uris = dict.fromkeys(uri.rstrip("/") for uri in listed.split())
    main, security = (
        next((uri for uri in uris if re.search(rf"^[^/]+/+.*/{name}(\.list)?$", uri)), None)
        for name in ("debian", "debian-security")
    )
    if main is None:
        raise RequirementError(
            "this machine's apt configuration names no Debian mirror. Give one with --mirror URL."
        )
    updates = [f"deb {security} {SUITE}-security main"] if security else []
    return [f"deb {main} {SUITE} main", *updates]


def _environment() -> dict[str, str]:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    if missing := [
        package for tool, package in _TOOLS.items() if not shutil.which(tool, path=path)
    ]:
        raise RequirementError(
            f"building an image needs more programs: apt-get install {' '.join(missing)}"
        )
    # mmdebstrap ignores the host's apt.conf. A proxy given this way is not kept in the image.
    settings = ("http_proxy", "Acquire::http::Proxy", "https_proxy", "Acquire::https::Proxy")
    proxies = shlex.split(_output("apt-config", "shell", *settings))
    return os.environ | dict(proxy.split("=", 1) for proxy in proxies) | {"PATH": path}


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def _output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


def _run(command: Sequence[str | Path], work: Path, environment: dict[str, str]) -> None:
    log = work / "log"
    with log.open("wb") as output:
        child = spawn(command, cwd=work, env=environment, stdout=output, stderr=output)
    try:
        status = child.wait()
    finally:
        child.stop(grace=30)  # mmdebstrap removes its own tree when asked to stop.
    if status:
        end = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
        raise DriverError(
            f"the image was not built: {command[0]} ended with status {status}:\n{end}"
        )
