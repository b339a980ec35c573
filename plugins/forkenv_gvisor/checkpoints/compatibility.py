"""What a checkpoint needs of the computer that restores it, and where that is to be found."""

from __future__ import annotations

import functools
import os
import platform
import re
import stat
from collections.abc import Iterable
from pathlib import Path

import attrs

from forkenv import NotResumable
from forkenv.kit import file_digest, kept_file, link_or_copy
from forkenv_gvisor.filesystem import system
from forkenv_gvisor.filesystem.layout import Layout
from forkenv_gvisor.filesystem.python_copy import PythonCopy
from forkenv_gvisor.filesystem.system import Bind
from forkenv_gvisor.images import store
from forkenv_gvisor.images.store import Image
from forkenv_gvisor.runtime.runsc import Runsc, runsc_at

# runsc's own root, under which its kernel reaches the sandbox's files.
_ROOT = "/root"
# The instructions that a program may have chosen to use when it started.
_INSTRUCTIONS = re.compile(
    r"(avx|amx|sse|ssse|bmi|fma|sha|xsave|sve|asimd|rdrand|rdseed).*"
    r"|aes|vaes|gfni|f16c|adx|popcnt|movbe|v?pclmulqdq|fsgsbase|pku|atomics|crc32|pmull"
)
_NO_COPY = "and the run holds no sound copy of it"


@attrs.frozen
class Environment:
    """All that a sandbox runs on."""

    runsc: Runsc
    image: Image | None
    layout: Layout
    command: tuple[str, ...]
    python: tuple[PythonCopy, Path] | None = None
    """With an image, the copy that a run keeps, and its file."""


@attrs.frozen
class OpenFile:
    """A file of this computer that a program in the sandbox has open, or runs from."""

    role: str
    path: str
    size: int
    changed_ns: int
    sha256: str


@attrs.frozen(kw_only=True)
class Requirements:
    runsc: str
    processor: str
    instructions: tuple[str, ...]
    image: str | None
    image_sha256: str | None
    binds: dict[str, str]
    """The target of each bind, by its role."""
    emptied: tuple[str, ...]
    files: tuple[OpenFile, ...]
    # Release 0.2 recorded none of what follows.
    overlaid: tuple[str, ...] = ("/etc",)
    command: tuple[str, ...] = ()
    """What the sandbox was started with. A restore does not run it, but must name it."""
    digest: str | None = None
    """Of the files that hold what runsc wrote."""
    runsc_files: dict[str, str] = attrs.field(factory=dict)
    """The digests of runsc and of its helpers, by their paths below its folder."""
    python: PythonCopy | None = None

    @classmethod
    def of(
        cls,
        ran_on: Environment,
        open_files: Iterable[str],
        earlier: Iterable[OpenFile],
        digest: str,
    ) -> Requirements:
        """`earlier` are the files that were open at the last save or restore."""
        return cls(
            runsc=ran_on.runsc.version,
            processor=platform.machine(),
            instructions=_instructions(),
            image=ran_on.image.name if ran_on.image else None,
            image_sha256=ran_on.image.sha256 if ran_on.image else None,
            binds={bind.role: bind.target for bind in ran_on.layout.binds},
            emptied=tuple(ran_on.layout.emptied),
            files=tuple(_open_files(ran_on.layout, open_files, earlier)),
            overlaid=tuple(ran_on.layout.overlaid),
            command=ran_on.command,
            digest=digest,
            runsc_files={name: _digest(file) for name, file in ran_on.runsc.files().items()},
            python=ran_on.python[0] if ran_on.python else None,
        )

    def to_keep(self, ran_on: Environment) -> dict[str, Path]:
        """By digest, what a run needs a copy of. The task's own files are not among them."""
        kept = {self.runsc_files[name]: file for name, file in ran_on.runsc.files().items()}
        if ran_on.image:
            kept[ran_on.image.sha256] = ran_on.image.file
        if ran_on.python:
            kept[ran_on.python[0].sha256] = ran_on.python[1]
        for file in self.files:
            if system.is_of_the_system(file.role) and file.changed_ns:
                kept[file.sha256] = ran_on.layout.file_at(file.role, file.path)
        return kept

    def check_processor(self) -> None:
        if self.processor != platform.machine():
            raise _misfit(f"is for a {self.processor} processor, not {platform.machine()}")
        if differing := sorted(set(self.instructions) ^ set(_instructions())):
            raise _misfit(f"is for another processor: the two differ in {', '.join(differing)}")

    def runsc_here(self, installed: Runsc | None, checkpoint: Path, spare: Path) -> Runsc:
        """`spare` is a folder in which the kept one can be put together."""
        if installed and installed.version == self.runsc:
            return installed
        found = f"this is runsc {installed.version}" if installed else "there is none here"
        lost = _misfit(f"was saved by runsc {self.runsc}, {found}, {_NO_COPY}")
        if "runsc" not in self.runsc_files:
            raise lost
        folder = _below(spare, self.runsc_files["runsc"])
        for name, digest in self.runsc_files.items():
            if (kept := kept_file(checkpoint, digest)) is None:
                raise lost
            if not (file := _below(folder, name)).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(kept, file)
        return runsc_at(folder / "runsc")

    def image_here(self, checkpoint: Path) -> Image | None:
        if self.image is None or self.image_sha256 is None:
            return None
        for image in store.every():
            if image.sha256 == self.image_sha256:
                return image
        if kept := kept_file(checkpoint, self.image_sha256):
            return Image(self.image, kept, self.image_sha256)
        raise _misfit(
            f'needs the very build of the image "{self.image}" whose digest is {self.image_sha256},'
            f" {_NO_COPY}. Copy the image's folder from where the run was recorded"
        )

    def python_here(self, checkpoint: Path) -> tuple[PythonCopy, Path] | None:
        kept = self.python and kept_file(checkpoint, self.python.sha256)
        return (self.python, kept) if self.python and kept else None

    def layout_here(self, here: Layout, checkpoint: Path, empty: Path) -> Layout:
        """The saved sandbox's mounts, from this computer's folders and the run's own files."""
        layout = Layout(emptied=list(self.emptied), overlaid=list(self.overlaid))
        for role, target in self.binds.items():
            source = here.sources.get(role) or system.source_of(role)
            if source is None and not system.is_of_the_system(role):
                raise _misfit(f"needs {role} at {target}, which is not to be had now")
            layout.sources[role] = source if source and source.exists() else empty
            layout.binds.append(Bind(role, layout.sources[role], target))
        if self.python and not self.python.is_the_same_as(layout.sources):
            if not (archive := kept_file(checkpoint, self.python.sha256)):
                raise _misfit(f"ran on another Python or other packages than these, {_NO_COPY}")
            layout.unpacked, layout.python = self.python.unpacked(archive)
        for file in self.files:
            _below(layout.sources[file.role], file.path)
            path = layout.file_at(file.role, file.path)
            if _is_unchanged(file, path):
                continue
            if not (kept := kept_file(checkpoint, file.sha256)):
                how = "has changed since" if path.exists() else "is gone"
                raise _misfit(f"has {path} open, which {how}, {_NO_COPY}")
            layout.replaced.setdefault(file.role, {})[file.path] = kept
        return layout


