"""What a sandbox's image declares, for a driver that starts programs with settings of its own."""

from __future__ import annotations

import os
from pathlib import Path


def image_variables() -> dict[str, str]:
    """The image's `ENV`. A machine lists their names in `FORKENV_IMAGE_VARIABLES`."""
    names = os.environ.get("FORKENV_IMAGE_VARIABLES", "").split()
    return {name: os.environ[name] for name in names if name in os.environ}


def image_folder() -> Path | None:
    """The image's `WORKDIR`, which a machine puts in `FORKENV_IMAGE_FOLDER`, unless it is /."""
    folder = os.environ.get("FORKENV_IMAGE_FOLDER")
    return Path(folder) if folder and folder != "/" else None


def image_user() -> str | None:
    """The image's `USER`, from `FORKENV_IMAGE_USER`. The driver may be running as another."""
    return os.environ.get("FORKENV_IMAGE_USER")
