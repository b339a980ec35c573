"""The qemu driver's cache: built images, and the start states that `reset` restores."""

from __future__ import annotations

import re
from pathlib import Path

from forkenv import RequirementError
from forkenv.kit import Cache


class _QemuCache(Cache):
    def images(self) -> Path:
        return self.section("images")

    def starts(self) -> Path:
        return self.section("starts")

    def image_folder(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise RequirementError(f"{name!r} cannot name a build: use letters, digits, - and _")
        return self.images() / name


cache = _QemuCache("qemu")
