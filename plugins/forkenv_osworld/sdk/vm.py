"""A VM that the SDK's `DesktopEnv` starts, reverts and stops."""

from __future__ import annotations

import attrs

from forkenv.kit import cache_dir
from forkenv_osworld.options import OSWorldOptions
from forkenv_osworld.sdk.client import Sdk


@attrs.frozen
class Started:
    """A reset may bring another machine, at another address."""

    endpoint: str
    password: str = attrs.field(repr=False)
    instruction: str | None


class SdkVm:
    """Actions bypass it, since `DesktopEnv.step` hides errors and may act three times."""

    def __init__(self, sdk: Sdk, options: OSWorldOptions) -> None:
        self._sdk = sdk
        self._task_file = str(options.task_config) if options.task_config else None
        parameters = {
            "provider_name": options.provider_name,
            "region": options.region,
            "path_to_vm": options.path_to_vm,
            "snapshot_name": options.snapshot_name,
            "action_space": "pyautogui",
            "cache_dir": str(cache_dir("osworld-sdk")),
            "screen_size": options.screen_size,
            "headless": options.headless,
            "require_a11y_tree": False,
            "enable_proxy": options.enable_proxy,
            "client_password": options.client_password or "",
        }
        sdk.call("start_vm", parameters)

    def reset(self) -> Started:
        return Started(**self._sdk.call("reset_vm", self._task_file))

    def finish(self, success: bool) -> None:
        self._sdk.call("finish", success)

    def evaluate(self) -> float:
        return float(self._sdk.call("evaluate"))

    def close(self) -> None:
        self._sdk.call("stop_vm")
