"""Every use of OSWorld's SDK, `desktop-env` (checked on 1.0.2), which is imported only here.

It is not one of our extras: it brings gigabytes of libraries, and one that breaks python-xlib.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import json
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from forkenv.kit import cache_dir
from forkenv_osworld.options import OSWorldOptions

HOW_TO_INSTALL = "pip install desktop-env, in an environment without the x11 and modal extras"
Kind = Literal["step", "getter", "metric"]
_SOURCES: dict[Kind, tuple[str, str]] = {
    "step": ("controllers/setup.py", "_{}_setup"),
    "getter": ("evaluators/getters/__init__.py", "get_{}"),
    "metric": ("evaluators/metrics/__init__.py", "{}"),
}


def is_installed() -> bool:
    return importlib.util.find_spec("desktop_env") is not None


def has(kind: Kind, name: str) -> bool:
    """Read from its source, since importing it takes many seconds."""
    spec = importlib.util.find_spec("desktop_env")
    assert spec and spec.origin
    file, pattern = _SOURCES[kind]
    return pattern.format(name) in _names_in(Path(spec.origin).parent / file)


@functools.cache
def _names_in(file: Path) -> set[str]:
    nodes = ast.walk(ast.parse(file.read_bytes()))
    return {node.name for node in nodes if isinstance(node, ast.alias | ast.FunctionDef)}


@contextlib.contextmanager
def _using(module: str) -> Iterator[Any]:
    with contextlib.redirect_stdout(sys.stderr):  # It prints, and our output may be JSON.
        yield importlib.import_module(f"desktop_env.{module}")


def run_metric(name: str, values: list[Any], options: dict[str, Any]) -> Any:
    with _using("evaluators.metrics") as metrics:
        return getattr(metrics, name)(*values, **options)


class Tools:
    """The SDK's set-up steps and getters, which take a `DesktopEnv` or a look-alike."""

    def __init__(self, env: Any) -> None:
        self._env = env

    @classmethod
    def for_service(cls, host: str, port: int, password: str, size: tuple[int, int]) -> Tools:
        ports = {"server_port": port, "chromium_port": 9222, "vlc_port": 8080}
        with _using("controllers.python") as python, _using("controllers.setup") as setup:
            controller = python.PythonController(vm_ip=host, server_port=port)
            screen = {"screen_width": size[0], "screen_height": size[1]}
            steps = setup.SetupController(vm_ip=host, client_password=password, **ports, **screen)
        known = {"vm_ip": host, "vm_platform": "Linux", "current_use_proxy": False, **ports}
        return cls(types.SimpleNamespace(controller=controller, setup_controller=steps, **known))

    def run_step(self, kind: str, parameters: dict[str, Any], folder: Path) -> bool:
        with _using("controllers.setup"):
            self._env.setup_controller.reset_cache_dir(str(folder))
            return bool(
                self._env.setup_controller.setup([{"type": kind, "parameters": parameters}])
            )

    def get(self, config: dict[str, Any], folder: Path) -> Any:
        with _using("evaluators.getters") as getters:
            self._env.cache_dir = str(folder)
            return getattr(getters, f"get_{config['type']}")(self._env, config)


class Machine:
    """A `DesktopEnv`, for what only it can do: start, revert and stop a VM, and judge a task.

    Actions go straight to the guest's service, since `DesktopEnv.step` hides errors and may send
    an action three times.
    """

    def __init__(self, options: OSWorldOptions) -> None:
        self._task = json.loads(options.task_config.read_bytes()) if options.task_config else None
        with _using("desktop_env") as module:
            self._env = module.DesktopEnv(
                provider_name=options.provider_name,
                region=options.region,
                path_to_vm=options.path_to_vm,
                snapshot_name=options.snapshot_name,
                action_space="pyautogui",
                cache_dir=str(cache_dir("osworld-sdk")),
                screen_size=options.screen_size,
                headless=options.headless,
                require_a11y_tree=False,
                enable_proxy=options.enable_proxy,
                client_password=options.client_password or "",
            )
        self.tools = Tools(self._env)

    @property
    def endpoint(self) -> str:
        """A reset may bring another machine, at another address."""
        return f"http://{self._env.vm_ip}:{self._env.server_port}"

    @property
    def password(self) -> str:
        return str(self._env.client_password)

    def reset(self) -> str | None:
        with _using("desktop_env"):
            instruction: str | None = self._env.reset(task_config=self._task)["instruction"]
        # It skips the revert unless it has seen the VM used, and it does not see our actions.
        self._env.is_environment_used = True
        return instruction

    def finish(self, success: bool) -> None:
        with _using("desktop_env"):
            self._env.step("DONE" if success else "FAIL", pause=0)

    def evaluate(self) -> float:
        with _using("desktop_env"):
            return float(self._env.evaluate())

    def close(self) -> None:
        with _using("desktop_env"):
            self._env.close()
