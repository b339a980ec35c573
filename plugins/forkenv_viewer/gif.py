"""A run as an animation: each frame that the agent was shown, with what it then did."""

from __future__ import annotations

import io
import itertools
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from forkenv import Run, Step
from forkenv.kit import (
    observation_image,
    observation_text,
    observed_request,
    request_passages,
    result_text,
    write_whole,
)
from forkenv_viewer.content import recorded_result
from forkenv_viewer.marks import action_words, elements_of, marks_of

_WIDEST, _NARROWEST, _CAPTION, _MARK = 960, 480, 34, "#ff2d6f"
_STEP_MS, _ENDING_MS = 900, 2500


def write_gif(run: Run, file: Path) -> None:
    width, height = _picture(run.step(run.steps.first)).size
    scale = min(max(width, _NARROWEST), _WIDEST) / width
    size = round(width * scale), round(height * scale)
    ending = _ending(run)
    turns = itertools.zip_longest(run.steps, itertools.islice(run.steps, 1, None))
    frames = (_frame(step, following, size, ending) for step, following in turns)
    durations = [_STEP_MS] * (len(run.steps) - 1) + [_ENDING_MS]
    buffer = io.BytesIO()
    timing = durations if len(durations) > 1 else _ENDING_MS
    next(frames).save(buffer, "GIF", save_all=True, append_images=frames, duration=timing, loop=0)
    write_whole(file, buffer.getvalue())


def _ending(run: Run) -> str:
    result, is_whole = recorded_result(run)
    if not is_whole:
        return "the record is damaged"
    return result_text(result).partition("\n")[0] if result else "killed, or still running"


def _mark(picture: Image.Image, step: Step) -> None:
    pen, radius = ImageDraw.Draw(picture), picture.width / 45
    thickness = max(2, round(radius / 5))
    for path in marks_of(step.executed):
        pen.line(path, _MARK, thickness)
        pen.circle(path[-1], radius, None, _MARK, thickness)
    for element in elements_of(step):
        if element.box:
            x, y, width, height = element.box
            pen.rectangle((x, y, x + abs(width), y + abs(height)), None, _MARK, thickness)


def _frame(step: Step, following: Step | None, size: tuple[int, int], ending: str) -> Image.Image:
    picture, number, words = _picture(step), step.number, ending
    if following:
        _mark(picture, following)
        number = following.number
        words = "; ".join(map(action_words, following.asked)) or "no action"
        words = f"{following.actor}: {words}" if following.actor else words
    frame = Image.new("RGB", (size[0], size[1] + _CAPTION), "#1a2130")
    frame.paste(ImageOps.pad(picture, size, Image.Resampling.LANCZOS))
    at, font = (10, size[1] + _CAPTION / 2), ImageFont.load_default(15)
    ImageDraw.Draw(frame).text(at, f"{number}   {words}"[:200], "white", font, anchor="lm")
    return frame


def _picture(step: Step) -> Image.Image:
    """The screen or camera; for a world that has neither, its text."""
    shown = step.shown
    if "screen" not in shown and "marked_screen" in shown:
        shown["screen"] = shown["marked_screen"]
    if image := observation_image(shown):
        return image
    image = Image.new("RGB", (640, 360), "white")
    if body := observed_request(shown):
        shown = {one.part: one.text for one in request_passages(body)[-1:]}
    text = observation_text(shown)[:2000] or "Pictures were not recorded."
    lines = "\n".join(textwrap.fill(line, 80) for line in text.splitlines())
    ImageDraw.Draw(image).text((16, 14), lines, "#1a2130", font_size=15)
    return image
