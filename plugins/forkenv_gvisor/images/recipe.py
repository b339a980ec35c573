"""What an image is built from."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

import attrs

from forkenv import InputError
from forkenv.kit import ImageBuild, tree_digests


@attrs.frozen(kw_only=True)
class Recipe:
    """Debian, or the OCI image `base`; then Debian `packages`; then the shell text `run`.

    `run` runs as root, with the network, in a copy of the folder `files`.
    """

    name: str = "recipe"
    base: str | None = None
    packages: tuple[str, ...] = ()
    run: str = ""
    # What comes of them is the image, which a checkpoint names by its own digest.
    files: Path | None = attrs.field(default=None, metadata={"outside_input": False})

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        ImageBuild.check_packages(self.packages)
        if self.base is not None and not re.fullmatch(r"\w\S*", self.base):
            raise ValueError(f"base: {self.base!r} does not name an OCI image")

    def check_files(self) -> None:
        """Only a build needs them, and no resume."""
        if self.files and not self.files.is_dir():
            raise InputError(f"files: {self.files} is not a folder")

    def digest(self) -> str:
        """Equal for recipes that ask for the same."""
        self.check_files()
        files = tree_digests(self.files, _is_a_cache) if self.files else None
        asked = self.base, sorted(set(self.packages)), self.run, files
        return hashlib.sha256(repr(asked).encode()).hexdigest()[:12]

    def __str__(self) -> str:
        parts = [self.base or f"Debian {ImageBuild.SUITE}"]
        if self.packages:
            parts.append(f"with {', '.join(self.packages)}")
        if self.run:
            parts.append("and a script")
        return " ".join(parts)


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise ValueError(f"{name!r} cannot name an image: use letters, digits, - and _")


def _is_a_cache(folder: Path) -> bool:
    return folder.name == "__pycache__"
