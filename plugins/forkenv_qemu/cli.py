"""Build a VM image, and report or prune the qemu driver's cache."""

from __future__ import annotations

import argparse
import sys
import time

from forkenv import RequirementError
from forkenv.kit import CACHE_COLUMNS, cache_rows, remove_image, table
from forkenv_qemu.checkpoints.starts import STARTS
from forkenv_qemu.images.store import IMAGES
from forkenv_qemu.options import DEFAULT_BUILD
from forkenv_qemu.process.host import describe_host

_DAY_S = 86400


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build-image", help="build a small Debian desktop into the cache")
    build.set_defaults(work=IMAGES.run_build)
    build.add_argument("--name", default=DEFAULT_BUILD, help="what the option `build` calls it")
    IMAGES.add_common_arguments(build)
    IMAGES.add_arguments(build)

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


def _report(arguments: argparse.Namespace) -> None:
    images = cache_rows("image", IMAGES.cache, IMAGES.folders())
    print(table([CACHE_COLUMNS, *images, *cache_rows("start", STARTS.cache, STARTS.entries())]))
    print(f"\n{_size()} in all, counting shared files once")
    try:
        print(describe_host())
    except RequirementError as error:
        print(error)


def _prune(arguments: argparse.Namespace) -> None:
    before = _size()
    if arguments.image:
        remove_image(arguments.image, {"qemu": IMAGES})
    removed = 1 if arguments.image else _remove_starts(arguments.unused_days)
    print(f"Removed {removed}. The cache went from {before} to {_size()}.")


def _remove_starts(unused_days: float) -> int:
    limit, removed = time.time() - unused_days * _DAY_S, 0
    for cache in (IMAGES.cache, STARTS.cache):
        for leftover in cache.leftovers():
            cache.remove(leftover)
    for entry in STARTS.entries():
        if STARTS.cache.last_used(entry) > limit:
            continue
        if STARTS.cache.remove(entry):
            removed += 1
        else:
            print(f"{entry.name} is in use, and stays.", file=sys.stderr)
    return removed


def _size() -> str:
    return f"{IMAGES.cache.size([*IMAGES.folders(), *STARTS.entries()]) / 1e6:.0f} MB"
