"""The qemu driver on examples/vm, at 1920x1080 under TCG.

Capture: `env.capture_observation()`, to a PIL image, in turns with a bare screendump of the same
VM: one QMP command that writes a PPM into a file in memory, and Pillow's decode of it. The D-Bus
display does its work when the guest draws, so it is timed both on an idle screen and while a
terminal scrolls without end.

Key to changed image: from `env.step` with one key under `fast_io`, to holding an image in which the
terminal has changed. The peer hands the same key to the driver, and polls the bare screendump.

Starts: a cold boot is a reset with `cache = false`, which saves nothing; the median of two. The
others are timed to their first image, on the task `note`, whose restores are proved by the screen.
`env.fork` is the whole call straight after a step: the patient wait for rest, the checkpoint, the
restore and the proof. Private memory is the process's unique set, after the fork has run a command
typed into its terminal. The last row is the task `edit`, whose proof also runs a command in the
guest; TCG must translate all of that command's code anew.
"""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

from forkenv import Input, Key
from support.bench import Report, compare, ms, timed
from support.vm import desktop

ROUNDS = 7
FIRST_LINE = (40, 60, 1060, 90)
COMMAND = {"type": "type", "text": "ls /\n"}
UNLIMITED = {"task": {"max_steps": 100_000}}


def machine(env):
    return env.world.driver._vm.qemu


def private_mb(env):
    return psutil.Process(machine(env).pid).memory_full_info().uss / 1e6


@contextlib.contextmanager
def bare_screendump(env):
    descriptor = os.memfd_create("baseline")
    path = f"/proc/{os.getpid()}/fd/{descriptor}"

    def capture():
        machine(env).call("screendump", {"filename": path})
        with Image.open(path) as image:
            image.load()
            return image

    yield capture
    os.close(descriptor)


def capture_of(env):
    return lambda: env.capture_observation()["screen"]["image"]


def captures(report):
    with desktop(accelerator="tcg", display="screendump") as env:
        env.reset()
        with bare_screendump(env) as bare:
            ratio, *times = compare(capture_of(env), bare, 40)
        report.add("screendump capture / bare screendump", ratio, ms(*times), at_most=1.2)
    with desktop(overrides=UNLIMITED, accelerator="tcg", display="dbus") as env:
        env.reset()
        with bare_screendump(env) as bare:
            ratio, *times = compare(capture_of(env), bare, 40)
            report.add("D-Bus capture, idle, times faster", 1 / ratio, ms(*times), at_least=8)
            ratio, *times = key_to_image(env, bare)
            report.add("key to changed image, times faster", 1 / ratio, ms(*times), at_least=3)
            env.step({"type": "key", "keys": "ctrl+u"})
            env.step({"type": "type", "text": "seq 999999999\n"})
            ratio, *times = compare(capture_of(env), bare, 40, before=lambda: time.sleep(0.05))
            report.add("D-Bus capture, scrolling, times faster", 1 / ratio, ms(*times), at_least=8)


def key_to_image(env, bare):
    before, keys = None, []

    def rest():
        nonlocal before
        before = env.step([], settle=True)[0]["screen"]["image"].crop(FIRST_LINE)
        keys.append("backspace" if len(keys) % 4 > 1 else "x")

    def ours():
        image = env.step({"type": "key", "keys": keys[-1]})[0]["screen"]["image"]
        while image.crop(FIRST_LINE) == before:
            image = capture_of(env)()

    def peer():
        env.world.driver.act(Input((Key(keys[-1], True), Key(keys[-1], False))), hurried=True)
        while bare().crop(FIRST_LINE) == before:
            pass

    return compare(ours, peer, 30, before=rest)


def cold_boot():
    with desktop(accelerator="tcg", cache=False) as env:
        return timed(env.reset), private_mb(env)


def starts(report, cold_s, cold_mb, display):
    def add(work, measure, at_least=None):
        seconds = statistics.median(measure() for _ in range(ROUNDS))
        detail = ms(seconds) + f" vs {cold_s:.1f} s"
        report.add(f"{display}: {work}", cold_s / seconds, detail, at_least=at_least)
        return seconds

    with desktop(overrides=UNLIMITED, accelerator="tcg", display=display) as env:
        env.reset()
        add("warm reset, times faster", lambda: timed(env.reset), 40)
        env.step(COMMAND, settle=True)
        point, sizes = env.checkpoint(), []

        def fork(count):
            env.step(COMMAND, settle=True)
            forks = []
            seconds = timed(lambda: forks.extend(env.fork(count)))
            forks[0].step(COMMAND, settle=True)
            sizes.append(private_mb(forks[0]))
            for one in forks:
                one.close()
            return seconds

        add("restore, times faster", lambda: timed(lambda: env.restore(point)), 40)
        one = add("env.fork(1), times faster", lambda: fork(1))
        four = statistics.median(fork(4) for _ in range(3))
        report.add(f"{display}: env.fork(4) / env.fork(1)", four / one, ms(four, one), at_most=2.5)
        detail = f"{max(sizes):.0f} MB vs {cold_mb:.0f} MB"
        report.add(f"{display}: fork's private memory", max(sizes) / cold_mb, detail, at_most=0.5)
        add("checkpoint of a VM that is at rest", lambda: timed(env.checkpoint))
    with (
        tempfile.TemporaryDirectory() as out,
        desktop(accelerator="tcg", display=display, record=True, out=Path(out, "run")) as env,
    ):
        env.reset()
        add("warm reset, recorded", lambda: timed(env.reset), 40)
    with desktop("edit", accelerator="tcg", display=display) as env:
        env.reset()
        point = env.checkpoint()
        add("restore with a state command", lambda: timed(lambda: env.restore(point)), 40)


def main():
    report = Report("qemu, 1920x1080, TCG")
    captures(report)
    cold_s, cold_mb = map(statistics.median, zip(cold_boot(), cold_boot(), strict=True))
    for display in ("screendump", "dbus"):
        starts(report, cold_s, cold_mb, display)
    report.print()


if __name__ == "__main__":
    main()
