"""Finding Chromium, and starting it so that equal pages are drawn equally."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from playwright.async_api import Browser, Playwright, async_playwright

from forkenv import RequirementError
from forkenv.kit import LoopThread

# The headless shell is first because it opens a context several times faster.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_SHELL_NAMES = ("chrome-headless-shell", "chrome-headless-shell.exe", "headless_shell")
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


def find_chromium(named: str | None, headless: bool) -> str:
    """The path of the browser that is named, or is on PATH, or that Playwright installed."""
    if named:
        if path := shutil.which(os.path.expanduser(named)):
            return path
        raise RequirementError(f'options.browser: "{named}" is not a program here or on PATH')
    names = _NAMES if headless else _NAMES[1:]
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    full = _playwrights_chromium()
    # Playwright names only the full browser, even where just its headless shell is installed.
    if headless and (shell := _headless_shell_beside(full)):
        return str(shell)
    if full.exists():
        return str(full)
    raise RequirementError(
        "no Chromium was found. Run `apt install chromium-headless-shell` or"
        " `playwright install chromium`, or name one with the option `browser`."
    )


def _headless_shell_beside(full: Path) -> Path | None:
    """Playwright keeps chromium-N and chromium_headless_shell-N in one folder."""
    for folder in full.parents:
        if folder.name.startswith("chromium-"):
            home = folder.with_name(folder.name.replace("-", "_headless_shell-", 1))
            programs = (path for name in _SHELL_NAMES for path in home.glob(f"*/{name}"))
            return next(programs, None)
    return None


@functools.cache
def _playwrights_chromium() -> Path:
    async def ask() -> Path:
        async with async_playwright() as playwright:
            return Path(playwright.chromium.executable_path)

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
    sandbox: bool = False,
) -> Browser:
    """Start the browser. It talks over a pipe, so it opens no port and cannot outlive us."""
    return await playwright.chromium.launch(
        executable_path=path,
        headless=headless,
        chromium_sandbox=sandbox,
        args=[
            *_SWITCHES,
            *(_STILL_SWITCHES if still else ()),
            # The context's own scale is not applied to screenshots of another DevTools session.
            f"--force-device-scale-factor={scale}",
            *switches,
        ],
        ignore_default_args=["--hide-scrollbars"],
        handle_sigint=False,
        # With our TMPDIR and not that of Playwright's process: a socket's path must be short.
        env=dict(os.environ),
    )


def for_sandbox(path: str, folder: Path) -> str:
    """The program to start if Chromium is to use its sandbox, which it refuses to do as root.

    Root starts it through a script, in a user namespace where it is an ordinary user.
    """
    if sys.platform != "linux" or os.geteuid():
        return path
    script = folder / "chromium"
    command = ["unshare", "--map-user=1000", "--map-group=1000", path]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o700)
    return str(script)


def socket_folders(profiles: Path) -> list[Path]:
    """The full Chromium keeps a socket in a temporary folder, and links to it from its profile."""
    return [link.readlink().parent for link in profiles.glob("*/SingletonSocket*")]
