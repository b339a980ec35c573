"""Building a Dockerfile with buildah, into a store of layers in our cache."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from forkenv import DriverError
from forkenv.kit import Cache, ImageBuild
from forkenv_gvisor.images import heredocs
from forkenv_gvisor.images.recipe import Recipe
from forkenv_gvisor.images.source import fetch_flags

LOCAL_DEBIAN = "localhost/forkenv/debian"
"""The name by which a Dockerfile asks for the small Debian that we make here."""
STORAGE = "buildah"
"""The entry, among the cache's layers, that holds all of buildah's."""
_IMPORT_DEBIAN = """\
FROM scratch
ADD root.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["bash"]
"""
# In namespaces of its own, so that no mount or process of a build outlasts it.
UNSHARED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_KNOWS_HEREDOCS = (1, 39)  # Debian and Ubuntu left them out of some earlier ones.
_RUNC_FAILED = re.compile(r"error running container: from \S+ creating container")
_log = logging.getLogger(__name__)


class Tree:
    """A file or folder, less what must stay outside the sandbox."""

    def __init__(self, top: Path, is_hidden: Callable[[Path], bool]) -> None:
        self.top = top
        self.hidden: list[Path] = []
        seen = hashlib.sha256(repr(top).encode())
        for facts in self._walk(top, is_hidden) if top.is_dir() else _facts_of(top):
            seen.update(repr(facts).encode())
        self.fingerprint = seen.hexdigest()

    def _walk(self, folder: Path, is_hidden: Callable[[Path], bool]) -> Iterator[object]:
        try:
            children = sorted(folder.iterdir())
        except OSError:  # If the build needs it, buildah will say so.
            return
        for path in children:
            if is_hidden(path):
                self.hidden.append(path)
            elif path.is_dir() and not path.is_symlink():
                before = len(self.hidden)
                below = list(self._walk(path, is_hidden))
                if below or len(self.hidden) == before:
                    yield from (path, *below)
                else:  # Such as a folder of runs, whose appearing should build nothing.
                    self.hidden[before:] = [path]
            else:
                yield from _facts_of(path)


def _facts_of(path: Path) -> Iterator[object]:
    with contextlib.suppress(FileNotFoundError):
        found = path.lstat()
        yield path, found.st_size, found.st_mode, found.st_mtime_ns


class Context:
    """The folder that `COPY` reads."""

    def __init__(self, recipe: Recipe, is_hidden: Callable[[Path], bool]) -> None:
        assert recipe.dockerfile
        self.dockerfile = recipe.dockerfile
        self.folder = (recipe.context or recipe.dockerfile.parent).resolve()
        self._tree = Tree(self.folder, is_hidden)
        facts = recipe.digest(), self._own_rules(), self._tree.fingerprint
        self.fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
        """While it stays the same, so does the image. If it changes, buildah has to be asked."""

    def ignore_rules(self) -> bytes:
        names = (str(path.relative_to(self.folder)) for path in self._tree.hidden)
        escaped = ("/" + re.sub(r"([*?\[\]\\])", r"\\\1", name) for name in names)
        return b"\n".join([self._own_rules(), *map(os.fsencode, escaped)])

    def _own_rules(self) -> bytes:
        files = (
            Path(f"{self.dockerfile}.dockerignore"),
            self.folder / ".containerignore",
            self.folder / ".dockerignore",
        )
        return next((file.read_bytes() for file in files if file.is_file()), b"")


class Buildah:
    def __init__(self, work: ImageBuild, storage: Path) -> None:
        self._work, self._storage = work, storage

    @classmethod
    @contextlib.contextmanager
    def opened(cls, work: ImageBuild, cache: Cache) -> Iterator[Buildah]:
        storage = cache.section("layers") / STORAGE
        with cache.locked(storage):
            storage.mkdir(exist_ok=True)
            (storage / cache.ABOUT).write_text("the layers of Dockerfiles", encoding="utf-8")
            yield cls(work, storage)

    def lacks_debian_for(self, recipe: Recipe) -> bool:
        """A mention that is not a `FROM` only costs the time to make it."""
        if LOCAL_DEBIAN in recipe.bases:
            return False
        said = repr((recipe.dockerfile and recipe.dockerfile.read_bytes(), recipe))
        return LOCAL_DEBIAN in said and not (self._storage / "debian.id").exists()

    def import_debian(self, tar: Path) -> None:
        (folder := self._work.folder / "debian").mkdir()
        tar.rename(folder / "root.tar")
        (folder / "Dockerfile").write_text(_IMPORT_DEBIAN)
        self._build(f"--tag={LOCAL_DEBIAN}", f"--iidfile={self._storage / 'debian.id'}", folder)

    def build(self, recipe: Recipe, context: Context, afresh: bool) -> str:
        """Returns the image's id, which is the same whenever every layer was cached."""
        (rules := self._work.folder / "ignored").write_bytes(context.ignore_rules())
        self._build(
            "--layers",
            "--pull=missing",
            *(["--no-cache"] if afresh else []),
            *self._flags_for(context.dockerfile),
            f"--ignorefile={rules}",
            f"--iidfile={self._work.folder / 'id'}",
            *([f"--target={recipe.target}"] if recipe.target else []),
            *(f"--build-arg={name}={value}" for name, value in recipe.args.items()),
            *(
                f"--build-context={name}=container-image://{source}"
                for name, source in recipe.bases.items()
            ),
            context.folder,
        )
        return (self._work.folder / "id").read_text().strip().removeprefix("sha256:")

    def pull(self, recipe: Recipe) -> str:
        """A `base`, among the layers. Returns its id."""
        (folder := self._work.folder / "pulled").mkdir()
        (file := folder / "Dockerfile").write_text(f"FROM {recipe.base}\n", encoding="utf-8")
        recipe = Recipe(dockerfile=file)
        return self.build(recipe, Context(recipe, is_hidden=lambda path: False), afresh=False)

    def config_of(self, image_id: str) -> dict[str, Any]:
        """What the image declares, in Docker's format, since only that has a health check."""
        self._run("inspect", "--type=image", image_id, into=(file := self._work.folder / "about"))
        return json.loads(file.read_bytes())["Docker"].get("config") or {}

    @contextlib.contextmanager
    def containers(self, image_ids: Mapping[str, str]) -> Iterator[None]:
        """One of each image, by its name. Mounted, it is a tree to change that took no copying."""
        flags = fetch_flags(self._work.folder, "--signature-policy")
        self._run("rm", "--all")  # Those of a build that was killed.
        try:
            for name, image_id in image_ids.items():
                self._run("from", *flags, "--pull-never", f"--name={name}", image_id)
            yield
        finally:
            self._run("rm", "--all")

    @property
    def command(self) -> list[str]:
        places = f"--root={self._storage / 'root'}", f"--runroot={self._work.folder / 'run'}"
        return ["buildah", *places]

    def _flags_for(self, dockerfile: Path) -> list[str]:
        files, file = self._work.folder / "heredocs", self._work.folder / "Dockerfile"
        if b"<<" in dockerfile.read_bytes() and self._version() < _KNOWS_HEREDOCS:
            files.mkdir()
            if text := heredocs.without_heredocs(dockerfile, files):
                file.write_text(text, "utf-8", errors="surrogateescape")
                return [f"--file={file}", f"--build-context={heredocs.CONTEXT}={files}"]
        return [f"--file={dockerfile}"]

    def _version(self) -> tuple[int, ...]:
        self._run("version", "--json", into=(file := self._work.folder / "version"))
        return tuple(map(int, re.findall(r"\d+", json.loads(file.read_bytes())["version"])))

    def _build(self, *words: str | Path) -> None:
        flags = fetch_flags(self._work.folder, "--signature-policy")
        build = "build", *flags, "--format=docker"  # Only Docker's format keeps SHELL.
        why = "runc is not installed"
        if runc := shutil.which("runc", path=self._work.environment["PATH"]):
            runtime = f"--runtime={runc}", f"--runtime-flag=root={self._work.folder / 'runc'}"
            try:
                return self._run(*build, *runtime, "--network=host", *words)
            except DriverError as error:  # As inside a container, which may make no cgroup.
                if not _RUNC_FAILED.search(str(error)):
                    raise
                why = "runc cannot start a container here"
        _log.warning("each RUN has only a chroot around it, since %s", why)
        return self._run(*build, "--isolation=chroot", *words)

    def _run(self, *words: str | Path, into: Path | None = None) -> None:
        unshared = UNSHARED if os.geteuid() == 0 else ()  # For other users, buildah does that.
        self._work.run(*unshared, *self.command, *words, called="buildah", into=into)
