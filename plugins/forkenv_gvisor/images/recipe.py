"""What an image is built from."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

import attrs

from forkenv import InputError
from forkenv.kit import ImageBuild, tree_digests
from forkenv_gvisor.images.source import Source

# What comes of these files is the image, which a checkpoint names by its own digest.
ONLY_FOR_BUILDING = {"outside_input": False}


@attrs.frozen(kw_only=True)
class Recipe:
    """Debian, the OCI image `base` or a `dockerfile`; then Debian `packages`; then `run`.

    That is shell text, which runs as root, with the network, in a copy of the folder `files`.
    """

    name: str = "recipe"
    base: Source | None = None
    packages: tuple[str, ...] = ()
    run: str = ""
    files: Path | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    dockerfile: Path | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    context: Path | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    args: dict[str, str] = attrs.field(factory=dict)
    target: str | None = None
    bases: dict[str, Source] = attrs.field(factory=dict)
    """Images to use in place of those that the Dockerfile's `FROM` lines name."""
    docker_defaults: bool = False
    """Whether a `base` that declares no user or folder gets root and /, as a Dockerfile does."""

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        ImageBuild.check_packages(self.packages)
        if self.dockerfile and self.base:
            raise ValueError("give a base or a dockerfile, not both; bases replaces a FROM")
        if not self.dockerfile and (self.context or self.args or self.target or self.bases):
            raise ValueError("context, args, target and bases need a dockerfile")

    def check_files(self) -> None:
        """Only a build needs them, and no resume."""
        for key, folder in (("files", self.files), ("context", self.context)):
            if folder and not folder.is_dir():
                raise InputError(f"{key}: {folder} is not a folder")
        if self.dockerfile and not self.dockerfile.is_file():
            raise InputError(f"dockerfile: {self.dockerfile} is not a file")

    def digest(self) -> str:
        """Equal for recipes that ask for the same, apart from a Dockerfile's context."""
        self.check_files()
        files = tree_digests(self.files, _is_a_cache) if self.files else None
        asked: list[object] = [self.base, sorted(set(self.packages)), self.run, files]
        if self.base:
            asked.append(self.docker_defaults)
        if self.dockerfile:
            asked += [self.dockerfile.read_bytes(), self.args, self.target, self.bases]
        return hashlib.sha256(repr(tuple(asked)).encode()).hexdigest()[:12]

    def __str__(self) -> str:
        parts = [str(self.dockerfile or self.base or f"Debian {ImageBuild.SUITE}")]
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
