"""The images in the user's cache. Each is one read-only file system in one file."""

from __future__ import annotations

import json
import logging
from pathlib import Path

import attrs

from forkenv import RequirementError
from forkenv.kit import file_digest, suggest
from forkenv_gvisor.images import builder
from forkenv_gvisor.images.builder import cache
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
    """The environment that its OCI base declares."""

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


def built_from(recipe: Recipe) -> Image:
    """A manifest's image. Its name holds the recipe's digest, so an edit never replaces one."""
    return build(f"{recipe.name}-{recipe.digest()}", recipe)[0]


def build(
    name: str, recipe: Recipe, force: bool = False, mirror: str | None = None
) -> tuple[Image, bool]:
    """Returns the image, and whether it had to be built."""
    folder = cache.section("images") / name
    digest = recipe.digest()

    def is_current() -> bool:
        return not force and folder.exists() and Image.in_folder(folder).recipe_digest == digest

    if is_current():
        return Image.in_folder(folder), False
    with cache.locked(folder):
        if is_current():  # Another process has built it meanwhile.
            return Image.in_folder(folder), False
        # A warning, so that a program which sets up no logging still says why it takes long.
        _log.warning(
            'building the image "%s": %s. This happens once, and takes minutes.', name, recipe
        )
        with cache.writing(folder, str(recipe)) as target:
            variables = builder.build(recipe, target / _FILE, mirror, afresh=force)
            (target / _FILE).chmod(0o444)
            facts = {
                "sha256": file_digest(target / _FILE),
                "recipe_digest": digest,
                "variables": variables,
            }
            (target / _FACTS).write_text(json.dumps(facts), encoding="utf-8")
    return Image.in_folder(folder), True
