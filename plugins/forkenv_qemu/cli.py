"""Build a VM image, and report or prune the qemu driver's cache."""

from __future__ import annotations

import argparse
import sys
import time

from forkenv import InputError, RequirementError
from forkenv.kit import cache_dir, suggest, table
from forkenv_qemu.images import builder
from forkenv_qemu.images.cache import cache
from forkenv_qemu.options import DEFAULT_BUILD
from forkenv_qemu.process.host import describe_host

_DAY_S = 86400


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build-image", help="build a small Debian desktop into the cache")
    build.set_defaults(work=_build_image)
    build.add_argument("--name", default=DEFAULT_BUILD, help="what the option `build` calls it")
    build.add_argument(
        "--package",
        "--packages",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="more Debian packages to install",
    )
    build.add_argument("--mirror", metavar="URL", help="default: the one that apt uses here")
    build.add_argument("--disk-gb", type=int, default=8, metavar="N", help="default: 8")
    build.add_argument("--force", action="store_true", help="build even if it is up to date")

    report = commands.add_parser("cache", help="list what the cache holds, with sizes")
    report.set_defaults(work=_report)

    prune = commands.add_parser("prune", help="remove cached start states, or a built image")
    prune.set_defaults(work=_prune)
    which = prune.add_mutually_exclusive_group()
    which.add_argument(
        "--unused-days", type=float, default=0, metavar="N", help="keep those used more recently"
    )
    which.add_argument("--image", metavar="NAME", help="remove this built image instead")


def run(arguments: argparse.Namespace) -> int:
    arguments.work(arguments)
    return 0


def _build_image(arguments: argparse.Namespace) -> None:
    packages = sorted({name for word in arguments.package for name in word.split(",")})
    if arguments.disk_gb < 1:
        raise InputError(f"--disk-gb must be at least 1, not {arguments.disk_gb}")
    folder = cache.image_folder(arguments.name)
    about = builder.describe(packages, arguments.disk_gb)
    with cache.locked(folder):
        if not arguments.force and folder.exists() and cache.about(folder) == about:
            _say("It is up to date; --force builds it again.")
        else:
            with cache.writing(folder, about) as target:
                builder.build(target, packages, arguments.mirror, arguments.disk_gb, _say)
    print(folder)


def _report(arguments: argparse.Namespace) -> None:
    rows = [("kind", "name", "size", "built or used", "what")]
    for kind, section in (("image", cache.images()), ("start", cache.starts())):
        for entry in cache.entries(section):
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(cache.last_used(entry)))
            rows.append(
                (kind, entry.name, _megabytes(cache.size([entry])), used, cache.about(entry))
            )
    print(table(rows))
    root = cache_dir("qemu")
    print(f"\n{_megabytes(cache.size([root]))} in {root}, counting shared files once")
    try:
        print(describe_host())
    except RequirementError as error:
        print(error)


def _prune(arguments: argparse.Namespace) -> None:
    if arguments.image:
        doomed = [cache.image_folder(arguments.image)]
        if not doomed[0].exists():
            known = [entry.name for entry in cache.entries(cache.images())]
            hint = suggest(arguments.image, known)
            raise InputError(f'there is no built image "{arguments.image}". {hint}')
    else:
        limit = time.time() - arguments.unused_days * _DAY_S
        doomed = [e for e in cache.entries(cache.starts()) if cache.last_used(e) <= limit]
    root = cache_dir("qemu")
    before = cache.size([root])
    removed = 0
    for folder in cache.leftovers():
        cache.remove(folder)
    for folder in doomed:
        if cache.remove(folder):
            removed += 1
        else:
            _say(f"{folder.name} is in use, and stays.")
    after = cache.size([root])
    print(f"Removed {removed}. The cache went from {_megabytes(before)} to {_megabytes(after)}.")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
