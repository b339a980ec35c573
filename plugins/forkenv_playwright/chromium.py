"""Finding Chromium, and starting it so that equal pages are drawn equally."""

from __future__ import annotations

import asyncio
import functools
import os
import shutil
from collections.abc import Sequence

from playwright.async_api import Browser, Playwright, async_playwright

from forkenv import RequirementError
from forkenv.kit import LoopThread

# The headless shell is first because it opens a context several times faster.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_SWITCHES = (
    "--disable-gpu",
    "--disable-quic",
    # A tile that is redrawn in part can differ by a shade from one that is drawn whole.
    "--disable-partial-raster",
    "--disable-checker-imaging",
    "--disable-smooth-scrolling",
    "--disable-threaded-animation",
    # With every frame of a tab in one process, one drawn frame and one clock tick cover them all.
    "--disable-site-isolation-trials",
)
_STILL_SWITCHES = (
    # A screenshot need not wait for the next 60 Hz tick. Only a page whose clock we hold can be
    # given this, since any other animation would take a whole core.
    "--disable-frame-rate-limit",
    # Animated images stand still. The rest says "there is a mouse", which this switch would undo.
    "--blink-settings=imageAnimationPolicy=2,primaryHoverType=2,availableHoverTypes=2,"
    "primaryPointerType=4,availablePointerTypes=4",
)


def find_chromium(named: str | None, headless: bool) -> str | None:
    """The browser's path, or None for the one that Playwright installed."""
    if named:
        if path := shutil.which(os.path.expanduser(named)):
            return path
        raise RequirementError(f'options.browser: "{named}" is not a program here or on PATH')
    names = _NAMES if headless else _NAMES[1:]
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    if not _playwright_has_one():
        raise RequirementError(
            "no Chromium was found. Run `apt install chromium-headless-shell` or"
            " `playwright install chromium`, or name one with the option `browser`."
        )
    return None


@functools.cache
def _playwright_has_one() -> bool:
    async def ask() -> bool:
        async with async_playwright() as playwright:
            return await asyncio.to_thread(os.path.exists, playwright.chromium.executable_path)

    thread = LoopThread("forkenv-playwright")
    try:
        return thread.run(ask())
    finally:
        thread.close()


async def launch(
    playwright: Playwright,
    path: str | None,
    switches: Sequence[str],
    *,
    headless: bool,
    scale: float,
    still: bool,
) -> Browser:
    """The browser is tied to Playwright's process by a pipe, as that is to ours: neither outlives
    us, and no debugging port is open."""
    return await playwright.chromium.launch(
        executable_path=path,
        headless=headless,
        args=[
            *_SWITCHES,
            *(_STILL_SWITCHES if still else ()),
            # The context's own scale is not applied to screenshots of another DevTools session.
            f"--force-device-scale-factor={scale}",
            *switches,
        ],
        ignore_default_args=["--hide-scrollbars"],
        handle_sigint=False,
    )
