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
from pathlib import Path

from forkenv.kit import Cache, ImageBuild, link_or_copy
from forkenv_gvisor.images.recipe import Recipe

# What the machine's shell and most install scripts expect, and what Playwright's Node.js links to.
_DEBIAN = ("apt", "ca-certificates", "libatomic1", "procps")
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*")
_TRANSPORTS = ("docker://", "oci:", "oci-archive:", "docker-archive:", "dir:")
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
cache = Cache("gvisor")
_log = logging.getLogger(__name__)


def build(recipe: Recipe, target: Path, mirror: str | None, afresh: bool) -> dict[str, str]:
    """Write the image's file. Returns the environment variables that its base declares."""
    tools = {"mkfs.erofs": "erofs-utils", "unshare": "util-linux"}
    tools |= {"skopeo": "skopeo", "umoci": "umoci"} if recipe.base else {"mmdebstrap": "mmdebstrap"}
    if os.geteuid() != 0:
        tools["newuidmap"] = "uidmap"
    with ImageBuild(tools) as work:
        variables = {}
        if recipe.base:
            _log.info("fetching %s", recipe.base)
            variables = _fetch(work, recipe.base)
        else:
            _install_debian(work, sorted({*_DEBIAN, *recipe.packages}), mirror, afresh)
        _write_script(work, recipe, variables)
        has_script = (work.folder / "build").exists()
        _log.info("running the script, and packing" if has_script else "packing")
        # With the user's subordinate ids, so that files keep their owners.
        as_root = [] if os.geteuid() == 0 else ["--map-root-user", "--map-auto"]
        assemble = Path(__file__).with_name("assemble.sh")
        unshared = ["unshare", *as_root, "--mount", "--pid", "--fork", "--kill-child"]
        work.run(
            *unshared, "sh", assemble, target, called="the script" if has_script else "packing"
        )
    return variables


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
    for old in sorted(cache.entries(layers), key=cache.last_used)[:-_LAYERS_KEPT]:
        cache.remove(old)


def _fetch(work: ImageBuild, base: str) -> dict[str, str]:
    source = base if base.startswith(_TRANSPORTS) else f"docker://{base}"
    # As Docker does, a registry on this computer may do without TLS.
    is_local = re.match(r"docker://(localhost|127\.0\.0\.1|\[::1\])[:/]", source)
    flags = ["--src-tls-verify=false"] if is_local else []
    kind, _, path = source.partition(":")
    if kind != "docker":
        source = f"{kind}:{os.path.join(os.getcwd(), path)}"
    work.run("skopeo", "--insecure-policy", "copy", *flags, source, "oci:oci:base")
    layout = work.folder / "oci"

    def blob(descriptor: dict[str, str]) -> dict[str, dict[str, str]]:
        read: dict[str, dict[str, str]] = json.loads(
            (layout / "blobs" / descriptor["digest"].replace(":", "/")).read_bytes()
        )
        return read

    manifest = blob(json.loads((layout / "index.json").read_bytes())["manifests"][0])
    declared = blob(manifest["config"]).get("config", {}).get("Env") or ()
    return dict(line.split("=", 1) for line in declared if "=" in line)


def _write_script(work: ImageBuild, recipe: Recipe, declared: dict[str, str]) -> None:
    """The folder that `assemble.sh` shows as /.build, if there is anything to run."""
    lines = []
    if recipe.base and recipe.packages:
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
