"""The x11 driver beside mss, and beside xdotool with Pillow's ImageGrab, on one 1920x1080 Xvfb.

Every side ends with an RGB image that it may draw on; ours is copied only when it is drawn on,
which a row of its own shows. Before each timed call another client paints nothing, a 200x40 patch
or the whole screen. Each side keeps its last image until it has the next, as a loop does.

The rest is on real applications at 1920x1080. A settled step types one character, so the whole step
is an upper bound on what settling adds. Recording pages through a full spreadsheet, with no pause
between steps, and includes closing the run, which waits for every picture to be written. With
fast_io that is over in a moment, so it is the median of five.
"""

import itertools
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import mss
from PIL import Image, ImageGrab
from Xlib.display import Display

from forkenv import from_config
from support import write, xvfb
from support.bench import Report, compare, ms, timed
from support.desktops import application

SIZE = 1920, 1080
CLICK = {"type": "click", "x": 300, "y": 300}


def keeping_the_last(capture):
    kept = []

    def work():
        kept[:] = [capture()]

    return work


def beside_peers(report, name):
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

    manifest = write(
        Path("task.toml"), f'environment = {{ driver = "x11", options.display = "{name}" }}'
    )
    with mss.MSS(display=name) as camera, from_config(manifest, fast_io=True, record=False) as env:
        env.reset()
        ours, peer = keeping_the_last(env.capture_observation), keeping_the_last(with_mss)
        for change, size, target in (
            ("no", (0, 0), 0.25),
            ("a small", (200, 40), 0.35),
            ("a full", SIZE, 0.8),
        ):
            ratio, *costs = compare(ours, peer, 150, painting(*size))
            report.add(f"capture after {change} change / mss", ratio, ms(*costs), at_most=target)

        def drawn_on():
            env.capture_observation()["screen"]["image"].putpixel((0, 0), (0, 0, 0))

        ratio, *costs = compare(drawn_on, peer, 150, painting(200, 40))
        report.add("capture after a small change, and drawing on it / mss", ratio, ms(*costs))
        assert env.capture_observation()["screen"]["image"].tobytes() == with_mss().tobytes()
        ratio, *costs = compare(lambda: env.step(CLICK), with_xdotool, 60, painting(200, 40))
        report.add(
            "click and observe, times faster than xdotool + ImageGrab",
            1 / ratio,
            ms(*costs),
            at_least=10,
        )


def large(name, **settings):
    return application(name, options={"size": list(SIZE)}, **settings)


def settled_steps(report):
    for name in ("editor", "calc", "qt"):
        with large(name) as env:
            env.reset()
            seconds = [timed(lambda: env.step({"type": "type", "text": "a"})) for _ in range(15)]
        report.add(f"a settled step in {name}, s", statistics.median(seconds), at_most=0.5)


def outline(report):
    with large("calc", observe=["accessibility"]) as env:
        env.reset()
        seconds = statistics.median(timed(env.capture_observation) for _ in range(9))
        report.add("Calc's outline, s", seconds, f"{len(env.observation['accessibility'])} letters")


def recording(report):
    def paging(record, settle):
        with large("calc", record=record, task={"max_steps": 1000}) as env:
            env.reset()
            env.step({"type": "key", "keys": "ctrl+shift+f5"})  # To the box with the cell's name.
            env.step({"type": "type", "text": "A1:Z3000\n"})
            env.step(
                [{"type": "type", "text": "=ROW()*COLUMN()"}, {"type": "key", "keys": "alt+enter"}]
            )

            def work():
                for _ in range(40):
                    env.step({"type": "key", "keys": "pagedown"}, settle=settle)
                env.close()

            return timed(work)

    for steps, settle, rounds in (("settled", True, 1), ("fast_io", False, 5)):
        pairs = [(paging(True, settle), paging(False, settle)) for _ in range(rounds)]
        costs = [statistics.median(side) for side in zip(*pairs, strict=True)]
        report.add(f"recording {steps} steps / not", costs[0] / costs[1], ms(*costs), at_most=2)


def forks(report):
    def fork(count):
        made = []
        seconds = timed(lambda: made.extend(env.fork(count)))
        for one in made:
            one.close()
        return seconds

    with large("editor") as env:
        env.reset()
        env.step({"type": "type", "text": "a"})
        env.checkpoint()
        costs = [statistics.median(fork(count) for _ in range(3)) for count in (4, 1)]
    report.add("env.fork(4) / env.fork(1), by replay", costs[0] / costs[1], ms(*costs), at_most=2.5)


def main():
    report = Report("x11, 1920x1080")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        with xvfb(*SIZE) as name:
            os.environ["DISPLAY"] = name
            beside_peers(report, name)
        for measure in (settled_steps, outline, recording, forks):
            measure(report)
    report.print()


if __name__ == "__main__":
    main()
