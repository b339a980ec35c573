"""Building an image with mmdebstrap, or skopeo and umoci, and mkfs.erofs. It needs no Docker."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import shlex
import shutil
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from forkenv.kit import Cache, ImageBuild, link_or_copy
from forkenv_gvisor.images.dockerfile import STORAGE, UNSHARED, Buildah, Context
from forkenv_gvisor.images.recipe import Recipe
from forkenv_gvisor.images.source import fetch_flags

# What the machine's shell and most install scripts expect, and what Playwright's Node.js links to.
_DEBIAN = ("apt", "ca-certificates", "libatomic1", "procps")
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*")
# How this computer reaches its package registries. The script gets these, and no other variable.
_PASSED_ON = re.compile(r"(?i:(https?|no)_proxy)|(PIP|UV)_(EXTRA_)?INDEX_URL|CONDA_CHANNEL_ALIAS")
_TRUST = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
)
# Installed packages are kept for a while, so that a change to the script alone is quick to build.
_LAYERS_KEPT = 2
_LAYER_LIFE_S = 86400
_ASSEMBLE = Path(__file__).with_name("assemble.sh")
cache = Cache("gvisor")
_log = logging.getLogger(__name__)


def build_dockerfile(
    recipe: Recipe, context: Context | None, mirror: str | None, afresh: bool
) -> str:
    """Returns the id of the image among buildah's layers. Without a context, that of the base."""
    with (
        ImageBuild(_tools(recipe, by_buildah=True)) as work,
        Buildah.opened(work, cache) as buildah,
    ):
        if buildah.lacks_debian_for(recipe):
            with ImageBuild({"mmdebstrap": "mmdebstrap"}) as installing:
                _install_debian(installing, sorted(_DEBIAN), mirror, afresh)
                buildah.import_debian(installing.folder / "root.tar")
        return buildah.build(recipe, context, afresh) if context else buildah.pull(recipe)


def build(
    recipe: Recipe,
    image_id: str | None,
    target: Path,
    mirror: str | None,
    afresh: bool,
    services: Mapping[str, str] | None = None,
    add_to: Callable[[ImageBuild], None] = lambda work: None,
) -> dict[str, Any]:
    """Write the image's file. Returns what its base declares, as fields of an `Image`.

    `image_id` is what `build_dockerfile` returned, if it was asked, and `services` has that of
    each other root. `add_to` may put more into the build's folder.
    """
    lent = {f"service-{name}": one for name, one in (services or {}).items()}
    lent |= {"root": image_id} if image_id else {}
    with ImageBuild(_tools(recipe, by_buildah=bool(image_id))) as work, ExitStack() as held:
        config = None if image_id else _fetch_root(work, recipe, mirror, afresh)
        buildah = None
        if lent:
            buildah = held.enter_context(Buildah.opened(work, cache))
            held.enter_context(buildah.containers(lent))
            config = buildah.config_of(image_id) if image_id else config
        declared = {} if config is None else declared_in(config, recipe)
        add_to(work)
        _write_script(work, recipe, declared.get("variables", {}))
        has_script = (work.folder / "build").exists()
        _log.info("running the script, and packing" if has_script else "packing")
        work.run(*_assembling(target, buildah), called="the script" if has_script else "packing")
    return declared


def _assembling(target: Path, buildah: Buildah | None) -> list[str | Path]:
    """Another user becomes root with its subordinate ids, so that files keep their owners."""
    is_root = os.geteuid() == 0
    if buildah is None:
        as_root = [] if is_root else ["--map-root-user", "--map-auto"]
        apart = ["--mount", "--pid", "--fork", "--kill-child"]
        return ["unshare", *as_root, *apart, "sh", _ASSEMBLE, target]
    entering = [] if is_root else [*buildah.command, "unshare", "--"]
    return [*entering, *UNSHARED, "sh", _ASSEMBLE, target, *buildah.command]


