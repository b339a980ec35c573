"""One image for a whole compose file: the driver's root, with the other services' below it.

So a run that keeps its image has every service's, and what they mount of this computer.
"""

from __future__ import annotations

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv import RequirementError
from forkenv.kit import ImageBuild
from forkenv_gvisor.images import builder, store
from forkenv_gvisor.images.dockerfile import Buildah, Context, Tree
from forkenv_gvisor.images.recipe import Recipe
from forkenv_gvisor.images.store import Image

_DECLARED = "services.json"
_log = logging.getLogger(__name__)


def built_from(
    root: Recipe | str,
    recipes: Mapping[str, Recipe],
    bound: Sequence[Path],
    is_hidden: Callable[[Path], bool],
) -> tuple[Image, dict[str, Image]]:
    """`root` is the driver's recipe, or names its service. Also returns what each declares."""
    if exposed := next(filter(is_hidden, bound), None):
        raise RequirementError(f"{exposed} cannot be a volume: it judges or describes the task")
    trees = {
        number: Tree(path, is_hidden)
        for number, path in enumerate(bound)
        if path.exists() and not set(path.parents) & set(bound)
    }
    # "" is no service's name.
    every = {**recipes, "": root} if isinstance(root, Recipe) else dict(recipes)
    contexts = {name: Context(one, is_hidden) for name, one in every.items() if one.dockerfile}
    asked = [(name, one.digest()) for name, one in every.items()], root if "" not in every else ""
    files = [(number, tree.fingerprint) for number, tree in trees.items()]

    def build() -> Image:
        _log.warning("building the services' images. Only what has changed is built again.")
        ids = {
            name: builder.build_dockerfile(one, contexts.get(name), mirror=None, afresh=False)
            for name, one in every.items()
            if name or one.dockerfile
        }
        digest = _digest(asked, files, ids)[:12]
        return store.entry(
            f"compose-{digest}",
            digest,
            f"the services {', '.join(recipes)}",
            lambda file: _pack(root, every, ids, trees, file),
        )[0]

    image = store.noted(_digest(asked, files, [c.fingerprint for c in contexts.values()]), build)
    declared = json.loads(image.file.with_name(_DECLARED).read_bytes())
    return image, {
        name: Image(name, image.file, image.sha256, **declared[name]) for name in recipes
    }


def _pack(
    root: Recipe | str,
    recipes: Mapping[str, Recipe],
    ids: Mapping[str, str],
    trees: Mapping[int, Tree],
    file: Path,
) -> dict[str, Any]:
    main = root if isinstance(root, str) else ""
    others = {name: ids[name] for name in recipes if name not in ("", main)}
    with ImageBuild({}) as work, Buildah.opened(work, builder.cache) as buildah:
        configs = {name: buildah.config_of(ids[name]) for name in filter(None, recipes)}
    declared = {
        name: builder.declared_in(config, recipes[name])
        | {"healthcheck": config.get("Healthcheck") or {}}
        for name, config in configs.items()
    }

    def add_services(work: ImageBuild) -> None:
        """What `assemble.sh` puts at /.services."""
        for folder in (".volumes", *others):
            (work.folder / "services" / folder).mkdir(parents=True)
        for number, tree in trees.items():
            _copy(tree, work.folder / f"services/.volumes/{number}")

    facts = builder.build(recipes[main], ids.get(main), file, None, False, others, add_services)
    file.with_name(_DECLARED).write_text(json.dumps(declared), encoding="utf-8")
    return facts


def _copy(tree: Tree, target: Path) -> None:
    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = (Path(folder, name) for name in names)
        return [one.name for one in paths if one in tree.hidden or one.is_socket() or one.is_fifo()]

    if tree.top.is_dir():
        shutil.copytree(tree.top, target, symlinks=True, ignore=left_out)
    else:
        shutil.copy2(tree.top, target)
    for path in (target, *target.rglob("*")):  # Its owner here may be any service's user.
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | (0o755 if mode & 0o100 else 0o644))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
