"""The x11 driver beside mss, and beside xdotool with Pillow's ImageGrab, on one 1920x1080 Xvfb.

Every side ends with an RGB image of its own in hand. Before each timed call another client paints
nothing, a 200x40 patch or the whole screen. Recording is the difference between the median steps
of a recorded and an unrecorded environment, on a screen that changes wholly, 150 ms apart.
"""

import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import mss
from PIL import Image, ImageGrab
from Xlib.display import Display

from forkenv import from_config
from support import write, xvfb
from support.bench import Report, compare, ms

SIZE = 1920, 1080
CLICK = {"type": "click", "x": 300, "y": 300}


def measure(name):
    display, colours = Display(name), itertools.count(1, 4099)
    root = display.screen().root
    brush = root.create_gc()

    def painting(width, height):
        def paint():
            brush.change(foreground=next(colours) & 0xFFFFFF)
            root.fill_rectangle(brush, 0, 0, width, height)
            display.sync()

        return paint

    def with_mss():
        shot = camera.grab(camera.monitors[0])
        return Image.frombytes("RGB", shot.size, shot.raw, "raw", "BGRX")

    def with_xdotool():
        subprocess.run(
            ["xdotool", "mousemove", "300", "300", "mousedown", "1", "mouseup", "1"], check=True
        )
        return ImageGrab.grab(xdisplay=name)

    report = Report("x11, 1920x1080")
    manifest = write(
        Path("task.toml"), f'environment = {{ driver = "x11", options.display = "{name}" }}'
    )
    with (
        mss.MSS(display=name) as camera,
        from_config(manifest, fast_io=True, record=False) as env,
        from_config(manifest, fast_io=True, record=True) as recorded,
    ):
        env.reset()
        for change, size, target in (
            ("no", (0, 0), 0.25),
            ("a small", (200, 40), 0.35),
            ("a full", SIZE, 0.8),
        ):
            ratio, *costs = compare(env.capture_observation, with_mss, 150, painting(*size))
            report.add(f"capture after {change} change / mss", ratio, ms(*costs), at_most=target)
        assert env.capture_observation()["screen"]["image"].tobytes() == with_mss().tobytes()
        ratio, *costs = compare(lambda: env.step(CLICK), with_xdotool, 60, painting(200, 40))
        report.add(
            "click and observe, times faster than xdotool + ImageGrab",
            1 / ratio,
            ms(*costs),
            at_least=10,
        )
        recorded.reset()

        def think():
            time.sleep(0.15)
            painting(*SIZE)()

        _, kept, unkept = compare(lambda: recorded.step(CLICK), lambda: env.step(CLICK), 80, think)
        report.add("recording adds, ms", (kept - unkept) * 1000, ms(kept, unkept), at_most=1)
    report.print()


with tempfile.TemporaryDirectory() as scratch, xvfb(*SIZE) as name:
    os.chdir(scratch)
    os.environ["DISPLAY"] = name
    measure(name)
