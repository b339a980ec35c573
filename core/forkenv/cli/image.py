"""Build, list or remove the images of sandboxes and VMs."""

from __future__ import annotations

import argparse

from forkenv.kit.images import CACHE_COLUMNS, ImageStore, cache_rows, remove_image
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.plumbing.text import table

_USUAL_KIND = "gvisor"


def configure(parser: argparse.ArgumentParser) -> None:
    commands, stores = parser.add_subparsers(required=True, metavar="COMMAND"), _stores()

    build = commands.add_parser("build", help="build an image into the cache")
    build.set_defaults(work=_build)
    build.add_argument("name", metavar="NAME", help="what a manifest calls it")
    build.add_argument("--kind", choices=stores, default=_USUAL_KIND, help="default: %(default)s")
    ImageStore.add_common_arguments(build)
    for kind, store in stores.items():
        store.add_arguments(build.add_argument_group(f"with --kind {kind}"))

    commands.add_parser("list", help="list the images, with sizes").set_defaults(work=_list)

    remove = commands.add_parser("remove", help="remove an image")
    remove.set_defaults(work=_remove)
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--kind", choices=stores, help="needed if two kinds have that name")


def run(arguments: argparse.Namespace) -> int:
    arguments.work(arguments)
    return 0


def _stores() -> dict[str, ImageStore]:
    return {kind: load_plugin("images", kind) for kind in plugin_names("images")}


def _build(arguments: argparse.Namespace) -> None:
    others = _stores()
    store = others.pop(arguments.kind)
    for kind, other in others.items():
        theirs = argparse.ArgumentParser(add_help=False)
        other.add_arguments(theirs)
        for flag in theirs._actions:
            if getattr(arguments, flag.dest) != flag.default:
                raise InputError(f"{flag.option_strings[0]} needs --kind {kind}")
    store.run_build(arguments)


def _list(arguments: argparse.Namespace) -> None:
    rows: list[tuple[str, ...]] = [CACHE_COLUMNS]
    for kind, store in _stores().items():
        rows += cache_rows(kind, store.cache, store.folders())
    print(table(rows))


def _remove(arguments: argparse.Namespace) -> None:
    stores = {kind: store for kind, store in _stores().items() if arguments.kind in (None, kind)}
    remove_image(arguments.name, stores)
    print(f"Removed {arguments.name}.")
