"""Draws docs/forks.png from a real Gitea, forked in mid-task. `make pictures` runs this file."""

import contextlib

from PIL import Image, ImageDraw, ImageFont

from forkenv import from_config
from support import EXAMPLES, ROOT

INK, GREEN, LINE = "#1f2328", "#1a7f37", "#8c959f"
LARGE, SMALL = (880, 715), (520, 300)
MARGIN, CAPTION, GAP = 24, 40, 120
VIEWPORT = [1040, 845]
BEFORE_THE_FORK = 5  # The comment is typed, and not yet sent.
# What each fork presses, and the top of the part of its screen that shows the effect.
FUTURES = {
    "comments and closes the issue": ("#status-button", 0),
    "previews the comment": ("#comment-form [data-tab-for=markdown-previewer]", 245),
    "opens the labels": ("[name=label_ids] + .dropdown", 245),
}


def screens():
    overrides = {"environment": {"options": {"viewport": VIEWPORT}}}
    gitea = EXAMPLES / "apps/gitea"
    with contextlib.ExitStack() as stack:
        env = from_config(gitea, "close-with-comment", overrides, record=False)
        stack.enter_context(env).reset(0)
        for action in env.task.actions[:BEFORE_THE_FORK]:
            env.step(action)
        forks = [stack.enter_context(fork) for fork in env.fork(len(FUTURES))]
        futures = []
        for fork, (caption, (selector, top)) in zip(forks, FUTURES.items(), strict=True):
            level = fork.proof.level
            fork.step({"type": "click_element", "selector": selector})
            screen = fork.observation["screen"]["image"]
            bottom = top + screen.width * SMALL[1] // SMALL[0]
            futures.append((level, caption, screen.crop((0, top, screen.width, bottom))))
        return env.observation["screen"]["image"], futures


def draw(parent, futures):
    height = MARGIN + len(futures) * (CAPTION + SMALL[1] + MARGIN // 2)
    right = MARGIN + LARGE[0] + GAP
    picture = Image.new("RGB", (right + SMALL[0] + MARGIN, height), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.truetype("DejaVuSans.ttf", 20)

    def place(screen, size, x, y):
        picture.paste(screen.resize(size, Image.Resampling.LANCZOS), (x, y))
        pen.rectangle((x - 1, y - 1, x + size[0], y + size[1]), outline=LINE)

    top = (height - LARGE[1]) // 2
    title = f"Step {BEFORE_THE_FORK}: Gitea, its database and Chromium, with a comment not yet sent"
    pen.text((MARGIN, top - 30), title, INK, font)
    place(parent, LARGE, MARGIN, top)
    for number, (level, caption, screen) in enumerate(futures):
        y = MARGIN // 2 + CAPTION + number * (CAPTION + SMALL[1] + MARGIN // 2)
        pen.text((right, y - 30), level, GREEN, font)
        pen.text((right + font.getlength(level), y - 30), f", and {caption}", INK, font)
        place(screen, SMALL, right, y)
        middle, bend = y + SMALL[1] // 2, right - GAP // 2
        path = [(MARGIN + LARGE[0], height // 2), (bend, height // 2), (bend, middle)]
        pen.line([*path, (right - 12, middle)], GREEN, 3, joint="curve")
        pen.polygon(
            [(right - 2, middle), (right - 16, middle - 8), (right - 16, middle + 8)], GREEN
        )
    return picture


if __name__ == "__main__":
    draw(*screens()).save(ROOT / "docs/forks.png", optimize=True)
