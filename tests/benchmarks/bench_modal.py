"""The `modal` driver beside a local `x11` desktop, at 1920x1080.

The real SDK starts the real daemon under the loopback stand-in, behind a TLS tunnel in a process of
its own. So this measures what forkenv adds to a step; on Modal, add one network round trip.

Bytes are those of the encrypted TCP stream, both ways, over a settled step, held against a raw RGB
frame. A timed step is `env.step` with `fast_io`, up to a PIL image, taken in turns with the same
step on `x11`. Both desktops are left to finish drawing before each turn, so every step also
carries the pixels that the one before it changed.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from forkenv import from_config
from support import write
from support.bench import Report, compare, ms
from support.modal_service import modal_standin

RAW_FRAME = 1920 * 1080 * 3
MANIFEST = """
    [environment]
    driver = "x11"
    options.size = [1920, 1080]
    options.launch = ["xterm -fa 'DejaVu Sans Mono' -fs 12 -geometry 190x53+0+0"]
    """
CHARACTER = {"type": "type", "text": "a"}
CLICK = {"type": "click", "x": 900, "y": 500}
NEW_SCREEN = {"type": "type", "text": "clear; head -c 7000 /dev/urandom | base64 -w 190\n"}


def start(manifest, driver):
    env = from_config(
        manifest, None, {"environment": {"driver": driver}}, fast_io=True, record=False
    )
    env.reset(seed=0)
    return env


def measure_traffic(report, manifest):
    with modal_standin() as cloud, start(manifest, "modal") as env:
        wire = cloud.sandboxes[-1].wire

        def moved(action):
            before = wire.bytes
            env.step(action, settle=True)
            return wire.bytes - before

        for work, action, rounds, target in (
            ("a screen of new text", NEW_SCREEN, 5, None),
            ("typing a character", CHARACTER, 30, 1),
        ):
            size = statistics.mean(moved(action) for _ in range(rounds))
            share = 100 * size / RAW_FRAME
            report.add(f"{work}, % of a raw frame", share, f"{size:.0f} bytes", at_most=target)
        before = wire.round_trips
        for _ in range(100):
            env.step(CHARACTER)
        report.add("round trips a step", (wire.round_trips - before) / 100)


def measure_time(report, manifest):
    with (
        modal_standin(metered=False),
        start(manifest, "modal") as remote,
        start(manifest, "x11") as local,
    ):

        def beside(action, rounds, before):
            steps = (lambda env=env: env.step(action) for env in (remote, local))
            ratio, *seconds = compare(*steps, rounds, before)
            return ratio, ms(*seconds)

        def redraw(turns=itertools.count()):  # noqa: B008
            if next(turns) % 2 == 0:
                for env in (remote, local):
                    env.world.play(NEW_SCREEN)
            time.sleep(0.2)

        report.add("step on a screen of new text / x11", *beside([], 20, redraw), at_most=2.5)
        for work, action in (("click", CLICK), ("typing", CHARACTER)):
            measured = beside(action, 300, lambda: time.sleep(0.02))
            report.add(f"{work} step / x11", *measured, at_most=2)


def main():
    report = Report("modal on loopback, 1920x1080")
    with tempfile.TemporaryDirectory() as folder:
        manifest = write(Path(folder, "terminal.toml"), MANIFEST)
        measure_traffic(report, manifest)
        measure_time(report, manifest)
    report.print()


if __name__ == "__main__":
    main()
