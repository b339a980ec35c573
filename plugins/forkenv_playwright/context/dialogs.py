"""An open alert, confirm or prompt. The page cannot be drawn or run until it is answered.

The drawn dialog takes clicks, Enter and Escape. The text, HTML and state are those of the moment
before it opened, without frames, other tabs and databases. After a leave-page question, or a dialog
from another origin's frame, they hold nothing of the page.
"""

from __future__ import annotations

import html
import json
import textwrap
from typing import Any

import attrs
from PIL import Image, ImageDraw
from playwright.async_api import Dialog

from forkenv import Button, Input, Key, Move, Text
from forkenv_playwright.actions import AnswerDialog, Refused
from forkenv_playwright.observing.marks import Mark

_BUTTON = (72, 28)
_LINE = 18


@attrs.define
class OpenDialog:
    """We draw it ourselves, so that an agent with only a screen, a pointer and keys can answer."""

    native: Dialog
    size: tuple[int, int]
    page_before: dict[str, Any]
    """The title, text, HTML and state of the page just before; empty if it could not say."""
    typed: str | None = None

    def facts(self) -> dict[str, Any]:
        facts = {"type": self.native.type, "message": self.native.message}
        if self.native.type == "prompt":
            facts["text"] = self.text
        return facts

    @property
    def text(self) -> str:
        return self.native.default_value if self.typed is None else self.typed

    def refusal(self) -> Refused:
        kind, message = self.native.type, self.native.message
        return Refused(f"a dialog is open ({kind} {message!r}); answer it with answer_dialog")

    def outline(self) -> str:
        facts = [f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in self.facts().items()]
        buttons = [f'  [{label.lower()}] button "{label}"' for label in self._buttons()]
        return "\n".join([" ".join(["dialog", *facts]), *buttons])

    def markup(self) -> str:
        lines = [f'<dialog type="{self.native.type}">{html.escape(self.native.message)}']
        if self.native.type == "prompt":
            lines.append(f'<input value="{html.escape(self.text)}">')
        lines += [f'<button data-id="{name.lower()}">{name}</button>' for name in self._buttons()]
        return "\n".join([*lines, "</dialog>"])

    def marks(self) -> list[Mark]:
        return [
            Mark(name.lower(), (box[0], box[1], *_BUTTON)) for name, box in self._buttons().items()
        ]

    def press(self, element_id: object) -> AnswerDialog:
        if element_id not in [label.lower() for label in self._buttons()]:
            raise self.refusal()
        return AnswerDialog(accept=element_id == "ok")

    def take(self, action: Input) -> AnswerDialog | None:
        """The answer that this input gives, or None if it only edits a prompt's text."""
        x = y = -1
        is_prompt, edited = self.native.type == "prompt", False
        for event in action.events:
            match event:
                case Move():
                    x, y = event.x, event.y
                case Button("left", False):
                    for label, (left, top, right, bottom) in self._buttons().items():
                        if left <= x <= right and top <= y <= bottom:
                            return self.press(label.lower())
                case Key("enter" | "escape" as key, True):
                    return AnswerDialog(accept=key == "enter")
                case Key("backspace", True) if is_prompt:
                    self.typed, edited = (self.typed or "")[:-1], True
                case Text(text) if is_prompt:
                    line, enter, _ = text.partition("\n")
                    self.typed, edited = (self.typed or "") + line, True
                    if enter:
                        return AnswerDialog()
        if not edited:
            raise self.refusal()
        return None

    def picture(self) -> Image.Image:
        image = Image.new("RGB", self.size, "#5f6368")
        draw = ImageDraw.Draw(image)
        left, top, right, bottom = self._box()
        draw.rounded_rectangle((left, top, right, bottom), 6, "white")
        message = self.native.message
        if self.native.type == "beforeunload" and not message:
            message = "Leave this page?"
        lines = textwrap.wrap(
            message, max(1, (right - left - 24) // 8), max_lines=4, placeholder="…"
        )
        for index, line in enumerate(lines):
            draw.text((left + 12, top + 12 + index * _LINE), line, "black", font_size=14)
        if self.native.type == "prompt":
            draw.rectangle(
                (left + 12, bottom - 76, max(left + 12, right - 12), bottom - 52), None, "gray"
            )
            draw.text((left + 16, bottom - 72), self.text[-48:], "black", font_size=14)
        for label, box in self._buttons().items():
            draw.rounded_rectangle(box, 4, "#1a73e8" if label == "OK" else "#80868b")
            middle = (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
            draw.text(middle, label, "white", anchor="mm", font_size=14)
        return image

    def _box(self) -> tuple[int, int, int, int]:
        width = min(420, self.size[0])
        left = (self.size[0] - width) // 2
        return left, 8, left + width, 8 + 172

    def _buttons(self) -> dict[str, tuple[int, int, int, int]]:
        _, _, right, bottom = self._box()
        width, height = _BUTTON
        labels = ("OK",) if self.native.type == "alert" else ("OK", "Cancel")
        lefts = (right - (width + 6) * (index + 1) for index in range(len(labels)))
        return {
            label: (left, bottom - 10 - height, left + width, bottom - 10)
            for label, left in zip(labels, lefts, strict=True)
        }
