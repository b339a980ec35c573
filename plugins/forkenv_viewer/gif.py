"""A run as an animation: each frame that the agent was shown, with what it then did."""

from __future__ import annotations

import io
import itertools
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from forkenv import Run, Step
from forkenv.kit import action_text, observation_image, observation_text, result_text, write_whole
from forkenv_viewer.marks import marks_of

_WIDEST, _NARROWEST, _CAPTION, _MARK = 960, 480, 34, "#ff2d6f"
_STEP_MS, _ENDING_MS = 900, 2500


def write_gif(run: Run, file: Path) -> None:
    width, height = _picture(run.step(run.steps.first)).size
    scale = min(max(width, _NARROWEST), _WIDEST) / width
    size = round(width * scale), round(height * scale)
    ending = result_text(run.result).partition("\n")[0] if run.result else "unfinished"
    steps: list[Step | None] = [*run.steps, None]
    frames = (
        _frame(step, following, size, ending)
        for step, following in itertools.pairwise(steps)
        if step
    )
    durations, buffer = [_STEP_MS] * (len(run.steps) - 1) + [_ENDING_MS], io.BytesIO()
    timing = durations if len(durations) > 1 else _ENDING_MS
    next(frames).save(buffer, "GIF", save_all=True, append_images=frames, duration=timing, loop=0)
    write_whole(file, buffer.getvalue())


def _frame(step: Step, following: Step | None, size: tuple[int, int], ending: str) -> Image.Image:
    picture = _picture(step)
    pen, radius = ImageDraw.Draw(picture), picture.width / 45
    for path in marks_of(following.executed if following else []):
        pen.line(path, _MARK, max(2, round(radius / 5)))
        pen.circle(path[-1], radius, None, _MARK, max(2, round(radius / 5)))
    frame = Image.new("RGB", (size[0], size[1] + _CAPTION), "#1a2130")
    frame.paste(ImageOps.pad(picture, size, Image.Resampling.LANCZOS))
    words = "; ".join(map(action_text, following.asked)) or "no action" if following else ending
    at, font = (10, size[1] + _CAPTION / 2), ImageFont.load_default(15)
    ImageDraw.Draw(frame).text(at, f"{step.number}   {words}"[:200], "white", font, anchor="lm")
    return frame


def _picture(step: Step) -> Image.Image:
    """The screen or camera; for a world that has neither, its text."""
    shown = step.shown
    if image := observation_image(shown):
        return image
    image = Image.new("RGB", (640, 360), "white")
    text = observation_text(shown)[:2000] or "Pictures were not recorded."
    lines = "\n".join(textwrap.fill(line, 80) for line in text.splitlines())
    ImageDraw.Draw(image).text((16, 14), lines, "#1a2130", font_size=15)
    return image