def _open_files(
    layout: Layout, open_files: Iterable[str], earlier: Iterable[OpenFile]
) -> Iterable[OpenFile]:
    before = {(file.role, file.path): file for file in earlier}
    for inside in open_files:
        place = layout.outside_path(inside.removeprefix(_ROOT).removesuffix(" (deleted)"))
        # Python reads these at once, and rewrites its caches whenever it likes.
        if place is None or not inside.startswith(f"{_ROOT}/") or inside.endswith((".py", ".pyc")):
            continue
        path = layout.file_at(*place)
        if inside.endswith(" (deleted)"):  # It was upgraded while the sandbox ran.
            yield before.get(place) or OpenFile(*place, 0, 0, "replaced while it ran")
        elif (
            os.path.lexists(path)
            and stat.S_ISREG((found := path.lstat()).st_mode)
            and found.st_mode & stat.S_IROTH
        ):
            yield OpenFile(*place, found.st_size, found.st_mtime_ns, _digest(path))


def _is_unchanged(file: OpenFile, path: Path) -> bool:
    if not path.is_file():
        return False
    found = path.stat()
    if (found.st_size, found.st_mtime_ns) == (file.size, file.changed_ns):
        _digests[path, file.size, file.changed_ns] = file.sha256  # The next save need not read it.
    return _digest(path) == file.sha256


_digests: dict[tuple[Path, int, int], str] = {}


def _digest(path: Path) -> str:
    found = path.stat()
    if (key := (path, found.st_size, found.st_mtime_ns)) not in _digests:
        _digests[key] = file_digest(path)
    return _digests[key]


def _below(folder: Path, name: str) -> Path:
    if os.path.isabs(name) or ".." in Path(name).parts:
        raise _misfit(f"names the file {name!r}, which is not read")
    return folder / name


@functools.cache
def _instructions() -> tuple[str, ...]:
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return tuple(sorted(filter(_INSTRUCTIONS.fullmatch, listed[1].split() if listed else ())))


def _misfit(why: str) -> NotResumable:
    return NotResumable(f"this checkpoint {why}.")
