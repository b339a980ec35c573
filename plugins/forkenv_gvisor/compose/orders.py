"""What a sandbox's first process is told about a project's services."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from forkenv import ManifestError
from forkenv_gvisor.compose import keys
from forkenv_gvisor.compose.project import Project
from forkenv_gvisor.filesystem.layout import Copy
from forkenv_gvisor.guest import boot
from forkenv_gvisor.images.store import Image

_DOCKERS_TIMES_S = {"interval": 30, "timeout": 30, "start_period": 0, "start_interval": 5}


def guest_code() -> Copy:
    guest = Path(boot.__file__).parent
    members = guest.parent, guest.with_name("__init__.py"), guest, *sorted(guest.glob("*.py"))
    return Copy(guest.parent, f"{boot.CODE}/{guest.parent.name}", members)


def orders_for(
    project: Project, images: dict[str, Image], shown: Sequence[str], path: str
) -> dict[str, Any]:
    """`shown` are the paths that the driver needs. `path` is PATH, for an image that has none."""
    for volume in project.services[project.main].volumes if project.main else ():
        for needed in shown:
            if PurePosixPath(needed).is_relative_to(volume.target):
                raise ManifestError(
                    f"services.{project.main}.volumes: {volume.target} would cover {needed},"
                    " which the driver needs"
                )
    services = {name: _service(project, name, images[name], path) for name in project.services}
    for name, needs in project.needs.items():
        for other, condition in needs.items():
            if condition == "service_healthy" and not services[other]["healthcheck"]:
                raise ManifestError(f"services.{name}.depends_on: {other} has no healthcheck")
    return {
        "main": project.main,
        "services": services,
        "hosts": project.host_names(),
        "forwards": list(project.forwards.items()),
    }


def as_run_by(project: Project, name: str, image: Image) -> dict[str, Any]:
    """The fields of `Image` that a service replaces."""
    service = project.services[name]
    given, folder = service.given, service.given.working_dir
    return {
        "variables": image.variables | service.variables,
        "user": given.user or image.user,
        "folder": os.path.join("/", folder) if folder else image.folder,
    }


def _service(project: Project, name: str, image: Image, path: str) -> dict[str, Any]:
    service = project.services[name]
    given, replaced = service.given, as_run_by(project, name, image)
    if not (words := image.words(given.entrypoint, given.command)) and name != project.main:
        raise ManifestError(f"services.{name}: neither it nor its image has a command")
    policy, _, most = given.restart.partition(":")
    hostname = given.hostname or name
    return {
        **replaced,
        "variables": {"PATH": path, "HOSTNAME": hostname, **replaced["variables"]},
        "words": words,
        "hostname": hostname,
        "extra_hosts": given.extra_hosts,
        "has_input": bool(given.stdin_open or given.tty),
        "has_network": service.has_network,
        "restart": {"unless-stopped": "always", "false": "no"}.get(policy, policy),
        "most_restarts": int(most) if most else None,
        "needs": project.needs[name],
        "healthcheck": _healthcheck(given.healthcheck, image.healthcheck),
        "volumes": [
            _volume(one, f"{name}-{number}", project.bound_paths())
            for number, one in enumerate(service.volumes)
        ],
    }


def _volume(volume: keys.Volume, own_name: str, bound: list[Path]) -> dict[str, Any]:
    name = f"named-{volume.source.encode().hex()}" if volume.source else f"own-{own_name}"
    if volume.type == "bind" and volume.source:
        # What lies in another bind is the same file in both.
        path = Path(volume.source)
        outer = next(one for one in bound if path.is_relative_to(one))
        name = os.path.normpath(f"{bound.index(outer)}/{path.relative_to(outer)}")
    return {
        "type": volume.type,
        "name": name,
        "target": os.path.normpath(volume.target),
        "is_read_only": bool(volume.read_only),
        "starts_empty": bool(volume.volume.nocopy),
    }


def _healthcheck(given: keys.Healthcheck, declared: dict[str, Any]) -> dict[str, Any] | None:
    """`declared` is the image's, whose times are in nanoseconds."""
    kind, *words = given.test or declared.get("Test") or ["NONE"]
    if given.disable or kind == "NONE":
        return None
    if kind not in ("CMD", "CMD-SHELL") or not words:
        raise ManifestError(f"healthcheck.test: expected CMD or CMD-SHELL and a command: {kind}")
    check: dict[str, Any] = {
        "words": words if kind == "CMD" else ["/bin/sh", "-c", " ".join(words)],
        "retries": int(given.retries or 0) or declared.get("Retries") or 3,
    }
    for key, default in _DOCKERS_TIMES_S.items():
        own, images = getattr(given, key), declared.get(key.title().replace("_", ""), 0) / 1e9
        check[key] = (own and own.seconds) or images or default
    return check
