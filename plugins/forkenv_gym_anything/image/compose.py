"""An environment's compose file, whose services the machine then runs beside the desktop."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from forkenv_gym_anything import specs
from forkenv_gym_anything.image.limits import calls_docker

# There is nothing to pull yet, and the sandbox puts docker.py in its place.
WHILE_BUILDING = """\
for name in docker docker-compose; do
    printf '#!/bin/sh\\n' | install /dev/stdin /usr/local/bin/$name
done"""
_NAME = re.compile(r"(docker-)?compose([.-].*)?\.ya?ml")


@attrs.frozen
class _Service:
    container_name: str | None = None


@attrs.frozen
class _File:
    services: dict[str, specs.Table]


def find(sources: Iterable[Path], scripts: Mapping[str, str]) -> Path | None:
    """The one that the hooks must mean: they call Docker, and the mounts hold no other."""
    if not any(map(calls_docker, scripts.values())):
        return None
    files = (file for source in sources for file in (source, *source.rglob("*")))
    found = {file for file in files if _NAME.fullmatch(file.name)}
    return found.pop() if len(found) == 1 else None


def containers(file: Path) -> dict[str, str]:
    """By service, the name that hooks know its container by."""
    services = specs.read(file, _File)[0].services
    return {
        name: specs.known_part(keys, _Service).container_name or name
        for name, keys in services.items()
    }
