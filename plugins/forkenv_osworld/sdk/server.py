"""Every use of OSWorld's SDK, `desktop-env` (checked on 1.0.2).

This script runs in the SDK's own interpreter (Python 3.10 or later), where forkenv is not
installed. It is given a socket on which to answer calls.
"""

import importlib
import json
import os
import sys
import types
from pathlib import Path
from typing import Any

from forkenv.kit import Channel, Peer


def _sdk(module: str) -> Any:
    return importlib.import_module(f"desktop_env.{module}")


class SdkServer:
    """Each public method is a call. `_env` is a `DesktopEnv`, or a look-alike for its getters."""

    def __init__(self) -> None:
        self._env: Any = None
        self._to_stop: Any = None
        self._fetched: list[Any] = []

    def attach(self, host: str, ports: dict[str, int], password: str, size: list[int]) -> None:
        """Work on a guest that the SDK did not start."""
        controller = _sdk("controllers.python").PythonController(host, ports["server_port"])
        steps = _sdk("controllers.setup").SetupController(
            vm_ip=host,
            client_password=password,
            screen_width=size[0],
            screen_height=size[1],
            **ports,
        )
        self._env = types.SimpleNamespace(
            controller=controller,
            setup_controller=steps,
            vm_ip=host,
            vm_platform="Linux",
            vm_machine="x86_64",
            current_use_proxy=False,
            **ports,
        )

    def run_step(self, kind: str, parameters: dict[str, Any], folder: str) -> bool:
        self._env.setup_controller.reset_cache_dir(folder)
        return bool(self._env.setup_controller.setup([{"type": kind, "parameters": parameters}]))

    def get(self, config: dict[str, Any], folder: str) -> tuple[int, str]:
        """A getter may return any object, so that stays here. Returns its number and its text."""
        self._env.cache_dir = folder
        value = getattr(_sdk("evaluators.getters"), f"get_{config['type']}")(self._env, config)
        self._fetched.append(value)
        return len(self._fetched) - 1, repr(value)[:1000]

    def run_metric(self, name: str, given: list[dict[str, Any]], options: dict[str, Any]) -> float:
        values = [
            self._fetched[one["fetched"]] if "fetched" in one else one["value"] for one in given
        ]
        self._fetched.clear()
        return float(getattr(_sdk("evaluators.metrics"), name)(*values, **options))

    def start_vm(self, parameters: dict[str, Any]) -> None:
        parameters["screen_size"] = tuple(parameters["screen_size"])
        kind = _sdk("desktop_env").DesktopEnv
        # In two steps, so that a start which fails half-way leaves us something to stop.
        self._env = self._to_stop = kind.__new__(kind)
        self._env.__init__(**parameters)

    def reset_vm(self, task_file: str | None) -> dict[str, Any]:
        task = json.loads(Path(task_file).read_bytes()) if task_file else None
        instruction = self._env.reset(task_config=task)["instruction"]
        # It skips the revert unless it has seen the VM used, and it does not see our actions.
        self._env.is_environment_used = True
        return {
            "instruction": instruction,
            "endpoint": f"http://{self._env.vm_ip}:{self._env.server_port}",
            "password": str(self._env.client_password),
        }

    def finish(self, success: bool) -> None:
        self._env.step("DONE" if success else "FAIL", pause=0)

    def evaluate(self) -> float:
        return float(self._env.evaluate())

    def stop_vm(self) -> None:
        env, self._to_stop = self._to_stop, None
        if hasattr(env, "path_to_vm"):  # Before it has that, it has started nothing.
            env.close()


def main(mode: str, descriptor: str) -> None:
    server = SdkServer()
    calls = {name: getattr(server, name) for name in vars(SdkServer) if not name.startswith("_")}
    if mode == "owns-a-vm":
        os.setsid()  # Leave the group that is killed with our owner.
    try:
        Peer(Channel(int(descriptor)), calls).serve()
    finally:  # However our owner has ended.
        server.stop_vm()


if __name__ == "__main__":
    main(*sys.argv[1:])
