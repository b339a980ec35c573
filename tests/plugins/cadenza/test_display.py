"""The camera and the viewer, and the processes behind them."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import ImageGrab

from forkenv import DriverError, from_config, load_run, spawn
from forkenv_cadenza import ActionCall, GymAdapter, Scene
from support import CYCLES, EXAMPLES, alive, command, descendants, eventually, need
from support.robot import going

pytestmark = pytest.mark.slow

RED_WALL = Scene().add_box((-1.6, -1, 1), (0.1, 1.2, 1), rgba=(1, 0, 0, 1))


def is_red(pixels):
    return (pixels[..., 0] > 90) & (pixels[..., 1:].max(axis=-1) < 70)


@pytest.fixture
def display(monkeypatch):
    need("Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "600x450x24", "-nolisten", "tcp"]
    server = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    monkeypatch.setenv("DISPLAY", name := f":{server.stdout.readline().strip()}")
    yield name
    server.stop()


@pytest.mark.parametrize(("robot", "metres"), [("go1", 1.21), ("g1", 1.57)])
def test_the_camera_looks_ahead_with_no_display(start, robot, metres):
    env, first = start(robot, scene=RED_WALL, render_camera=True)
    kept = first.camera.copy()
    assert (first.camera.shape, first.camera.dtype) == ((224, 224, 3), np.uint8)
    assert (first.depth.shape, first.depth.dtype) == ((224, 224), np.float32)
    assert is_red(first.camera[100, 40]) and not is_red(first.camera[100, 200])
    assert first.depth[112, 112] == pytest.approx(metres, abs=0.03)
    nearer, _ = env.step(going("walk_forward", 0.5))
    assert nearer.depth[112, 112] == pytest.approx(metres - 0.52, abs=0.08)
    assert np.array_equal(first.camera, kept) and np.array_equal(env.reset().camera, kept)
    assert "MUJOCO_GL" not in os.environ


def close_window(name):
    """As a window manager does when its button is clicked."""
    from Xlib.display import Display
    from Xlib.protocol.event import ClientMessage

    server = Display(name)
    kind, delete = map(server.intern_atom, ("WM_PROTOCOLS", "WM_DELETE_WINDOW"))
    for window in server.screen().root.query_tree().children:
        request = ClientMessage(window=window, client_type=kind, data=(32, [delete, 0, 0, 0, 0]))
        window.send_event(request)
    server.sync()
    server.close()


def test_the_viewer_shows_the_same_physics_in_real_time(start, display):
    call = going("walk_forward", 0.3)
    expected, _ = start(scene=RED_WALL)[0].step(call)
    # From behind the robot, the wall ahead is in view.
    env, _ = start(scene=RED_WALL, headless=False, render_camera=True, cam_azimuth=180)
    began = time.monotonic()
    observation, info = env.step(call)
    assert time.monotonic() - began >= info["elapsed_s"] - 0.1
    assert np.array_equal(observation.qpos, expected.qpos) and observation.camera.any()
    eventually(lambda: is_red(np.array(ImageGrab.grab(xdisplay=display))).mean() > 0.05, 60)
    assert env.is_open
    close_window(display)
    eventually(lambda: not env.is_open, 60)
    assert env.step(call)[1]["ok"]


def test_a_viewer_that_cannot_open_says_why(start, monkeypatch):
    monkeypatch.setenv("DISPLAY", "no display")
    with pytest.raises(DriverError, match=r"viewer ended.*GLFW"):
        start(headless=False)


def test_a_killed_camera_is_an_error_and_the_record_opens():
    with from_config(EXAMPLES / "robot", "round-the-wall", out="run") as env:
        env.reset()
        env.step({"type": "sit"})
        for child in descendants():
            if "camera" in child.cmdline():
                child.kill()
        with pytest.raises(DriverError, match="camera ended with status -9"):
            env.step({"type": "stand_up"})
    assert len(load_run("run").steps) == 2


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_us(how):
    program = """if True:
        import signal, forkenv_cadenza as cadenza
        signal.signal(signal.SIGINT, signal.default_int_handler)
        env = cadenza.GymAdapter("go1", headless=True, render_camera=True)
        env.reset()
        print(flush=True)
        while True:
            env.step(cadenza.ActionCall("walk_forward"))"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdout=pipe, stderr=pipe) as owner:
        owner.stdout.readline()
        children = descendants(owner.pid)
        owner.send_signal(how)
        owner.communicate()
    assert children
    eventually(lambda: not alive(children))


def test_starting_and_closing_leaks_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def held_after_a_run():
        with GymAdapter("go1", headless=True, render_camera=True) as env:
            env.reset()
            env.step(ActionCall("sit"))
        gc.collect()
        return len(alive(descendants())), threading.active_count(), psutil.Process().num_fds()

    assert len({held_after_a_run() for _ in range(CYCLES)}) == 1
    assert not list(tmp_path.iterdir())


def test_the_chase_camera_follows_the_robot_at_any_size(start):
    env, first = start(
        scene=RED_WALL, chase_camera={"size": (331, 97), "azimuth": 180, "distance": 1}
    )
    assert first.chase.shape == (97, 331, 3) and is_red(first.chase[:, :165]).mean() > 0.1
    turned, _ = env.step(going("turn_left", 3.14))
    assert not is_red(turned.chase[:, :165]).any()


def test_a_video_shows_the_whole_motion_of_a_run():
    options = {"render_camera": False, "chase_camera": {"size": [32, 32]}}
    with from_config(
        EXAMPLES / "robot", "round-the-wall", {"environment": {"options": options}}, out="run"
    ) as env:
        env.reset()
        for action in ("turn_left", "sit"):
            env.step({"type": action})
        seconds = env.world.state()["time_s"]
    made = command("forkenv", "video", "run", "--size", 96, 64, "--out", "a b/robot.mp4")
    assert made.returncode == 0, made.stderr
    about, *frames = imageio_ffmpeg.read_frames("a b/robot.mp4")
    assert about["size"] == (96, 64) and len(frames) == pytest.approx(25 * seconds, abs=2)
    assert len(set(frames)) > len(frames) / 2
    assert "must be even" in command("forkenv", "video", "run", "--size", 95, 64).stderr