def _fetch_root(
    work: ImageBuild, recipe: Recipe, mirror: str | None, afresh: bool
) -> dict[str, Any] | None:
    """Put Debian or the base in the build's folder. Returns the base's configuration."""
    if not recipe.base:
        _install_debian(work, sorted({*_DEBIAN, *recipe.packages}), mirror, afresh)
        return None
    _log.info("fetching %s", recipe.base)
    flags, source = fetch_flags(work.folder, "--policy"), recipe.base.with_transport()
    work.run("skopeo", *flags, "copy", source, "oci:oci:base")
    layout = work.folder / "oci"

    def blob(descriptor: dict[str, str]) -> Any:
        return json.loads((layout / "blobs" / descriptor["digest"].replace(":", "/")).read_bytes())

    manifest = blob(json.loads((layout / "index.json").read_bytes())["manifests"][0])
    return blob(manifest["config"]).get("config") or {}


def _tools(recipe: Recipe, by_buildah: bool) -> dict[str, str]:
    tools = {"mkfs.erofs": "erofs-utils", "unshare": "util-linux"}
    if by_buildah:
        tools |= {"buildah": "buildah"}
    elif recipe.base:
        tools |= {"skopeo": "skopeo", "umoci": "umoci"}
    else:
        tools["mmdebstrap"] = "mmdebstrap"
    return tools if os.geteuid() == 0 else tools | {"newuidmap": "uidmap"}


def _install_debian(
    work: ImageBuild, packages: list[str], mirror: str | None, afresh: bool
) -> None:
    """Put root.tar in the build's folder."""
    layers = cache.section("layers")
    layer = layers / hashlib.sha256(repr((packages, mirror)).encode()).hexdigest()[:16]
    with cache.locked(layer):
        if not afresh and layer.exists() and time.time() - cache.last_used(layer) < _LAYER_LIFE_S:
            _log.info("using the packages that an earlier build installed")
            link_or_copy(layer / "root.tar", work.folder / "root.tar")
            return
        _log.info("installing Debian %s", ImageBuild.SUITE)
        work.install_debian("root.tar", packages, _LEFT_OUT, mirror)
        with cache.writing(layer, " ".join(packages)) as folder:
            link_or_copy(work.folder / "root.tar", folder / "root.tar")
    installs = [entry for entry in cache.entries(layers) if entry.name != STORAGE]
    for old in sorted(installs, key=cache.last_used)[:-_LAYERS_KEPT]:
        cache.remove(old)


def declared_in(config: Mapping[str, Any], recipe: Recipe) -> dict[str, Any]:
    as_docker = recipe.dockerfile or recipe.docker_defaults
    return {
        "variables": dict(line.split("=", 1) for line in config.get("Env") or () if "=" in line),
        "user": config.get("User") or ("root" if as_docker else None),
        "folder": config.get("WorkingDir") or ("/" if as_docker else None),
        "entrypoint": config.get("Entrypoint") or [],
        "command": config.get("Cmd") or [],
    }


def _write_script(work: ImageBuild, recipe: Recipe, declared: dict[str, str]) -> None:
    """The folder that `assemble.sh` shows as /.build, if there is anything to run."""
    lines = []
    if (recipe.base or recipe.dockerfile) and recipe.packages:
        lines += [
            "command -v apt-get >/dev/null || { echo 'the base image has no apt' >&2; exit 1; }",
            "apt-get update",
            f"apt-get install -y --no-install-recommends {shlex.join(recipe.packages)}",
        ]
    if not (lines or recipe.run):
        return
    folder = work.folder / "build"
    if recipe.files:
        shutil.copytree(recipe.files, folder / "files")
    (folder / "files").mkdir(parents=True, exist_ok=True)
    variables = {
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        **declared,
        "HOME": "/root",
        "DEBIAN_FRONTEND": "noninteractive",
        **{name: value for name, value in work.environment.items() if _PASSED_ON.fullmatch(name)},
    }
    if trusted := ssl.get_default_verify_paths().cafile:
        shutil.copyfile(trusted, folder / "trusted.pem")
        variables |= dict.fromkeys(_TRUST, "/.build/trusted.pem")
    (folder / "run").write_text(recipe.run.replace("\r\n", "\n"), encoding="utf-8")
    (folder / "run").chmod(0o755)
    if recipe.run.startswith("#!"):
        lines.append("/.build/run")
    else:
        lines.append('"$(command -v bash || echo sh)" -e /.build/run')
    exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    (folder / "main").write_text("\n".join(["cd /.build/files", *exports, *lines, ""]))
    for path in (folder, folder / "files"):
        path.chmod(0o755)  # The script may go on as another user.
