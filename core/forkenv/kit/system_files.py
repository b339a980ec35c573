"""What a sandbox without an image is shown of this computer: its programs, and their settings.

These are lists of what programs need. Whatever they do not name stays outside, so a project in
/opt or a token in /etc is safe without anyone having thought of it.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from forkenv.plumbing.cache import Cache

_PARTS_OF_A_PREFIX = ("bin", "games", "include", "lib", "lib64", "libexec", "sbin", "share")
_OUTSIDE_USR = (
    *("/bin", "/lib", "/lib64", "/sbin"),
    *("/var/cache/fontconfig", "/var/lib/dpkg", "/var/lib/libreoffice"),
)
_ETC = Path("/etc")
# What installing a package generates there, and what no program can do without.
_SETTINGS = (
    *("alternatives", "crypto-policies", "dictionaries-common", "fonts", "gnutls", "inputrc"),
    *("java*", "ld.so.*", "libreoffice", "localtime", "mime.types", "mtab", "nsswitch.conf"),
    *("os-release", "papersize", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs"),
    *("protocols", "python3", "services", "sgml", "shells", "ssl/cert.pem", "ssl/certs"),
    *("terminfo", "timezone", "X11/app-defaults", "X11/openbox", "X11/xkb", "xml"),
)
# People add their variables to /etc/profile, so the one that Debian ships takes its place.
_SHIPPED_PROFILE = Path("/usr/share/base-files/profile")
_PACKAGES = Path("/var/lib/dpkg/status")
_SHIPPED_SETTING = re.compile(rb"^ (/etc/\S+) ([0-9a-f]{32})$", re.MULTILINE)
_cache = Cache("system")


def program_folders(prefix: str | None = None) -> list[str]:
    """The system's folders of programs and libraries, or those of a prefix such as a Python's.

    Some are links, as /bin is where it leads into /usr.
    """
    prefixes = [prefix] if prefix else ["/usr", "/usr/local"]
    folders = [os.path.join(one, part) for one in prefixes for part in _PARTS_OF_A_PREFIX]
    return [path for path in (*folders, *(() if prefix else _OUTSIDE_USR)) if os.path.isdir(path)]


def settings_folder() -> Path:
    """A folder to show, read-only, as /etc. It has no accounts, hosts or name servers.

    It holds `_SETTINGS`, and each file that is still just as a Debian package shipped it.
    """
    tops = [str(top) for name in _SETTINGS for top in _ETC.glob(name)]
    listed = [one for top in tops for one in _public(top)]
    times = [*listed, *_public(str(_PACKAGES))] if _PACKAGES.exists() else listed
    entry = _cache.section("settings") / hashlib.sha256(repr(times).encode()).hexdigest()[:16]
    with _cache.locked(entry):
        if not entry.exists():
            with _cache.writing(entry, "what sandboxes see of /etc") as folder:
                _copy([*(Path(path) for path, _ in listed), *_as_shipped()], folder / "etc")
    (entry / Cache.ABOUT).touch()
    return entry / "etc"


def _public(path: str) -> Iterator[tuple[str, int]]:
    """The files and links, at or below a path, that any user may read, and when each changed.

    As text, since every restore asks, and pathlib would be most of the work.
    """
    found = os.lstat(path)
    mode = found.st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IROTH:
        for name in sorted(os.listdir(path)):
            yield from _public(f"{path}/{name}")
    elif stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and mode & stat.S_IROTH):
        yield path, found.st_ctime_ns


def _as_shipped() -> Iterator[Path]:
    for name, md5 in _SHIPPED_SETTING.findall(
        _PACKAGES.read_bytes() if _PACKAGES.exists() else b""
    ):
        path = Path(os.fsdecode(name))
        if os.path.isfile(path) and path.stat().st_mode & stat.S_IROTH:
            found = hashlib.md5(path.read_bytes(), usedforsecurity=False)
            if found.hexdigest() == md5.decode():
                yield path


def _copy(paths: list[Path], target: Path) -> None:
    target.mkdir()
    for path in dict.fromkeys(paths):
        copy = target / path.relative_to(_ETC)
        # Below a link, the copy would be written outside the folder.
        if not any(folder.is_symlink() for folder in copy.parents[: len(path.parts) - 3]):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)
    if _SHIPPED_PROFILE.exists():
        shutil.copy2(_SHIPPED_PROFILE, target / "profile")
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
