"""Build, list or remove the images of the gvisor machine."""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

from forkenv import InputError
from forkenv.kit import table
from forkenv_gvisor.images import store
from forkenv_gvisor.images.builder import cache
from forkenv_gvisor.images.recipe import Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build", help="build an image into the cache")
    build.set_defaults(work=_build)
    build.add_argument("name", metavar="NAME", help="what a manifest's `image` calls it")
    build.add_argument(
        "--package",
        action="extend",
        nargs="+",
        default=[],
        metavar="P",
        help="Debian packages to install",
    )
    build.add_argument("--from", dest="base", metavar="OCI_IMAGE", help="default: a small Debian")
    build.add_argument(
        "--run", metavar="SCRIPT", help="a script's file, or shell text, run as root"
    )
    build.add_argument(
        "--files", type=Path, metavar="DIR", help="a folder for the script to run in"
    )
    build.add_argument("--mirror", metavar="URL", help="default: the one that apt uses here")
    build.add_argument("--force", action="store_true", help="build even if it is up to date")

    commands.add_parser("list", help="list the images, with sizes").set_defaults(work=_list)

    remove = commands.add_parser("remove", help="remove an image")
    remove.set_defaults(work=_remove)
    remove.add_argument("name", metavar="NAME")


def run(arguments: argparse.Namespace) -> int:
    arguments.work(arguments)
    return 0


def _build(arguments: argparse.Namespace) -> None:
    packages = sorted({name for word in arguments.package for name in word.split(",") if name})
    try:
        recipe = Recipe(
            name=arguments.name,
            base=arguments.base,
            packages=tuple(packages),
            run=_script(arguments.run or ""),
            files=arguments.files,
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    image, was_built = store.build(arguments.name, recipe, arguments.force, arguments.mirror)
    if not was_built:
        print("It is up to date; --force builds it again.", file=sys.stderr)
    print(image.folder)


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


def _list(arguments: argparse.Namespace) -> None:
    rows = [("name", "size", "built", "digest", "from")]
    for image in store.every():
        size = f"{cache.size([image.folder]) / 1e6:.0f} MB"
        built = time.strftime("%Y-%m-%d %H:%M", time.localtime(image.file.stat().st_mtime))
        rows.append((image.name, size, built, image.sha256[:12], cache.about(image.folder)))
    print(table(rows))


def _remove(arguments: argparse.Namespace) -> None:
    store.remove(arguments.name)
    print(f"Removed {arguments.name}. Runs that were saved on it can be viewed, but not resumed.")
