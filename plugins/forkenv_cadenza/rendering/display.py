"""The cameras and the viewer, each in a process of its own.

MuJoCo binds one kind of OpenGL to a process, by a variable that it reads on import. In a child we
can choose it, leave the user's own rendering alone, and show a window beside an offscreen camera.
A child is only ever sent positions, so nothing done in the viewer can touch the physics.
"""

from __future__ import annotations

import ctypes.util
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from forkenv import DriverError, RequirementError
from forkenv.kit import (
    Disconnected,
    NoReply,
    PeerProcess,
    RemoteError,
    python_environment,
)
from forkenv_cadenza.physics.base import BaseSimulation
from forkenv_cadenza.physics.model import CAMERA
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.scene import Chase

SIZE = 224

_TIMEOUT_S = 60.0
_PAUSE_S = 0.1
_OFFSCREEN_LIBRARIES = {"osmesa": "OSMesa", "egl": "EGL"}


def offscreen_backend() -> str:
    """The value of MUJOCO_GL for the camera. Software first: it gives the same pixels anywhere."""
    if sys.platform != "linux":
        return os.environ.get("MUJOCO_GL", "")
    if (chosen := os.environ.get("MUJOCO_GL", "").lower()) in _OFFSCREEN_LIBRARIES:
        return chosen
    for backend, library in _OFFSCREEN_LIBRARIES.items():
        if ctypes.util.find_library(library):
            return backend
    raise RequirementError("the robot's camera needs OSMesa or EGL: apt-get install libosmesa6")


def require_display() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise RequirementError("the viewer needs a display, and DISPLAY is not set; set headless")


class _Renderer:
    """A child that runs `drawing.py`. It is given the model, and is then sent positions."""

    def __init__(
        self, sim: BaseSimulation, python: str, backend: str, role: str, *how: Any
    ) -> None:
        self._sim, self._role = sim, role
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the child)
        environment = python_environment() | {"MUJOCO_GL": backend}
        environment.pop("PYOPENGL_PLATFORM", None)
        compiled = np.empty(mujoco.mj_sizeModel(sim.model), np.uint8)
        mujoco.mj_saveModel(sim.model, None, compiled)
        command = [python, "-P", str(Path(__file__).with_name("drawing.py")), role]
        self._process = PeerProcess(command, stdout=self._log, stderr=self._log, env=environment)
        try:
            self._call("start", compiled.tobytes(), *how)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.close(grace=0)
        self._log.close()

    def _call(self, name: str, *arguments: Any) -> Any:
        try:
            return self._process.peer.call(name, *arguments, timeout=_TIMEOUT_S)
        except NoReply:
            failure = f"gave no answer in {_TIMEOUT_S:.0f} s"
        except Disconnected:
            failure = f"ended with status {self._process.child.wait()}"
        except RemoteError as error:
            failure = f"failed: {error}"
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip()[-600:]
        raise DriverError(f"the robot's {self._role} {failure}. {said}".strip())


class Camera(_Renderer):
    """The robot's own."""

    def __init__(self, sim: BaseSimulation) -> None:
        super().__init__(sim, sys.executable, offscreen_backend(), "camera", SIZE, SIZE)

    def capture(self) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """The colours, and the depths in metres."""
        eye = self._sim.model.camera(CAMERA).id
        colour, depth = self._call("from_eye", self._sim.data.qpos.tobytes(), eye)
        return (
            np.frombuffer(bytearray(colour), np.uint8).reshape(SIZE, SIZE, 3),
            np.frombuffer(bytearray(depth), np.float32).reshape(SIZE, SIZE),
        )


class ChaseCamera(_Renderer):
    """Follows the robot, and looks at it."""

    def __init__(self, sim: BaseSimulation, chase: Chase) -> None:
        self._chase = chase
        super().__init__(sim, sys.executable, offscreen_backend(), "chase camera", *chase.size)

    def capture(self, heading: float) -> Image.Image:
        """`heading` is the yaw from which the camera's azimuth is counted."""
        chase, qpos = self._chase, self._sim.data.qpos
        distance = chase.distance or self._sim.viewing_distance
        view = distance, chase.elevation, chase.azimuth + math.degrees(heading)
        pixels = self._call("from_outside", qpos.tobytes(), self._sim.focus, view)
        return Image.frombytes("RGB", chase.size, pixels)


class Viewer(_Renderer):
    def __init__(
        self, sim: BaseSimulation, distance: float, elevation: float, azimuth: float
    ) -> None:
        require_display()
        # On macOS only MuJoCo's own launcher can open its window.
        launcher = os.path.join(os.path.dirname(sys.executable), "mjpython")
        python = launcher if sys.platform == "darwin" else sys.executable
        super().__init__(sim, python, "glfw", "viewer", [distance, elevation, azimuth])
        self._due = 0.0

    @property
    def is_open(self) -> bool:
        return self._process.child.poll() is None

    def show(self) -> None:
        """Show one tick, for as long as it lasts. Once the window is closed, do nothing."""
        try:
            self._process.peer.channel.send(self._sim.data.qpos.tobytes())
        except Disconnected:
            return
        now = time.monotonic()
        if (
            now - self._due > _PAUSE_S
        ):  # A late tick is made up for; a pause between actions is not.
            self._due = now
        self._due += TICK_S
        time.sleep(max(0.0, self._due - now))
