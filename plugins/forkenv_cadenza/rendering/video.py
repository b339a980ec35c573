"""Write a video of a robot's whole motion in a run."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

import imageio_ffmpeg

from forkenv import InputError, RecordError, Run, load_run
from forkenv.kit import Invalid, Scratch, link_or_copy, structure
from forkenv_cadenza.physics.base import BaseSimulation
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.rendering.display import ChaseCamera
from forkenv_cadenza.scene import Chase

_TICKS_PER_FRAME = 2
_SWING_PER_FRAME = 0.08
"""The camera makes up this share of the robot's turn in a frame, and so ignores its waddle."""


def configure(parser: argparse.ArgumentParser) -> None:
    usual = Chase()
    parser.add_argument("run", metavar="RUN", help="the folder of a robot's run")
    parser.add_argument("--out", type=Path, default="robot.mp4", help="default: robot.mp4")
    parser.add_argument(
        "--size", type=int, nargs=2, default=usual.size, metavar=("WIDTH", "HEIGHT")
    )
    parser.add_argument("--distance", type=float, metavar="M", help="default: what suits the robot")
    parser.add_argument("--elevation", type=float, default=usual.elevation, metavar="DEGREES")
    parser.add_argument("--azimuth", type=float, default=usual.azimuth, metavar="DEGREES")


def run(arguments: argparse.Namespace) -> int:
    view = {name: getattr(arguments, name) for name in ("size", "distance", "elevation", "azimuth")}
    try:
        chase = structure(view, Chase)
    except Invalid as error:
        raise InputError(f"--{error}") from None
    write_video(load_run(arguments.run), arguments.out, chase)
    print(arguments.out)
    return 0


def write_video(saved: Run, file: Path, chase: Chase) -> None:
    """The record has only each step's end, so the steps are simulated again and held against it."""
    if saved.driver not in ("cadenza", "cadenza-arm"):
        raise InputError(f'{saved.path} is a run of "{saved.driver}"; see `forkenv export`')
    if file.suffix.lower() != ".mp4":
        raise InputError(f"the video is an MP4, and {file} does not end in .mp4")
    if any(side % 2 for side in chase.size):
        raise InputError("an MP4's width and height must be even")
    scratch = Scratch()
    unfinished = scratch.path / "robot.mp4"
    options = saved.manifest["environment"].get("options", {})
    no_window = {"environment": {"options": {"headless": True}}}
    overrides = None if options.get("headless", True) else no_window
    env, _ = saved.resume(saved.steps.first, record=False, overrides=overrides)
    with env, contextlib.closing(_Film(env.world.driver.simulation, chase, unfinished)):
        for step in saved.steps:
            if step.number != saved.steps.first:
                env.world.play(step.executed)
            if env.world.state()["qpos"] != step.state["qpos"]:
                raise RecordError(
                    f"step {step.number} did not end as it was recorded, so a video would show"
                    " another motion. Use the versions of forkenv and MuJoCo that made the run."
                )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    link_or_copy(unfinished, file)
    scratch.remove()


class _Film:
    """Takes a frame now, and then more as the simulation ticks."""

    def __init__(self, sim: BaseSimulation, chase: Chase, file: Path) -> None:
        self._sim, self._heading = sim, sim.heading
        self._camera = ChaseCamera(sim, chase)
        rate = round(1 / (TICK_S * _TICKS_PER_FRAME))
        self._encoder = imageio_ffmpeg.write_frames(file, chase.size, fps=rate, macro_block_size=2)
        self._encoder.send(None)
        self._take_frame()
        sim.watchers.append(self._on_tick)

    def close(self) -> None:
        self._encoder.close()
        self._camera.close()

    def _on_tick(self) -> None:
        if self._sim.ticks % _TICKS_PER_FRAME == 0:
            self._take_frame()

    def _take_frame(self) -> None:
        self._heading += (self._sim.heading - self._heading) * _SWING_PER_FRAME
        self._encoder.send(self._camera.capture(self._heading).tobytes())
