"""OSWorld's real SDK, from its wheel, without its 6 GB of libraries and without a hypervisor.

Libraries that are not installed here are blanks, and the VM provider starts stand-in guests.
"""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from unittest import mock

from support.osworld_guest import Guest, virtual_environment

_SDK = (["requests"], ["--no-deps", "desktop-env==1.0.2"])


class Provider:
    """Plays the SDK's `Provider` and `VMManager`. Reverting gives a new guest, at a new port."""

    def __init__(self):
        self.guest, self.calls = None, []

    def get_vm_path(self, **_):
        return "stand-in"

    def start_emulator(self, path_to_vm, headless, os_type):
        self.calls.append("start")
        self.guest = Guest()

    def get_ip_address(self, path_to_vm):
        return "127.0.0.1" + f":{self.guest.port}" * 4

    def revert_to_snapshot(self, path_to_vm, snapshot_name):
        self.calls.append(f"revert to {snapshot_name}")
        self.guest.close()

    def stop_emulator(self, path_to_vm):
        self.calls.append("stop")
        self.guest.close()


class _Blanks(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Asked last, and so only for what is missing."""

    def __init__(self):
        self.made = []

    def find_spec(self, name, path, target=None):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("desktop_env"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        self.made.append(spec.name)
        return mock.MagicMock(__path__=[], __spec__=spec, __name__=spec.name)

    def exec_module(self, module):
        pass


@contextlib.contextmanager
def real_sdk():
    """Make `desktop_env` importable in this process. Yields the providers that it has made."""
    (site,) = virtual_environment(*_SDK).glob("lib/*/site-packages")
    providers, blanks = [], _Blanks()

    def create(*_, **__):
        providers.append(Provider())
        return providers[-1], providers[-1]

    with mock.patch.object(sys, "path", [*sys.path, str(site)]):
        gymnasium = sys.modules.get("gymnasium")
        sys.modules["gymnasium"] = types.SimpleNamespace(Env=object)
        with mock.patch.object(sys, "meta_path", [*sys.meta_path, blanks]):
            module = importlib.import_module("desktop_env.desktop_env")
        module.create_vm_manager_and_provider = create
        sys.modules["gymnasium"] = gymnasium
        for name in blanks.made + ["gymnasium"] * (gymnasium is None):
            del sys.modules[name]
        try:
            yield providers
        finally:
            for name in [name for name in sys.modules if name.startswith("desktop_env")]:
                del sys.modules[name]
