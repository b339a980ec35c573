"""What a checkpoint needs of the computer that restores it, and whether this one has that."""

from __future__ import annotations

import functools
import platform
import re
import stat
from collections.abc import Iterable
from pathlib import Path

import attrs

from forkenv import NotResumable
from forkenv.kit import file_digest
from forkenv_gvisor.filesystem import system
from forkenv_gvisor.filesystem.layout import Layout
from forkenv_gvisor.filesystem.system import Bind
from forkenv_gvisor.images.store import Image
from forkenv_gvisor.runtime.runsc import Runsc

# runsc's own root, under which its kernel reaches the sandbox's files.
_ROOT = "/root"
# The instructions that a program may have chosen to use when it started.
_INSTRUCTIONS = re.compile(
    r"(avx|amx|sse|ssse|bmi|fma|sha|xsave|sve|asimd|rdrand|rdseed).*"
    r"|aes|vaes|gfni|f16c|adx|popcnt|movbe|v?pclmulqdq|fsgsbase|pku|atomics|crc32|pmull"
)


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
    """Of runsc's own files."""

    @classmethod
    def of(
        cls,
        runsc: Runsc,
        image: Image | None,
        layout: Layout,
        command: tuple[str, ...],
        open_files: Iterable[str],
        digest: str,
    ) -> Requirements:
        return cls(
            runsc=runsc.version,
            processor=platform.machine(),
            instructions=_instructions(),
            image=image.name if image else None,
            image_sha256=image.sha256 if image else None,
            binds={bind.role: bind.target for bind in layout.binds},
            emptied=tuple(layout.emptied),
            files=tuple(_open_files(layout, open_files)),
            overlaid=tuple(layout.overlaid),
            command=command,
            digest=digest,
        )

    def layout_here(self, runsc: Runsc, image: Image | None, here: Layout, empty: Path) -> Layout:
        """The saved sandbox's mounts, from this computer's folders. Raises if anything misfits."""
        if runsc.version != self.runsc:
            raise _misfit(f"was saved by runsc {self.runsc}, and this is runsc {runsc.version}")
        self._check_processor()
        self._check_image(image)
        sources = {}
        for role, target in self.binds.items():
            source = here.sources.get(role) or system.source_of(role)
            if source is None and not system.is_optional(role):
                raise _misfit(f"needs {role} at {target}, which is not to be had now")
            sources[role] = source if source and source.exists() else empty
        for file in self.files:
            _check_file(file, sources[file.role] / file.path)
        binds = [Bind(role, sources[role], target) for role, target in self.binds.items()]
        return Layout(binds, list(self.emptied), list(self.overlaid))

    def _check_processor(self) -> None:
        if self.processor != platform.machine():
            raise _misfit(f"is for a {self.processor} processor, not {platform.machine()}")
        if differing := sorted(set(self.instructions) ^ set(_instructions())):
            raise _misfit(f"is for another processor: the two differ in {', '.join(differing)}")

    def _check_image(self, image: Image | None) -> None:
        if self.image_sha256 == (image.sha256 if image else None):
            return
        if self.image is None:
            raise _misfit("was saved without an image")
        raise _misfit(
            f'needs the very build of the image "{self.image}" that it was saved on, whose digest'
            f" is {self.image_sha256}. Two builds of one recipe differ, so copy the image's folder"
            " from where the run was recorded"
        )


def _open_files(layout: Layout, open_files: Iterable[str]) -> Iterable[OpenFile]:
    sources = {bind.role: bind.source for bind in layout.binds}
    for inside in open_files:
        place = layout.outside_path(inside.removeprefix(_ROOT).removesuffix(" (deleted)"))
        # Python reads these at once, and rewrites its caches whenever it likes.
        if place is None or not inside.startswith(f"{_ROOT}/") or inside.endswith((".py", ".pyc")):
            continue
        path = sources[place[0]] / place[1]
        if inside.endswith(" (deleted)"):
            yield OpenFile(*place, 0, 0, "replaced while the sandbox ran")
        elif stat.S_ISREG((found := path.lstat()).st_mode) and found.st_mode & stat.S_IROTH:
            digest = _digest(path, found.st_size, found.st_mtime_ns)
            yield OpenFile(*place, found.st_size, found.st_mtime_ns, digest)


def _check_file(file: OpenFile, path: Path) -> None:
    if not path.is_file():
        raise _misfit(f"has {path} open, which is gone")
    found = path.stat()
    if (found.st_size, found.st_mtime_ns) == (file.size, file.changed_ns):
        _digests[path, file.size, file.changed_ns] = file.sha256  # The next save need not read it.
    elif _digest(path, found.st_size, found.st_mtime_ns) != file.sha256:
        raise _misfit(
            f"has {path} open, which has changed since. With an image, a run does not depend on"
            " this computer's programs"
        )


_digests: dict[tuple[Path, int, int], str] = {}


def _digest(path: Path, size: int, changed_ns: int) -> str:
    if (path, size, changed_ns) not in _digests:
        _digests[path, size, changed_ns] = file_digest(path)
    return _digests[path, size, changed_ns]


@functools.cache
def _instructions() -> tuple[str, ...]:
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return tuple(sorted(filter(_INSTRUCTIONS.fullmatch, listed[1].split() if listed else ())))


def _misfit(why: str) -> NotResumable:
    return NotResumable(f"this checkpoint {why}.")
