"""The world's screen as the page gets it, with a browser's controls and tabs."""

from __future__ import annotations

import base64
import io
from typing import Any

from PIL.Image import Image

from forkenv import Env, Observation
from forkenv.kit import jsonable, observation_image


class Screen:
    """Each new picture has a number, so that the page is sent it only once."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._number = 0
        self._image: Image | None = None
        self._content: dict[str, Any] = {}

    def show(self, observation: Observation) -> None:
        """After a step the controls may be new, even under the same picture."""
        self._replace(self._image_in(observation))

    def look_again(self) -> None:
        """A desktop goes on between steps."""
        image = self._image_in(self._env.capture_observation())
        if image != self._image:
            self._replace(image)

    def goes_to_password(self, action: dict[str, Any]) -> bool:
        """Whether the action's text would go into a password field of a browser."""
        return any(
            control.get("focused")
            if action.get("type") == "type"
            else control.get("selector") == action.get("selector")
            for control in self._content.get("controls", ())
            if control.get("type") == "password"
        )

    def for_page(self, number_it_has: int | None) -> dict[str, Any]:
        return {} if number_it_has == self._number else {"screen": self._content}

    def _image_in(self, observation: Observation) -> Image:
        """What an agent is shown, or the true screen if the manifest shows agents none."""
        image = observation_image(observation) if "screen" in observation else None
        return image or self._env.world.observe(("screen",))["screen"].image()

    def _replace(self, image: Image) -> None:
        world, png = self._env.world, io.BytesIO()
        image.save(png, "PNG", compress_level=1)
        self._number, self._image = self._number + 1, image
        self._content = {
            "number": self._number,
            "picture": f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}",
        }
        extras = {"controls", "structured"} if "goto" in self._env.action_types else {"controls"}
        if offered := tuple(sorted(extras.intersection(world.modalities))):
            self._content |= jsonable(world.observe(offered))
