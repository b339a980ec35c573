"""What a dialect is, and finding the one that a model speaks.

Register one under `forkenv.dialects`. It is used where the driver has a screen and a pointer,
unless `dialect` or `actions_as` says otherwise. Code may hold only calls with literal arguments. A
scroll of up to 30 is in notches, and a larger one in pixels.
"""

from __future__ import annotations

import abc
import logging
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from forkenv import PluginError
from forkenv.kit import Size, load_plugin, plugin_names

log = logging.getLogger(__name__)


class Dialect(abc.ABC):
    """How a family of models was trained to act on a screen."""

    models: ClassVar[Mapping[str, int]] = {}
    """Patterns of their names, in any case. Each has the grid on which those models give
    positions, such as 1000, or 0 for the pixels of their picture. The first that matches counts."""
    picture_multiple: ClassVar[int] = 1
    """A model that counts in pixels is sent pictures whose sides are multiples of this."""

    @abc.abstractmethod
    def guide(self, size: Size) -> str:
        """What the system prompt says about acting. Positions run up to `size`."""

    @abc.abstractmethod
    def parse(self, text: str, size: Size) -> list[dict[str, Any]]:
        """forkenv's actions for a reply, with positions in `size`.

        A click without a position is at the pointer, and a drag with one point starts there.
        Raise `ValueError`, with words for the model, if the reply cannot be played.
        """

    def grid_of(self, model: str) -> int | None:
        """None if the model is not of this family."""
        found = (grid for name, grid in self.models.items() if re.search(name, model, re.I))
        return next(found, None)


def find_dialect(name: str, model: str) -> Dialect | None:
    """`name` is that of a plugin, "auto" to go by the model's name, or "none"."""
    if name == "none":
        return None
    if name != "auto":
        return _load(name)
    for known in plugin_names("dialects"):
        try:
            dialect = _load(known)
        except PluginError as error:
            log.warning("%s", error)
            continue
        if dialect.grid_of(model) is not None:
            return dialect
    return None


def _load(name: str) -> Dialect:
    dialect: Dialect = load_plugin("dialects", name)()
    return dialect
