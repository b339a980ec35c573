"""The machine, and the keys of its table."""

from __future__ import annotations

import datetime
from pathlib import Path
from typing import Annotated

import attrs

from forkenv import Between, Contents, Machine, Sandbox
from forkenv_gvisor.compose.project import Compose, Project
from forkenv_gvisor.filesystem.layout import Mount
from forkenv_gvisor.images import store
from forkenv_gvisor.images.recipe import ONLY_FOR_BUILDING, Recipe
from forkenv_gvisor.runtime import download
from forkenv_gvisor.runtime.runsc import find_runsc
from forkenv_gvisor.runtime.usage import Limits
from forkenv_gvisor.sandbox import GvisorSandbox
from forkenv_gvisor.start import Settings


@attrs.frozen(kw_only=True)
class Gvisor(Machine):
    """A gVisor sandbox, with this computer's programs or those of an image."""

    image: str | Recipe | None = None
    compose: Path | Compose | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    mounts: tuple[Mount, ...] = ()
    open_folders: tuple[str, ...] = ()
    memory_mb: Annotated[int, Between(64)] = 4096
    max_processes: Annotated[int, Between(16)] = 1024
    start_time: Annotated[str, datetime.datetime.fromisoformat] | None = None
    user: str | None = None
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    runsc: str = "runsc"

    def __attrs_post_init__(self) -> None:
        if self.user not in (None, "user") and not self.has_own_programs:
            raise ValueError(
                f'user = "{self.user}" needs an image: it could read more of this computer\'s /etc'
            )
        if (self.entrypoint or self.command) and self.image is None:
            other = "the compose file's own" if self.compose else "a set-up step"
            raise ValueError(f"entrypoint and command need an image; use {other}")
        if self._compose and isinstance(self.image, str):
            raise ValueError("beside compose, image must be a recipe: the two are built as one")
        if self._compose and self._compose.service and self.image:
            raise ValueError("the driver runs in an image or in a service, so give only one")
        if self.start_time and not 1970 < _moment(self.start_time).year < 2200:
            raise ValueError("start_time must lie in the years 1971 to 2199")
        if not all(folder.startswith("/") for folder in self.open_folders):
            raise ValueError("open_folders must be absolute paths")
        targets = [mount.target for mount in self.mounts]
        if len(set(targets)) < len(targets):
            raise ValueError("two mounts have the same target")

    @property
    def has_own_programs(self) -> bool:
        return bool(self.image or self.compose)

    @property
    def has_logs(self) -> bool:
        return self.compose is not None

    @property
    def _compose(self) -> Compose | None:
        return Compose(file=self.compose) if isinstance(self.compose, Path) else self.compose

    def preflight(self) -> str:
        runsc = find_runsc(self.runsc)
        if isinstance(self.image, str):
            store.find(self.image)
        elif self.image:
            self.image.check_files()
        if self._compose:
            Project(self._compose, is_beside=self.image is not None)
        return f"runsc {runsc.version}" if runsc else f"will fetch gVisor {download.RELEASE}"

    def open(self, contents: Contents) -> Sandbox:
        start_time = _moment(self.start_time) if self.start_time else contents.start_time
        settings = Settings(
            runsc=self.runsc,
            image=self.image,
            compose=self._compose,
            mounts=self.mounts,
            open_folders=self.open_folders,
            user=self.user,
            entrypoint=self.entrypoint,
            command=self.command,
            limits=Limits(self.memory_mb, self.max_processes),
            start_time=start_time,
        )
        return GvisorSandbox(settings, contents)


def _moment(text: str) -> datetime.datetime:
    time = datetime.datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or datetime.UTC)
