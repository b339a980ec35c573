"""Pointer and keyboard events, delivered to a tab with the motion and the timing of a hand.

A key is held for 100 ms, a drag moves a little in each frame, and two separate clicks on one spot
are half a second apart. That time passes on the page's clock. Under the real clock, `fast_io`
leaves it out.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection

from forkenv import Button, Input, Key, Move, Scroll, Text
from forkenv.actions import NAMED_KEYS, US_SHIFTED
from forkenv.kit import glide
from forkenv_playwright.context.tabs import Tab
from forkenv_playwright.settings import Settings
from forkenv_playwright.settling.pacing import Pacing

Point = tuple[float, float]

_NOTCH_PIXELS = 100
# In milliseconds of the page's time.
_FRAME = 16
_KEY_HOLD = 100
_BUTTON_HOLD = 50
_DRAG_REST = 200
_DOUBLE_CLICK = 500
_PER_CHARACTER = 150
_LONGEST_TYPING = 6000
"""A longer text is typed faster, so that it takes no longer than this."""
_MOST_HELD = 8
"""The keys of a text this short may be moves in a game, and each is held for a few frames."""
_DOUBLE_CLICK_PIXELS = 8
_KEY_NAMES = {name: name.capitalize() for name in NAMED_KEYS} | {
    "ctrl": "Control",
    "pageup": "PageUp",
    "pagedown": "PageDown",
    "up": "ArrowUp",
    "down": "ArrowDown",
    "left": "ArrowLeft",
    "right": "ArrowRight",
    "capslock": "CapsLock",
    "numlock": "NumLock",
    "scrolllock": "ScrollLock",
    "printscreen": "PrintScreen",
    "menu": "ContextMenu",
    "\n": "Enter",
    "\t": "Tab",
}
_WITH_SHIFT = {plain: shifted for shifted, plain in US_SHIFTED.items()}
_MODIFIER_BITS = {"alt": 1, "ctrl": 2, "meta": 4, "shift": 8}


class InputDevices:
    """Remembers which keys and buttons are held, since they change what the next event means."""

    types_into_fields = True
    """Whether `fill` types its text. Otherwise it sets the field's value."""

    def __init__(self, settings: Settings, pacing: Pacing) -> None:
        self.pointer: Point = (0, 0)
        """In CSS pixels."""
        self._settings, self._pacing = settings, pacing
        self._keys: set[str] = set()
        self._buttons: set[str] = set()
        self._last_click: tuple[Point, float] | None = None

    def first_press(self, action: Input) -> Point | None:
        """Where the action would press a button, if it does."""
        point = self.pointer
        for event in action.events:
            if isinstance(event, Move):
                point = self._point_of(event)
            elif isinstance(event, Button) and event.down:
                return point
        return None

    async def deliver(self, tab: Tab, action: Input) -> None:
        for before, event in itertools.pairwise([None, *action.events]):
            await self._between(before, event)
            match event:
                case Move():
                    await self.move(tab, self._point_of(event))
                case Button():
                    await self._button(tab, event)
                case Scroll(dx, dy):
                    await tab.page.mouse.wheel(dx * _NOTCH_PIXELS, dy * _NOTCH_PIXELS)
                case Key(key, down):
                    await self._key(tab, key, down)
                case Text(text):
                    await self.type(tab, text)

    async def move(self, tab: Tab, point: Point) -> None:
        start, self.pointer = self.pointer, point
        if self._buttons:
            await self._drag(tab, start, point)
        else:
            await tab.page.mouse.move(*point)

    async def click(self, tab: Tab, point: Point) -> None:
        await self.move(tab, point)
        await self._button(tab, Button("left", True))
        await self._button(tab, Button("left", False))

    async def space_clicks(self, point: Point) -> bool:
        """Pause, if a page that times clicks would take a click here for a double click."""
        if not self._last_click:
            return False
        where, when = self._last_click
        left = math.ceil(when + _DOUBLE_CLICK - self._pacing.page_time_ms)
        if left <= 0 or math.dist(where, point) > _DOUBLE_CLICK_PIXELS:
            return False
        await self._pacing.pause(left)
        return True

    async def type(self, tab: Tab, text: str, keyless: Collection[str] = ()) -> None:
        """Press a key for each character, but for those in `keyless`, which are only inserted."""
        each = min(_PER_CHARACTER, _LONGEST_TYPING // max(len(text), 1))
        hold = each // 3 if len(text) <= _MOST_HELD else 0
        gap = each - hold if each >= _FRAME else 0
        for index, character in enumerate(text):
            if index:
                await self._pacing.pause(gap)
            if character in keyless:
                await tab.page.keyboard.insert_text(character)
                continue
            await self._send_key(tab, _KEY_NAMES.get(character, character), down=True)
            await self._pacing.pause(hold, holding=True)
            await self._send_key(tab, _KEY_NAMES.get(character, character), down=False)

    async def _drag(self, tab: Tab, start: Point, end: Point) -> None:
        *on_the_way, _ = glide(_rounded(start), _rounded(end))
        for step in on_the_way:
            await tab.page.mouse.move(*step)
            await self._pacing.pause(_FRAME)
        await tab.page.mouse.move(*end)

    def _point_of(self, move: Move) -> Point:
        return move.x / self._settings.scale, move.y / self._settings.scale

    async def _between(self, before: object, event: object) -> None:
        """Leave the time between two events that a hand would."""
        match before, event:
            case Key(down=True), Key(down=False):
                await self._pacing.pause(_KEY_HOLD, holding=True)
            case Button(down=True), Button(down=False):
                if await self._pacing.would_notice(_BUTTON_HOLD):
                    await self._pacing.pause(_BUTTON_HOLD, holding=True)
            case (Button(down=True), Move()) | (Move(), Button(down=False)) if self._buttons:
                await self._pacing.pause(_DRAG_REST)
            case Move(), Move():
                await self._pacing.pause(_FRAME)
            case _, Button(down=True, count=1):
                await self.space_clicks(self.pointer)

    async def _button(self, tab: Tab, event: Button) -> None:
        if event.down:
            self._buttons.add(event.button)
            await tab.page.mouse.down(button=event.button, click_count=event.count)
        else:
            self._buttons.discard(event.button)
            await tab.page.mouse.up(button=event.button, click_count=event.count)
            self._last_click = self.pointer, self._pacing.page_time_ms

    async def _key(self, tab: Tab, key: str, down: bool) -> None:
        # As on a real keyboard, "<" comes with Shift unless that is held already.
        keys = ["shift", key] if key in US_SHIFTED and "shift" not in self._keys else [key]
        if down:
            self._keys.add(key)
        else:
            self._keys.discard(key)
            keys.reverse()
        for one in keys:
            typed = _WITH_SHIFT.get(one, one) if "shift" in self._keys else one
            await self._send_key(tab, _KEY_NAMES.get(one, typed), down)

    async def _send_key(self, tab: Tab, name: str, down: bool) -> None:
        if name.isascii():
            await (tab.page.keyboard.down(name) if down else tab.page.keyboard.up(name))
        else:
            is_text = down and not self._keys & {"ctrl", "alt", "meta"}
            await self._send_foreign_key(tab, name, down, is_text)

    async def _send_foreign_key(self, tab: Tab, name: str, down: bool, is_text: bool) -> None:
        """Playwright knows only the keys of a US keyboard."""
        event = {
            "type": "keyDown" if down else "keyUp",
            "key": name,
            "text": name if is_text else "",
            "modifiers": sum(_MODIFIER_BITS.get(key, 0) for key in self._keys),
        }
        await tab.devtools.send("Input.dispatchKeyEvent", event)


def _rounded(point: Point) -> tuple[int, int]:
    return round(point[0]), round(point[1])
