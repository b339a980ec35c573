"""An observation as words and pictures, for a model, a client or a reader."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from forkenv.contract.values import PICTURES, Observation
from forkenv.plumbing.text import jsonable

if TYPE_CHECKING:
    from PIL.Image import Image


def observation_text(observation: Observation) -> str:
    """Each modality that is not a picture, under its name."""
    sections = []
    for name, value in observation.items():
        if name not in PICTURES:
            if not isinstance(value, str):
                value = json.dumps(jsonable(value), ensure_ascii=False)
            sections.append(f"{name}:\n{value}")
    return "\n\n".join(sections)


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
