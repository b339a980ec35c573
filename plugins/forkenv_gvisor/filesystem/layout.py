"""What a sandbox sees of this computer: folders that are bound, and files that are copied in.

Code and small files are copied into the sandbox's memory. They are then part of each checkpoint,
which so needs neither them nor this release of forkenv to stay where they were.
"""

from __future__ import annotations

import io
import os
import stat
import tarfile
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path, PurePosixPath

import attrs

from forkenv import Contents, RequirementError, kit
from forkenv.kit import Scratch
from forkenv_gvisor.filesystem.system import Bind

MOST_BYTES_TO_COPY = 32 << 20
_MUST_STAY_OUTSIDE = "a manifest, a run, or code that sets up or judges the task"


@attrs.frozen
class Mount(kit.Mount):
    """A file or folder of this computer, seen read-only at the absolute path `target`."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not (self.source.is_file() or self.source.is_dir()):
            raise ValueError(f"{self.source} is neither a file nor a folder")
        target = PurePosixPath(self.target)
        if not target.is_absolute() or ".." in target.parts or len(target.parts) < 2:
            raise ValueError(f'target must be an absolute path below /, not "{self.target}"')
        if target.parts[1] in ("proc", "sys"):
            raise ValueError(f'target cannot be "{self.target}", which is the kernel\'s own')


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
    overlaid: list[str] = attrs.field(factory=list)
    """The binds that have a layer of the sandbox's memory over them, to take copies."""
    copies: list[Copy] = attrs.field(factory=list)
    sources: dict[str, Path] = attrs.field(factory=dict)
    """By role, all that was asked for. A checkpoint may have bound what is now copied."""
    replaced: dict[str, dict[str, Path]] = attrs.field(factory=dict)
    """By role and path, the older files that a checkpoint needs in place of this computer's."""
    python: dict[str, Path] = attrs.field(factory=dict)
    """By role, folders of a run's own Python, to lay over this computer's."""
    unpacked: Scratch | None = None
    """It holds those folders."""

    @classmethod
    def of(
        cls,
        base: Sequence[Bind],
        contents: Contents,
        mounts: Sequence[Mount],
        roles: Container[str] | None = None,
    ) -> Layout:
        """`base` has the programs and this Python. Of the rest, `roles` may choose some."""
        layout = cls(list(base), sources={bind.role: bind.source for bind in base})
        layout._make_room_for("/etc/passwd")
        for folder in contents.private_folders:
            layout._cover(folder.resolve())
        for path in contents.task_files:
            layout._keep_out(path)
        asked = [(f"the code of {path.stem}", path, str(path), False) for path in contents.code]
        for index, path in enumerate(contents.files):
            asked.append((f"named file {index + 1}", path, str(path), False))
        for mount in mounts:
            target = str(PurePosixPath(mount.target))
            asked.append((f"the mount {mount.target}", mount.source, target, True))
        for role, path, target, is_whole in asked:
            if roles is None or role in roles:
                layout._add(role, path, target, contents.is_hidden, is_whole)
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

    def file_at(self, role: str, path: str) -> Path:
        if kept := self.replaced.get(role, {}).get(path):
            return kept
        if role in self.python and (self.python[role] / path).exists():
            return self.python[role] / path
        return self.sources[role] / path

    def _cover(self, folder: Path) -> None:
        """Hide a project that lies among the programs, as in /usr/local/share."""
        for bind in self.binds:
            if bind.source in folder.parents:
                self.emptied.append(os.path.join(bind.target, folder.relative_to(bind.source)))

    def _keep_out(self, path: Path) -> None:
        for bind in self.binds:
            if not path.is_relative_to(bind.source):
                continue
            inside = os.path.join(bind.target, path.relative_to(bind.source))
            if path.exists() and self._bind_at(inside) == bind:
                raise RequirementError(
                    f"{path} is {_MUST_STAY_OUTSIDE}, but it lies in {bind.source}, which the"
                    " sandbox needs. Move it, or put it below the manifest's folder."
                )

    def _add(
        self,
        role: str,
        path: Path,
        target: str,
        is_hidden: Callable[[Path], bool],
        is_whole: bool,
    ) -> None:
        """Unless it must be whole, a folder goes in without the task's own files."""
        self.sources[role] = source = path.resolve()
        if is_hidden(source):
            raise RequirementError(
                f"{path} would have to be inside the sandbox, but it is {_MUST_STAY_OUTSIDE}"
            )
        hidden: list[Path] = []
        members = (source, *(_below(source, is_hidden, hidden) if source.is_dir() else ()))
        is_small = sum(member.lstat().st_size for member in members) <= MOST_BYTES_TO_COPY
        if exposed := [one for one in hidden if is_whole or not (is_small or one.is_dir())]:
            raise RequirementError(
                f"{path} cannot be shown in the sandbox, since it holds {exposed[0]}, which is"
                f" {_MUST_STAY_OUTSIDE}. Keep the two in separate folders."
            )
        covered = self._source_at(target)
        if covered and covered.exists() and covered.is_dir() != source.is_dir():
            raise RequirementError(
                f"{path} cannot be shown at {target}: one is a file, and the other a folder"
            )
        is_shown = self._source_at(str(source)) == source and _is_public(source)
        if source.is_file() and covered and covered.resolve() == source and is_shown:
            return  # It is one of the programs, and shows already.
        if is_small:
            if source.is_dir() and covered and covered.is_dir():
                self.emptied.append(target)
            self._make_room_for(target)
            self.copies.append(Copy(source, target, members))
            return
        if covered and not covered.exists():  # runsc would make it, in this computer's folder.
            raise RequirementError(
                f"{path} is too large to copy into the sandbox, and cannot be mounted at {target},"
                " among this computer's programs. Choose a target such as /srv/NAME."
            )
        _check_readable(members)
        self.binds.append(Bind(role, source, target))
        self.emptied += [os.path.join(target, folder.relative_to(source)) for folder in hidden]

    def _make_room_for(self, copy: str) -> None:
        if (bind := self._bind_at(copy)) and bind.target not in self.overlaid:
            self.overlaid.append(bind.target)

    def _source_at(self, inside: str) -> Path | None:
        bind = self._bind_at(inside)
        return bind.source / os.path.relpath(inside, bind.target) if bind else None

    def _bind_at(self, inside: str) -> Bind | None:
        """The bind whose files show at a path, unless an empty folder covers them."""
        above = [bind for bind in self.binds if _is_within(inside, bind.target)]
        nearest = max(above, key=lambda bind: len(bind.target), default=None)
        for folder in self.emptied:
            if nearest and _is_within(inside, folder) and len(folder) >= len(nearest.target):
                return None
        return nearest


def _below(folder: Path, is_hidden: Callable[[Path], bool], hidden: list[Path]) -> Iterator[Path]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(child := folder / entry.name):
            hidden.append(child)
            continue
        yield child
        if entry.is_dir(follow_symlinks=False):
            yield from _below(child, is_hidden, hidden)


def _is_public(path: Path) -> bool:
    return bool(path.lstat().st_mode & stat.S_IROTH)


def _check_readable(members: Sequence[Path]) -> None:
    for path in members:
        if not _is_public(path):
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


def _is_within(path: str, folder: str) -> bool:
    """As text, since pathlib would be a tenth of a save's work."""
    return f"{path}/".startswith(os.path.join(os.path.normpath(folder), ""))
