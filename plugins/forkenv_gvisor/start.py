"""What a start from nothing runs on, and what its first process is told."""

from __future__ import annotations

import datetime
import functools
import json
import os
import site
from collections.abc import Container
from typing import Any

import attrs

from forkenv import Contents
from forkenv_gvisor.checkpoints.compatibility import Environment
from forkenv_gvisor.compose import orders
from forkenv_gvisor.compose.project import Compose, Project
from forkenv_gvisor.filesystem import interpreter
from forkenv_gvisor.filesystem.layout import Copy, Layout, Mount
from forkenv_gvisor.filesystem.system import environment_file, system_accounts, system_binds
from forkenv_gvisor.guest.roots import SERVICES
from forkenv_gvisor.images import services, store
from forkenv_gvisor.images.recipe import Recipe
from forkenv_gvisor.runtime.bundle import boot_source, first_command
from forkenv_gvisor.runtime.runsc import get_runsc
from forkenv_gvisor.runtime.usage import Limits

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Only processes can be counted from outside. This bounds their threads, by making a new one fail.
_THREADS_FOR_EACH_PROCESS = 8
_MAPS_IMAGES_RIGHTLY = 20240930


@attrs.frozen(kw_only=True)
class Settings:
    runsc: str
    image: str | Recipe | None
    mounts: tuple[Mount, ...]
    user: str | None
    entrypoint: tuple[str, ...] | None
    command: tuple[str, ...] | None
    limits: Limits
    start_time: datetime.datetime | None
    compose: Compose | None = None
    open_folders: tuple[str, ...] = ()

    @property
    def has_image(self) -> bool:
        return bool(self.image or self.compose)


class FreshStart:
    def __init__(self, settings: Settings, contents: Contents) -> None:
        self._settings, self._contents = settings, contents
        self._project: Project | None = None
        self._services: dict[str, store.Image] = {}

    @functools.cached_property
    def layout(self) -> Layout:
        layout = self.layout_of(None)
        if self._settings.compose:
            layout.copies.append(orders.guest_code())
        if not self._settings.has_image and (file := environment_file()):
            layout.copies.append(Copy(file, str(file), (file,)))
        return layout

    def layout_of(self, roles: Container[str] | None) -> Layout:
        """A restore asks only for what it binds, since the copies are in its checkpoint."""
        base = interpreter.binds() if self._settings.has_image else system_binds()
        return Layout.of(base, self._contents, self._settings.mounts, roles)

    @functools.cached_property
    def environment(self) -> Environment:
        """This may build an image, or fetch runsc. A restore brings its own, and never asks."""
        runsc, image = get_runsc(self._settings.runsc), None
        named = self._settings.image
        if self._settings.compose:
            assert not isinstance(named, str)
            image = self._build_services(self._settings.compose, named)
        elif isinstance(named, Recipe):
            image = store.built_from(named, self._contents.is_hidden)
        elif named:
            image = store.find(named)
        return Environment(runsc, image, self.layout, first_command(image is not None))

    def key(self) -> str:
        runsc, image, layout = self.environment.runsc, self.environment.image, self.layout
        # Installing or removing a package changes its folder's time.
        installed = [] if image else ["/var/lib/dpkg/status"]
        installed += [*site.getsitepackages(), site.getusersitepackages()]
        times = [os.stat(path).st_mtime_ns for path in installed if os.path.exists(path)]
        parts = layout.binds, layout.emptied, layout.fingerprint(), self._orders(0)
        return repr((runsc.version, image and image.sha256, times, parts, boot_source()))

    def message(self) -> bytes:
        """What `boot.py` reads."""
        archive = self.layout.archive()
        orders = json.dumps(self._orders(len(archive))).encode()
        return b"%16d%s%s" % (len(orders), orders, archive)

    def _build_services(self, table: Compose, own: Recipe | None) -> store.Image:
        project = self._project = Project(table, is_beside=own is not None)
        recipes = {name: service.recipe for name, service in project.services.items()}
        image, self._services = services.built_from(
            own or str(project.main), recipes, project.bound_paths(), self._contents.is_hidden
        )
        if project.main is None:
            return image
        replaced = orders.as_run_by(project, project.main, image)
        return attrs.evolve(image, entrypoint=[], command=[], **replaced)

    def _compose(self) -> dict[str, Any] | None:
        if self._project is None:
            return None
        shown = [*self.layout.targets, interpreter.VENV]
        return orders.orders_for(self._project, self._services, shown, _PATH)

    def _orders(self, archive_bytes: int) -> dict[str, object]:
        image, settings = self.environment.image, self._settings
        variables = {
            "PATH": _PATH,
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            **(_variables_of(image) if image else {}),
            "FORKENV_MACHINE": "gvisor",
            **(
                {"FORKENV_START_TIME": settings.start_time.isoformat()}
                if settings.start_time
                else {}
            ),
            **self._contents.variables,
        }
        is_misread = image and self.environment.runsc.release < _MAPS_IMAGES_RIGHTLY
        return {
            "archive_bytes": archive_bytes,
            "misread_roots": ["/", f"{SERVICES}/*"] if is_misread else [],
            "users": [] if image else system_accounts("passwd"),
            "groups": [] if image else system_accounts("group"),
            "most_threads": _THREADS_FOR_EACH_PROCESS * settings.limits.max_processes,
            "shown": self.layout.targets,
            "open_folders": settings.open_folders,
            "user": settings.user or (image and image.user) or "user",
            # With an image that says who runs it, the accounts are the image's alone.
            "adds_user": settings.user == "user" or not (image and image.user),
            "folder": image and image.folder,
            "entrypoint": image.words(settings.entrypoint, settings.command) if image else [],
            "compose": self._compose(),
            "entrypoint_user": (image and image.user) or "root",
            "variables": variables,
            "search_path": list(dict.fromkeys(str(path.parent) for path in self._contents.code)),
            "packages": [] if image else site.getsitepackages(),
            "main": self._contents.main,
        }


def _variables_of(image: store.Image) -> dict[str, str]:
    told = {
        "FORKENV_IMAGE_VARIABLES": " ".join(image.variables),
        "FORKENV_IMAGE_FOLDER": image.folder,
        "FORKENV_IMAGE_USER": image.user,
    }
    return image.variables | {name: value for name, value in told.items() if value}
