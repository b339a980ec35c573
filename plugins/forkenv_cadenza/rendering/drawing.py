"""The child process of `display`: it is given a model, and then positions to draw."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from forkenv.kit import Channel, Disconnected, Peer

_WINDOW_CHECK_S = 0.05
_FLOOR = (1000, 1000, 250)
_ROBOT_BASE = 1


class _Scene:
    def __init__(self, compiled: bytes) -> None:
        self.model = mujoco.MjModel.from_binary_path("model.mjb", {"model.mjb": compiled})
        self.data = mujoco.MjData(self.model)

    def pose(self, qpos: bytes) -> None:
        self.data.qpos[:] = np.frombuffer(qpos)
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)


class _Offscreen:
    def start(self, compiled: bytes, width: int, height: int) -> None:
        self._world = _Scene(compiled)
        model = self._world.model
        # Shadows and antialiasing are nearly all of a software renderer's time.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # An endless floor is drawn as thousands of tiles, around the camera of the frame before.
        planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        model.geom_size[planes & (model.geom_size[:, 0] == 0)] = _FLOOR
        self._gl = mujoco.GLContext(width, height)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(model, model.ngeom + model.nsite + 100)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0
        self._frame = mujoco.MjrRect(0, 0, width, height)

    def from_eye(self, qpos: bytes, eye: int) -> tuple[bytes, bytes]:
        """The colours, and the depths in metres."""
        camera, model = mujoco.MjvCamera(), self._world.model
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, eye
        nearness = np.empty((self._frame.height, self._frame.width), np.float32)
        colour = self._draw(qpos, camera, nearness)
        near, far = (model.stat.extent * z for z in (model.vis.map.znear, model.vis.map.zfar))
        depth = near * far / (near + nearness * (far - near))
        return colour, depth[::-1].tobytes()

    def from_outside(self, qpos: bytes, target: list[float], view: list[float]) -> bytes:
        camera = mujoco.MjvCamera()
        camera.lookat[:] = target
        camera.distance, camera.elevation, camera.azimuth = view
        return self._draw(qpos, camera, None)

    def _draw(self, qpos: bytes, camera: Any, nearness: NDArray[np.float32] | None) -> bytes:
        world, everything = self._world, mujoco.mjtCatBit.mjCAT_ALL
        world.pose(qpos)
        options = mujoco.MjvOption()
        mujoco.mjv_updateScene(
            world.model, world.data, options, None, camera, everything, self._scene
        )
        mujoco.mjr_render(self._frame, self._scene, self._context)
        colour = np.empty((self._frame.height, self._frame.width, 3), np.uint8)
        mujoco.mjr_readPixels(colour, nearness, self._frame, self._context)
        return colour[::-1].tobytes()  # OpenGL's rows run upward.


class _Window:
    def start(self, compiled: bytes, view: list[float]) -> None:
        from mujoco.viewer import launch_passive

        self._world = world = _Scene(compiled)
        self._window = launch_passive(
            world.model, world.data, show_left_ui=False, show_right_ui=False
        )
        with self._window.lock():
            camera = self._window.cam
            camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, _ROBOT_BASE
            camera.distance, camera.elevation, camera.azimuth = view

    def show_until_closed(self, channel: Channel) -> None:
        """Positions get no answer, so that drawing them does not hold up the simulation."""

        def follow() -> None:
            with contextlib.suppress(Disconnected):
                while True:
                    self._world.pose(channel.receive())
                    self._window.sync()

        threading.Thread(target=follow, daemon=True).start()
        while self._window.is_running():
            time.sleep(_WINDOW_CHECK_S)


def main(role: str, descriptor: str) -> None:
    channel = Channel(int(descriptor))
    if role == "viewer":
        window = _Window()
        Peer(channel, {"start": window.start}).serve_one()
        window.show_until_closed(channel)
    else:
        camera = _Offscreen()
        calls = (camera.start, camera.from_eye, camera.from_outside)
        Peer(channel, {call.__name__: call for call in calls}).serve()
    os._exit(0)  # The viewer's threads can hang or crash an orderly exit.


if __name__ == "__main__":
    main(*sys.argv[1:])
