"""The built images in the user's cache."""

from __future__ import annotations

import argparse
import hashlib
import json
import logging
import re
from pathlib import Path

from forkenv import DriverError, InputError, RequirementError
from forkenv.kit import Cache, ImageStore
from forkenv_qemu.images import builder

_DIGESTS = "digests.json"
_log = logging.getLogger("forkenv.qemu")


class QemuImages(ImageStore):
    cache = Cache("qemu")

    def folder(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise RequirementError(f"{name!r} cannot name a build: use letters, digits, - and _")
        return self.cache.section("images") / name

    def add_arguments(self, parser: argparse._ActionsContainer) -> None:
        parser.add_argument("--disk-gb", type=int, default=8, metavar="N", help="default: 8")

    def build(self, name: str, packages: list[str], flags: argparse.Namespace) -> tuple[Path, bool]:
        if flags.disk_gb < 1:
            raise InputError(f"--disk-gb must be at least 1, not {flags.disk_gb}")
        folder, about = self.folder(name), builder.describe(packages, flags.disk_gb)
        with self.cache.locked(folder):
            is_current = folder.exists() and self.cache.about(folder) == about
            if is_current and not flags.force and not _damaged_files(folder):
                return folder, False
            with self.cache.writing(folder, about) as target:
                builder.build(target, packages, flags.mirror, flags.disk_gb, _log.info)
                digests = {file.name: _digest(file) for file in target.iterdir()}
                (target / _DIGESTS).write_text(json.dumps(digests))
        return folder, True

    def require_sound(self, name: str) -> None:
        """Reads the whole image, which is quick beside the boot that follows."""
        if damaged := _damaged_files(folder := self.folder(name)):
            raise DriverError(
                f"{folder / damaged[0]} is damaged: it is not as it was built. Run the command that"
                f' built the image "{name}" again.'
            )


def _damaged_files(folder: Path) -> list[str]:
    try:
        digests = json.loads((folder / _DIGESTS).read_bytes())
    except FileNotFoundError:  # Release 0.2 and earlier kept none.
        return []
    except ValueError:
        return [_DIGESTS]
    return [name for name, digest in digests.items() if _digest(folder / name) != digest]


def _digest(path: Path) -> str | None:
    """Not `file_digest`, which remembers, and so would not notice a failing disk."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


IMAGES = QemuImages()
