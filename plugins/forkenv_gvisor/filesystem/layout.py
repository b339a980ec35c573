"""What a sandbox sees of this computer: folders that are bound, and files that are copied in.

Code and small files are copied into the sandbox's memory. They are then part of each checkpoint,
which so needs neither them nor this release of forkenv to stay where they were.
"""

from __future__ import annotations

import io
import os
import site
import stat
import sys
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import attrs

from forkenv import Contents, RequirementError

# Programs, their settings and their caches. Nobody's home is here.
SYSTEM = (
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/var/cache/fontconfig",
    "/var/lib/dpkg",
    "/var/lib/libreoffice",
)
MOST_BYTES_TO_COPY = 32 << 20


@attrs.frozen
class Mount:
    """A file or folder of this computer, seen read-only at `target` in the sandbox."""

    source: Path
    target: str

    def __attrs_post_init__(self) -> None:
        if not self.source.exists():
            raise ValueError(f"{self.source} does not exist")
        target = PurePosixPath(self.target)
        if not target.is_absolute() or ".." in target.parts or len(target.parts) < 2:
            raise ValueError(f'target must be an absolute path below /, not "{self.target}"')


@attrs.frozen
class Bind:
    """`role` finds the same folder again on another computer, where its path may differ."""

    role: str
    source: Path
    target: str


@attrs.frozen
class Copy:
    source: Path
    target: str
    members: tuple[Path, ...]
    """`source`, and all below it that is not hidden."""


@attrs.define
class Layout:
    binds: list[Bind] = attrs.field(factory=list)
    emptied: list[str] = attrs.field(factory=list)
    """Folders below a bind that are covered by an empty one."""
    copies: list[Copy] = attrs.field(factory=list)

    @classmethod
    def of(cls, base: Sequence[Bind], contents: Contents, mounts: Sequence[Mount]) -> Layout:
        """`base` has the programs and this Python."""
        layout = cls(list(base))
        for folder in contents.private_folders:
            layout._cover(folder.resolve())
        for path in contents.code:
            layout._add(f"the code of {path.stem}", path, str(path), contents.is_hidden)
        for index, path in enumerate(contents.files):
            layout._add(f"named file {index + 1}", path, str(path), contents.is_hidden)
        for mount in mounts:
            layout._add(f"the mount {mount.target}", mount.source, mount.target, contents.is_hidden)
        return layout

    @property
    def targets(self) -> list[str]:
        return [bind.target for bind in self.binds] + [copy.target for copy in self.copies]

    def archive(self) -> bytes:
        """The copies, owned by root and readable by all."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for copy in self.copies:
                for path in copy.members:
                    name = PurePosixPath(copy.target, path.relative_to(copy.source))
                    archive.add(path, str(name), recursive=False, filter=_as_roots)
        return packed.getvalue()

    def fingerprint(self) -> list[object]:
        """Changes when a file that is copied does. Python's own caches do not count."""
        return [
            (copy.target, str(path), found.st_size, found.st_mtime_ns)
            for copy in self.copies
            for path in copy.members
            if path.suffix != ".pyc" and not stat.S_ISDIR((found := path.lstat()).st_mode)
        ]

    def outside_path(self, inside: str) -> tuple[str, str] | None:
        """For a path in the sandbox that a bind shows, that bind's role and the path below it."""
        if bind := self._bind_at(inside):
            return bind.role, os.path.relpath(inside, bind.target)
        return None

    def _cover(self, folder: Path) -> None:
        is_of_the_system = folder.parent == Path("/usr")
        for bind in self.binds:
            if bind.source in folder.parents and not is_of_the_system:
                self.emptied.append(os.path.join(bind.target, folder.relative_to(bind.source)))

    def _add(self, role: str, path: Path, target: str, is_hidden: Callable[[Path], bool]) -> None:
        source = path.resolve()
        if is_hidden(source):
            raise RequirementError(
                f"{path} would have to be inside the sandbox, but it is a manifest, a run, or code"
                " that sets up or judges the task"
            )
        hidden: list[Path] = []
        members = tuple(_walk(source, is_hidden, hidden))
        is_small = sum(member.lstat().st_size for member in members) <= MOST_BYTES_TO_COPY
        is_below_a_bind = self._bind_at(target) is not None
        if is_small and (source.is_dir() or not is_below_a_bind):
            if is_below_a_bind:
                self.emptied.append(target)
            self.copies.append(Copy(source, target, members))
            return
        if files := [one for one in hidden if not one.is_dir()]:
            raise RequirementError(
                f"{path} is too large to copy into the sandbox, and holds {files[0]}, which must"
                " stay outside. Keep that in another folder."
            )
        _check_readable(members)
        self.binds.append(Bind(role, source, target))
        self.emptied += [os.path.join(target, folder.relative_to(source)) for folder in hidden]

    def _bind_at(self, inside: str) -> Bind | None:
        """The bind whose files show at a path, unless an empty folder covers them."""
        path = PurePosixPath(inside)
        above = [bind for bind in self.binds if path.is_relative_to(bind.target)]
        nearest = max(above, key=lambda bind: len(bind.target), default=None)
        for folder in self.emptied:
            if nearest and path.is_relative_to(folder) and len(folder) > len(nearest.target):
                return None
        return nearest


def system_binds() -> list[Bind]:
    """This computer's programs, and this Python at its usual path."""
    binds = [Bind(name, Path(name), name) for name in SYSTEM if _is_real_folder(name)]
    folders = {"Python": sys.base_prefix, "the virtual environment": sys.prefix}
    if site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
        folders["the user's Python packages"] = site.getusersitepackages()
    # A virtual environment may name its Python through a link.
    folders["Python, behind its links"] = os.path.realpath(sys.base_prefix)
    for role, folder in folders.items():
        if folder not in [bind.target for bind in binds]:
            binds.append(Bind(role, Path(folder).resolve(), folder))
    return binds


def system_links() -> dict[str, str]:
    """Such as /bin, where it leads into /usr."""
    return {name: os.readlink(name) for name in SYSTEM if os.path.islink(name)}


def _is_real_folder(name: str) -> bool:
    return os.path.isdir(name) and not os.path.islink(name)


def _walk(path: Path, is_hidden: Callable[[Path], bool], hidden: list[Path]) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            if is_hidden(child):
                hidden.append(child)
            else:
                yield from _walk(child, is_hidden, hidden)


def _check_readable(members: Sequence[Path]) -> None:
    for path in members:
        if not path.lstat().st_mode & stat.S_IROTH:
            raise RequirementError(
                f"the sandbox's user could not read {path}. Run: chmod -R o+rX {members[0]}"
            )


def _as_roots(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if not (member.isfile() or member.isdir() or member.issym() or member.islnk()):
        return None  # A socket or a pipe would lead nowhere.
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & stat.S_IXUSR else 0o644
    return member
