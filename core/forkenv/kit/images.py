"""Building, listing and removing images, for each backend that has some in the user's cache."""

from __future__ import annotations

import abc
import argparse
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from forkenv.plumbing.cache import Cache
from forkenv.plumbing.errors import InputError, suggest

ArgumentGroup = argparse._ActionsContainer  # argparse has no public name for it.


class ImageStore(abc.ABC):
    """One backend's images, which are the entries of the section "images" of its `cache`.

    An instance in the entry-point group `forkenv.images` is a kind of image for `forkenv image`.
    """

    cache: Cache

    @abc.abstractmethod
    def add_arguments(self, parser: ArgumentGroup) -> None:
        """Add the flags that only this kind's builds take."""

    @abc.abstractmethod
    def build(self, name: str, packages: list[str], flags: argparse.Namespace) -> tuple[Path, bool]:
        """The image's folder, and whether it had to be built. `flags` has `force` and `mirror`."""

    def folders(self) -> list[Path]:
        return self.cache.entries(self.cache.section("images"))

    def remove(self, folder: Path) -> None:
        if not self.cache.remove(folder):
            raise InputError(f'the image "{folder.name}" is being built, and stays')
        for leftover in self.cache.leftovers():
            self.cache.remove(leftover)

    def run_build(self, flags: argparse.Namespace) -> None:
        """Build what a command line asks for, and print the image's folder."""
        packages = sorted({name for word in flags.package for name in word.split(",") if name})
        folder, was_built = self.build(flags.name, packages, flags)
        if not was_built:
            print("It is up to date; --force builds it again.", file=sys.stderr)
        print(folder)

    @staticmethod
    def add_common_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--package",
            "--packages",
            action="extend",
            nargs="+",
            default=[],
            metavar="NAME",
            help="Debian packages to install",
        )
        parser.add_argument("--mirror", metavar="URL", help="default: the one that apt uses here")
        parser.add_argument("--force", action="store_true", help="build even if it is up to date")


CACHE_COLUMNS = ("kind", "name", "size", "built or used", "what")


def cache_rows(kind: str, cache: Cache, entries: list[Path]) -> Iterator[tuple[str, ...]]:
    """A row of `CACHE_COLUMNS` for each entry."""
    for entry in entries:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(cache.last_used(entry)))
        yield kind, entry.name, f"{cache.size([entry]) / 1e6:.0f} MB", used, cache.about(entry)


def remove_image(name: str, stores: Mapping[str, ImageStore]) -> None:
    """Remove the one image of that name. `stores` are the kinds to look among."""
    known = [(kind, folder) for kind, store in stores.items() for folder in store.folders()]
    found = {kind: folder for kind, folder in known if folder.name == name}
    if not found:
        hint = suggest(name, [folder.name for _, folder in known])
        raise InputError(f'there is no built image "{name}". {hint}')
    if len(found) > 1:
        raise InputError(f'{" and ".join(found)} each have an image "{name}"; choose with --kind')
    ((kind, folder),) = found.items()
    stores[kind].remove(folder)
