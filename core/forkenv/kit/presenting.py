"""An observation as words and pictures, for a model, a client or a reader."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from forkenv.cli.output import jsonable
from forkenv.contract.values import PICTURES, Observation

if TYPE_CHECKING:
    from PIL.Image import Image


def observation_text(observation: Observation) -> str:
    """Each modality that is not a picture, under its name."""
    return "\n\n".join(
        f"{name}:\n{v if isinstance(v, str) else json.dumps(jsonable(v), ensure_ascii=False)}"
        for name, v in observation.items()
        if name not in PICTURES
    )


def observation_image(observation: Observation) -> Image | None:
    """The screen or else the camera, whether it is in memory or in a file."""
    from PIL import Image

    screen = observation.get("screen", {})
    if "image" in screen:
        image: Image.Image = screen["image"]
        return image
    if "path" in screen:
        with Image.open(screen["path"]) as file:
            return file.convert("RGB")
    camera = observation.get("camera")
    return None if camera is None else Image.fromarray(camera)
