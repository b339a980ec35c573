"""The folders of this computer that hold programs, libraries and this Python."""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path

import attrs

from forkenv.kit import program_folders, settings_folder

C_LIBRARY, _SETTINGS, _VENV = "the C library", "the settings", "the virtual environment"
_OWN_PACKAGES = "the user's Python packages"
# A checkpoint keeps the mounts that it was started with, and release 0.2 showed these whole.
_WHOLE_FOLDERS = ("/usr", "/etc", "/opt")
_IDS_OF_PEOPLE = range(1000, 65534)


@attrs.frozen
class Bind:
    """A folder or file that is shown read-only.

    `role` finds the same one again on another computer, where its path may differ.
    """

    role: str
    source: Path
    target: str


def system_binds() -> list[Bind]:
    """For a sandbox without an image: this computer's programs, and this Python at its own path."""
    links = system_links()
    binds = [Bind(path, Path(path).resolve(), path) for path in program_folders()]
    binds = [bind for bind in binds if bind.target not in links]
    binds.append(Bind(_SETTINGS, settings_folder(), "/etc"))
    for role, prefix in _python_prefixes().items():
        binds += prefix_binds(role, prefix, prefix)
    if site.ENABLE_USER_SITE and os.path.isdir(own := site.getusersitepackages()):
        binds.append(Bind(_OWN_PACKAGES, Path(own).resolve(), own))
    by_target = {bind.target: bind for bind in reversed(binds)}
    # Every mount makes a restore a little slower.
    return [bind for bind in reversed(by_target.values()) if os.listdir(bind.source)]


def prefix_binds(role: str, prefix: str, target: str) -> list[Bind]:
    """A Python's own folders. Beside them may lie a pip.conf with a token, or a whole project."""
    parts = map(Path, program_folders(prefix))
    return [Bind(f"{role}/{part.name}", part.resolve(), f"{target}/{part.name}") for part in parts]


def system_links() -> dict[str, str]:
    """Such as /bin, where it leads into /usr."""
    tops = [path for path in program_folders() if os.path.dirname(path) == "/"]
    return {path: os.readlink(path) for path in tops if os.path.islink(path)}


def system_accounts(table: str) -> list[str]:
    """The lines of /etc/passwd or /etc/group that are not those of people, and name none."""
    entries = (line.split(":") for line in Path("/etc", table).read_text("utf-8").splitlines())
    return [
        ":".join([name, "x", number, *(rest if table == "passwd" else [""])])
        for name, _, number, *rest in (entry for entry in entries if len(entry) > 3)
        if number.isdigit() and int(number) not in _IDS_OF_PEOPLE
    ]


def environment_file() -> Path | None:
    """What tells Python, as it starts, that it is in a virtual environment."""
    file = Path(sys.prefix, "pyvenv.cfg")
    return file if file.is_file() else None


def source_of(role: str) -> Path | None:
    """This computer's folder for a role that a checkpoint names, if it is one of the system's."""
    if role in (*_WHOLE_FOLDERS, *program_folders()):
        return Path(role).resolve()
    for name, prefix in _python_prefixes().items():
        known = {bind.role: bind.source for bind in prefix_binds(name, prefix, prefix)}
        if found := {name: Path(prefix).resolve(), **known}.get(role):
            return found
    return None


def is_of_the_system(role: str) -> bool:
    """Whether it is this computer's, and not the task's. Another computer may lack it."""
    return role.startswith(("/", "Python", _VENV, _SETTINGS, _OWN_PACKAGES, C_LIBRARY))


def _python_prefixes() -> dict[str, str]:
    return {
        "Python": sys.base_prefix,
        _VENV: sys.prefix,
        # A virtual environment may name its Python through a link.
        "Python, behind its links": os.path.realpath(sys.base_prefix),
    }


def open_to_all(root: Path) -> None:
    """Whatever our umask, the sandbox's user can then enter each folder."""
    for folder, _, _ in os.walk(root):
        os.chmod(folder, 0o755)
