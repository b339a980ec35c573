"""Whether an environment's application came up. Hooks seldom say when it did not."""

from __future__ import annotations

import re
import time

from forkenv import SetupError, World

PATIENCE_S = 180.0
_LOOK_EVERY_S = 1.0
_COMMAND_LINES = "for f in /proc/[0-9]*/cmdline; do tr '\\0' ' ' < $f; echo; done 2>/dev/null"
_BROWSERS_PORT = re.compile(
    r"(?m)^\S*(?:firefox|chrom|msedge)\S* (?:.* )?(?:--app=)?"
    r"https?://(?:localhost|127\.0\.0\.1)(?::(\d+))?(?![\w.])"
)
_WINDOW_TYPES = (
    "wmctrl -m > /dev/null && for id in $(wmctrl -l | cut -d ' ' -f 1); do"
    " xprop -id $id _NET_WM_WINDOW_TYPE || true; done"
)
_LAST_WORDS = "tail -v -n 5 $(ls -t /tmp/*.log 2>/dev/null | head -n 3) < /dev/null | cut -c -300"


def require_application(world: World) -> None:
    """The last set-up step. An agent that faces nothing has not failed."""
    deadline = time.monotonic() + PATIENCE_S
    while why := _what_is_missing(world):
        if time.monotonic() > deadline:
            logs = world.execute(_LAST_WORDS).stdout.strip()
            raise SetupError(
                f"the application never came up: {why}. If the task is meant to start so, set"
                " task.metadata.application_starts = false."
                + (f" The newest logs end:\n{logs}" if "/tmp/" in logs else "")
            )
        time.sleep(_LOOK_EVERY_S)
    world.settle()


def _what_is_missing(world: World) -> str | None:
    windows = world.execute(_WINDOW_TYPES)
    if windows.returncode == 0 and all("SPLASH" in one for one in windows.stdout.splitlines()):
        return "the desktop has " + ("only a splash screen" if windows.stdout else "no window")
    if windows.returncode and world.observe(("screen",))["screen"].image().getcolors(1):
        return "the screen is blank"  # There is no window manager to ask.
    for found in _BROWSERS_PORT.finditer(world.execute(_COMMAND_LINES).stdout):
        port = found[1] or ("443" if "https://" in found[0] else "80")
        if world.execute(f"bash -c ': < /dev/tcp/localhost/{port}'").returncode:
            return f"a browser was sent to port {port}, where nothing listens"
    return None
