"""The camera and the viewer, each in a process of its own.

MuJoCo binds one kind of OpenGL to a process, by a variable that it reads on import. In a child we
can choose it, leave the user's own rendering alone, and show a window beside an offscreen camera.
A child is only ever sent positions, so nothing done in the viewer can touch the physics.
"""

from __future__ import annotations

import ctypes.util
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from forkenv import DriverError, RequirementError, spawn
from forkenv.kit import python_environment
from forkenv_cadenza.model import CAMERA
from forkenv_cadenza.policy import TICK_S

SIZE = 224

_TIMEOUT_S = 60.0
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
    """A child that is given the model, says when it is ready, and is then sent positions."""

    def __init__(self, model: Any, python: str, backend: str, role: str, *view: float) -> None:
        self._role = role
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the child)
        environment = python_environment() | {"MUJOCO_GL": backend}
        environment.pop("PYOPENGL_PLATFORM", None)
        compiled = np.empty(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, compiled)
        arguments = map(str, (role, compiled.size, *view))
        self._child = spawn(
            [python, "-P", Path(__file__).with_name("drawing.py"), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )
        try:
            self._ask(compiled.tobytes(), 1)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._child.stop(grace=0)
        self._log.close()

    def _send(self, data: bytes) -> bool:
        assert self._child.stdin
        try:
            self._child.stdin.write(data)
            self._child.stdin.flush()
        except BrokenPipeError:
            return False
        return True

    def _ask(self, data: bytes, size: int) -> bytearray:
        assert self._child.stdout
        pipe, answer = self._child.stdout.fileno(), bytearray()
        waiting = select.poll()
        waiting.register(pipe, select.POLLIN)
        self._send(data)
        while len(answer) < size:
            if not waiting.poll(_TIMEOUT_S * 1000):
                raise DriverError(f"the robot's {self._role} gave no answer in {_TIMEOUT_S:.0f} s")
            if not (part := os.read(pipe, size - len(answer))):
                status = self._child.wait()
                self._log.seek(0)
                said = self._log.read().decode(errors="replace").strip()[-600:]
                raise DriverError(f"the robot's {self._role} ended with status {status}. {said}")
            answer += part
        return answer


class Camera(_Renderer):
    def __init__(self, model: Any) -> None:
        eye = model.camera(CAMERA).id
        super().__init__(model, sys.executable, offscreen_backend(), "camera", SIZE, eye)

    def capture(self, data: Any) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """The colours, and the depths in metres."""
        pixels = self._ask(data.qpos.tobytes(), SIZE * SIZE * (4 + 3))
        depth = np.frombuffer(pixels, np.float32, SIZE * SIZE).reshape(SIZE, SIZE)
        return np.frombuffer(pixels, np.uint8, offset=depth.nbytes).reshape(SIZE, SIZE, 3), depth


class Viewer(_Renderer):
    def __init__(self, model: Any, distance: float, elevation: float, azimuth: float) -> None:
        require_display()
        # On macOS only MuJoCo's own launcher can open its window.
        launcher = os.path.join(os.path.dirname(sys.executable), "mjpython")
        python = launcher if sys.platform == "darwin" else sys.executable
        super().__init__(model, python, "glfw", "viewer", distance, elevation, azimuth)
        self._due = 0.0

    @property
    def is_open(self) -> bool:
        return self._child.poll() is None

    def show(self, data: Any) -> None:
        """Show one tick, for as long as it lasts. Once the window is closed, do nothing."""
        if self._send(data.qpos.tobytes()):
            now = time.monotonic()
            # A late tick is made up for; a pause between actions is not.
            self._due = (self._due if now - self._due < 0.1 else now) + TICK_S
            time.sleep(max(0.0, self._due - now))
