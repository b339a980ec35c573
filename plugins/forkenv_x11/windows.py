"""The windows of an X display."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
from Xlib import X, Xatom, error

from forkenv.kit import Region
from forkenv_x11.connection import Connection


@attrs.frozen
class TopWindow:
    """A child of the root window: a program's, or the frame that a window manager put around it."""

    box: Region
    is_popup: bool
    titles: tuple[str, ...]
    """Its own, and those of the windows inside it."""


class Windows:
    def __init__(self, connection: Connection) -> None:
        self._display, self._root = connection.display, connection.root

    def have_a_manager(self) -> bool:
        return bool(self._root.get_attributes().all_event_masks & X.SubstructureRedirectMask)

    def on_top(self) -> list[TopWindow]:
        """The visible ones, the uppermost first."""
        windows = []
        for window in reversed(self._visible(self._root)):
            with contextlib.suppress(error.BadWindow, error.BadDrawable):  # It has just closed.
                place, attributes = window.get_geometry(), window.get_attributes()
                if attributes.win_class != X.InputOnly:
                    box = place.x, place.y, place.width, place.height
                    titles = tuple(self._titles_of(window))
                    windows.append(TopWindow(box, bool(attributes.override_redirect), titles))
        return windows

    def pointer(self) -> tuple[int, int]:
        place = self._root.query_pointer()
        return place.root_x, place.root_y

    def titles(self) -> list[str]:
        return [title for window in self._visible(self._root) for title in self._titles_of(window)]

    def announce(self, name: str, text: str) -> None:
        """Set a property of the root window, where programs look for the desktop's services."""
        self._root.change_property(self._display.get_atom(name), Xatom.STRING, 8, text.encode())
        self._display.sync()

    def _titles_of(self, window: Any) -> Iterator[str]:
        for name in (self._display.get_atom("_NET_WM_NAME"), Xatom.WM_NAME):
            with contextlib.suppress(error.BadWindow):
                if title := window.get_full_property(name, X.AnyPropertyType):
                    yield bytes(title.value).decode(errors="replace")
        for child in self._visible(window):
            yield from self._titles_of(child)

    def _visible(self, parent: Any) -> list[Any]:
        visible = []
        with contextlib.suppress(error.BadWindow):
            for child in parent.query_tree().children:
                with contextlib.suppress(error.BadWindow):
                    if child.get_attributes().map_state == X.IsViewable:
                        visible.append(child)
        return visible
