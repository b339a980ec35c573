"""Checking what a manifest says of its actors."""

from __future__ import annotations

from collections.abc import Iterable

from forkenv.manifest.document import Document
from forkenv.manifest.model import Manifest
from forkenv.plumbing.errors import InputError, suggest


def check_actors(document: Document, manifest: Manifest) -> None:
    names = [actor.name for actor in manifest.actors]
    for index, name in enumerate(names):
        with document.blaming("actors", index, "name"):
            if name in names[:index]:
                raise InputError(f'another actor is named "{name}"')
    with document.blaming("task", "turns"):
        check_names(manifest, manifest.task.turns)
        if manifest.task.turns and (idle := set(names).difference(manifest.task.turns)):
            raise InputError(f'"{min(idle)}" never has a turn')


def check_names(manifest: Manifest, named: Iterable[str]) -> None:
    names = [actor.name for actor in manifest.actors]
    for name in named:
        if name not in names:
            raise InputError(f'there is no actor "{name}". {suggest(name, names)}')
