"""The core's pointer and keyboard events, delivered to a tab."""

from __future__ import annotations

import re

from playwright.async_api import Page

from forkenv import Button, Input, Key, Move, Scroll, Text
from forkenv.actions import NAMED_KEYS, US_SHIFTED

_NOTCH_PIXELS = 100
# Pages take a drag for one only after the pointer has moved more than once.
_DRAG_STEPS = 4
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
}
_WITH_SHIFT = {plain: shifted for shifted, plain in US_SHIFTED.items()}


class Hands:
    """Remembers which keys and buttons are held, since they change what the next event means."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._held: set[str] = set()

    async def deliver(self, page: Page, action: Input) -> None:
        for event in action.events:
            match event:
                case Move(x, y):
                    steps = _DRAG_STEPS if "left button" in self._held else 1
                    await page.mouse.move(x / self._scale, y / self._scale, steps=steps)
                case Button(button, down, count):
                    self._hold(f"{button} button", down)
                    press = page.mouse.down if down else page.mouse.up
                    await press(button=button, click_count=count)
                case Scroll(dx, dy):
                    await page.mouse.wheel(dx * _NOTCH_PIXELS, dy * _NOTCH_PIXELS)
                case Key(key, down):
                    # As on a real keyboard, "<" comes with Shift unless that is held already.
                    keys = (
                        ["shift", key] if key in US_SHIFTED and "shift" not in self._held else [key]
                    )
                    self._hold(key, down)
                    for one in keys if down else reversed(keys):
                        await self._key(page, one, down)
                case Text(text):
                    for part in filter(None, re.split("(\t)", text)):
                        await (
                            page.keyboard.press("Tab") if part == "\t" else page.keyboard.type(part)
                        )

    async def _key(self, page: Page, key: str, down: bool) -> None:
        if key in _KEY_NAMES or key.isascii():
            name = _KEY_NAMES.get(key) or (
                _WITH_SHIFT.get(key, key) if "shift" in self._held else key
            )
            await (page.keyboard.down(name) if down else page.keyboard.up(name))
        elif down and not self._held & {"ctrl", "alt", "meta"}:
            await page.keyboard.insert_text(key)  # A US keyboard has no key for it.

    def _hold(self, name: str, down: bool) -> None:
        if down:
            self._held.add(name)
        else:
            self._held.discard(name)
