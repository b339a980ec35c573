"""The files that a guest boots from, none of which is ever written."""

from __future__ import annotations

import json
from pathlib import Path

import attrs

from forkenv import DriverError, RequirementError
from forkenv.kit import file_digest
from forkenv_qemu.images.store import IMAGES
from forkenv_qemu.options import DEFAULT_BUILD, Options
from forkenv_qemu.process.host import qemu_img

_Stamp = tuple[int, int, int, int]


@attrs.frozen
class Layout:
    format: str
    size: int
    backing: tuple[Path, ...]


# By stamp and not by path: every VM has its own hard link to a built image.
_layouts: dict[_Stamp, Layout] = {}
_digests: dict[_Stamp, str] = {}


@attrs.frozen
class Image:
    disk: Path
    kernel: Path | None = None
    initrd: Path | None = None

    @classmethod
    def built_in(cls, folder: Path) -> Image:
        return cls(folder / "disk", folder / "kernel", folder / "initrd")

    @classmethod
    def of(cls, options: Options) -> Image:
        """The image that the options name. Raises `RequirementError` if it is not there."""
        if options.image:
            image = cls(options.image, options.kernel, options.initrd)
            mend = "Correct the path, or put the file back."
        else:
            name = options.build or DEFAULT_BUILD
            image = cls.built_in(IMAGES.folder(name))
            naming = "" if name == DEFAULT_BUILD else f" --name {name}"
            mend = f"Build it with `forkenv qemu build-image{naming}`, or set image to your own."
        for role, path in image.files().items():
            if not path.is_file():
                raise RequirementError(f"the base image's {role} {path} is missing. {mend}")
        return image

    def files(self) -> dict[str, Path]:
        return {role: path for role, path in attrs.asdict(self).items() if path}

    def layout(self) -> Layout:
        return _layout(self.disk)

    def digests(self) -> dict[str, str]:
        """What identifies the image: the digest of each file, by its role."""
        return {role: _digest(path) for role, path in self._with_backing().items()}

    def require_unchanged(self, digests: dict[str, str]) -> None:
        files, now = self._with_backing(), self.digests()
        for role in sorted(now | digests):
            if now.get(role) != digests.get(role):
                raise DriverError(
                    f"the base image's {role} {files.get(role, self.disk)} has changed since this"
                    " VM was booted, so what was saved on top of it would be corrupt. Put the"
                    " original back, or reset."
                )

    def _with_backing(self) -> dict[str, Path]:
        backing = enumerate(self.layout().backing, 1)
        return self.files() | {f"backing file {number}": path for number, path in backing}


def _stamp(path: Path) -> _Stamp:
    try:
        stat = path.stat()
    except FileNotFoundError:
        raise DriverError(f"the base image's file {path} is missing") from None
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _digest(path: Path) -> str:
    if (stamp := _stamp(path)) not in _digests:
        _digests[stamp] = file_digest(path)
    return _digests[stamp]


def _layout(disk: Path) -> Layout:
    if (stamp := _stamp(disk)) not in _layouts:
        top, *below = json.loads(qemu_img("info", "--backing-chain", "--output=json", disk))
        backing = tuple(Path(layer["filename"]) for layer in below)
        _layouts[stamp] = Layout(top["format"], top["virtual-size"], backing)
    return _layouts[stamp]
