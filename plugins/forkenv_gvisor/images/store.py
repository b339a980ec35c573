"""The images in the user's cache. Each is one read-only file system in one file."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from forkenv import RequirementError
from forkenv.kit import file_digest, suggest, write_whole
from forkenv_gvisor.images import builder
from forkenv_gvisor.images.builder import cache
from forkenv_gvisor.images.dockerfile import Context
from forkenv_gvisor.images.recipe import Recipe

_FILE, _FACTS = "root.erofs", "image.json"
_log = logging.getLogger(__name__)


@attrs.frozen
class Image:
    name: str
    file: Path
    sha256: str
    recipe_digest: str = ""
    variables: dict[str, str] = attrs.field(factory=dict)
    """This and what follows are what its OCI base declares."""
    user: str | None = None
    folder: str | None = None
    entrypoint: list[str] = attrs.field(factory=list)
    command: list[str] = attrs.field(factory=list)
    healthcheck: dict[str, Any] = attrs.field(factory=dict)

    def words(self, entrypoint: Sequence[str] | None, command: Sequence[str] | None) -> list[str]:
        """As in Docker, whoever replaces the entrypoint drops the image's command too."""
        if entrypoint is not None:
            return [*entrypoint, *(command or ())]
        return [*self.entrypoint, *(self.command if command is None else command)]

    @classmethod
    def in_folder(cls, folder: Path) -> Image:
        facts = json.loads((folder / _FACTS).read_text(encoding="utf-8"))
        return cls(folder.name, folder / _FILE, **facts)


def every() -> list[Image]:
    return [Image.in_folder(entry) for entry in cache.entries(cache.section("images"))]


def find(name: str) -> Image:
    known = {image.name: image for image in every()}
    if name not in known:
        raise RequirementError(
            f'there is no image "{name}". {suggest(name, known)} `forkenv image build` makes one.'
        )
    return known[name]


def built_from(recipe: Recipe, is_hidden: Callable[[Path], bool]) -> Image:
    """A manifest's image. Its name holds the recipe's digest, so an edit never replaces one."""
    if not recipe.dockerfile:
        return build(f"{recipe.name}-{recipe.digest()}", recipe)[0]
    context = Context(recipe, is_hidden)

    def make() -> Image:
        _log.warning("building %s. Only what has changed is built again.", recipe.dockerfile)
        image_id = builder.build_dockerfile(recipe, context, mirror=None, afresh=False)
        return _build(f"{recipe.name}-{_digest(recipe, image_id)}", recipe, image_id)[0]

    return noted(context.fingerprint, make)


def noted(fingerprint: str, make: Callable[[], Image]) -> Image:
    """The image that `make` returned when the files last had this fingerprint."""
    note = cache.section("contexts") / fingerprint
    with cache.locked(note):
        if note.exists() and (folder := cache.section("images") / note.read_text()).exists():
            return Image.in_folder(folder)
        image = make()
        write_whole(note, image.name.encode())
    return image


def build(
    name: str, recipe: Recipe, force: bool = False, mirror: str | None = None
) -> tuple[Image, bool]:
    """Returns the image, and whether it had to be built."""
    image_id = None
    if recipe.dockerfile:
        context = Context(recipe, is_hidden=lambda path: False)
        image_id = builder.build_dockerfile(recipe, context, mirror, force)
    return _build(name, recipe, image_id, force, mirror)


def _digest(recipe: Recipe, image_id: str | None) -> str:
    if image_id is None:
        return recipe.digest()
    return hashlib.sha256(f"{recipe.digest()} {image_id}".encode()).hexdigest()[:12]


def _build(
    name: str, recipe: Recipe, image_id: str | None, force: bool = False, mirror: str | None = None
) -> tuple[Image, bool]:
    def write(file: Path) -> dict[str, Any]:
        # A warning, so that a program which sets up no logging still says why it takes long.
        if image_id is None:
            _log.warning(
                'building the image "%s": %s. This happens once, and takes minutes.', name, recipe
            )
        return builder.build(recipe, image_id, file, mirror, afresh=force)

    return entry(name, _digest(recipe, image_id), str(recipe), write, force)


def entry(
    name: str, digest: str, about: str, write: Callable[[Path], dict[str, Any]], force: bool = False
) -> tuple[Image, bool]:
    """`write` makes the image's file, and returns what it declares."""
    folder = cache.section("images") / name

    def is_current() -> bool:
        return not force and folder.exists() and Image.in_folder(folder).recipe_digest == digest

    if is_current():
        return Image.in_folder(folder), False
    with cache.locked(folder):
        if is_current():  # Another process has built it meanwhile.
            return Image.in_folder(folder), False
        with cache.writing(folder, about) as target:
            declared = write(target / _FILE)
            (target / _FILE).chmod(0o444)
            facts = {
                "sha256": file_digest(target / _FILE),
                "recipe_digest": digest,
                **declared,
            }
            (target / _FACTS).write_text(json.dumps(facts), encoding="utf-8")
    return Image.in_folder(folder), True
