"""Building the Debian desktop. It needs no root, no loop device and no VM."""

from __future__ import annotations

import hashlib
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

from forkenv.kit import ImageBuild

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
    return f"Debian {ImageBuild.SUITE}{extras}, {disk_gb} GB disk, recipe {recipe}"


def build(
    target: Path,
    packages: Sequence[str],
    mirror: str | None,
    disk_gb: int,
    say: Callable[[str], None],
) -> None:
    """Write `disk`, `kernel` and `initrd` into the folder `target`."""
    ImageBuild.check_packages(packages)
    with ImageBuild(_TOOLS) as work:
        say(f"Installing Debian {ImageBuild.SUITE}. This takes a few minutes.")
        with tarfile.open(work.folder / "guest.tar", "w") as archive:
            archive.add(GUEST_FILES, "guest", filter=_owned_by_root)
        options = [
            "--architectures=amd64",
            "--customize-hook=tar-in guest.tar /tmp",
            '--customize-hook=sh "$1/tmp/guest/customize.sh" "$1"',
        ]
        work.install_debian("tree.tar", [*PACKAGES, *packages], _LEFT_OUT, mirror, options)
        say("Making the disk.")
        work.run("fakeroot", "sh", "-ec", _MAKE_DISK, "sh", target, f"{disk_gb}G")
        work.run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "disk.raw", target / "disk")
    for file in target.iterdir():
        file.chmod(0o400)  # Runs hold hard links to them.


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member
