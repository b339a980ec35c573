"""The child process of `display`: it reads a model and then positions, and draws them.

It is run as a script and imports nothing of ours, to start sooner.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import mujoco
import numpy as np

_WINDOW_CHECK_S = 0.05
_FLOOR = (1000, 1000, 250)


def _poses(model: Any, data: Any) -> Iterator[None]:
    while len(qpos := sys.stdin.buffer.read(data.qpos.nbytes)) == data.qpos.nbytes:
        data.qpos[:] = np.frombuffer(qpos)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        yield


def _run_camera(model: Any, answers: BinaryIO, size: int, eye: int) -> None:
    # Shadows and antialiasing are nearly all of a software renderer's time.
    model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
    model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    # An endless floor is drawn as thousands of tiles, around the camera of the frame before.
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    model.geom_size[planes & (model.geom_size[:, 0] == 0)] = _FLOOR
    gl = mujoco.GLContext(size, size)
    gl.make_current()
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
    data, scene = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom + model.nsite + 100)
    scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = scene.flags[
        mujoco.mjtRndFlag.mjRND_REFLECTION
    ] = 0
    camera, options = mujoco.MjvCamera(), mujoco.MjvOption()
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, eye
    frame = mujoco.MjrRect(0, 0, size, size)
    colour, nearness = np.empty((size, size, 3), np.uint8), np.empty((size, size), np.float32)
    near, far = (model.stat.extent * z for z in (model.vis.map.znear, model.vis.map.zfar))
    _answer(answers, b"!")
    for _ in _poses(model, data):
        mujoco.mjv_updateScene(
            model, data, options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
        )
        mujoco.mjr_render(frame, scene, context)
        mujoco.mjr_readPixels(colour, nearness, frame, context)
        depth = near * far / (near + nearness * (far - near))
        _answer(answers, depth[::-1].tobytes() + colour[::-1].tobytes())


def _run_viewer(model: Any, answers: BinaryIO, *view: float) -> None:
    from mujoco.viewer import launch_passive

    data = mujoco.MjData(model)
    window = launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    with window.lock():
        window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        window.cam.distance, window.cam.elevation, window.cam.azimuth = view

    def follow() -> None:
        for _ in _poses(model, data):
            window.sync()

    threading.Thread(target=follow, daemon=True).start()
    _answer(answers, b"!")
    while window.is_running():
        time.sleep(_WINDOW_CHECK_S)


def _answer(answers: BinaryIO, data: bytes) -> None:
    answers.write(data)
    answers.flush()


def main(role: str, model_bytes: str, *numbers: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # MuJoCo and the GL drivers print their warnings.
    compiled = {"model.mjb": sys.stdin.buffer.read(int(model_bytes))}
    model = mujoco.MjModel.from_binary_path("model.mjb", compiled)
    if role == "camera":
        _run_camera(model, answers, *map(int, numbers))
    else:
        _run_viewer(model, answers, *map(float, numbers))
    os._exit(0)  # The viewer's threads can hang or crash an orderly exit.


if __name__ == "__main__":
    main(*sys.argv[1:])
