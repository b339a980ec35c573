"""This machine's kind of image for `forkenv image`."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from forkenv import InputError
from forkenv.kit import ImageStore
from forkenv_gvisor.images import builder, store
from forkenv_gvisor.images.recipe import Recipe
from forkenv_gvisor.images.source import Source


class GvisorImages(ImageStore):
    cache = builder.cache

    def add_arguments(self, parser: argparse._ActionsContainer) -> None:
        add = parser.add_argument
        add("--from", dest="base", metavar="OCI_IMAGE", help="default: a small Debian")
        add("--dockerfile", type=Path, metavar="FILE", help="build this, in its folder")
        add("--run", metavar="SCRIPT", help="a script's file, or shell text, run as root")
        add("--files", type=Path, metavar="DIR", help="a folder for the script to run in")

    def build(self, name: str, packages: list[str], flags: argparse.Namespace) -> tuple[Path, bool]:
        script = _script(flags.run or "")
        try:
            recipe = Recipe(
                name=name,
                base=None if flags.base is None else Source.from_text(flags.base),
                dockerfile=flags.dockerfile and flags.dockerfile.absolute(),
                packages=tuple(packages),
                run=script,
                files=flags.files,
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        image, was_built = store.build(name, recipe, flags.force, flags.mirror)
        return image.file.parent, was_built

    def remove(self, folder: Path) -> None:
        super().remove(folder)
        for layer in self.cache.entries(self.cache.section("layers")):
            self.cache.remove(layer)
        print("Runs keep their own copy of it, but for those of release 0.2.", file=sys.stderr)


def _script(given: str) -> str:
    """One word with a slash or an ending such as .sh is a file. So is any file that exists."""
    looks_like_a_file = re.fullmatch(r"\S*(/\S*|\.(sh|bash|py))", given)
    if not (
        looks_like_a_file or (len(given) < 256 and "\n" not in given and Path(given).is_file())
    ):
        return given
    try:
        return Path(given).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{given}: not UTF-8 ({error.reason}); save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"--run {given}: {error.strerror}") from None


IMAGES = GvisorImages()
