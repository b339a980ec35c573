"""Runs in the SDK's interpreter: `python osworld_sdk_start.py PORT PROGRAM ARGUMENTS...`.

It imports the SDK with blanks for what is missing and with the tests' provider, which answers at
PORT, and then runs the text PROGRAM.
"""

import importlib.abc
import importlib.machinery
import sys
import types
from unittest import mock
from xmlrpc.client import ServerProxy


class Provider:
    """The SDK's `Provider` and `VMManager`."""

    def __init__(self, port):
        self._tests = ServerProxy(f"http://127.0.0.1:{port}")

    def get_vm_path(self, **_):
        return "stand-in"

    def start_emulator(self, path_to_vm, headless, os_type):
        self._port = self._tests.start()

    def get_ip_address(self, path_to_vm):
        return "127.0.0.1" + f":{self._port}" * 4

    def revert_to_snapshot(self, path_to_vm, snapshot_name):
        self._tests.end(f"revert to {snapshot_name}")

    def stop_emulator(self, path_to_vm):
        self._tests.end("stop")


class Blanks(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Asked last, and so only for what is missing."""

    def find_spec(self, name, path, target=None):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("desktop_env"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __spec__=spec, __name__=spec.name)

    def exec_module(self, module):
        pass


if __name__ == "__main__":
    provider, sys.argv = Provider(sys.argv[1]), sys.argv[2:]
    sys.modules["gymnasium"] = types.SimpleNamespace(Env=object)
    sys.meta_path.append(Blanks())
    from desktop_env import desktop_env

    desktop_env.create_vm_manager_and_provider = lambda *_, **__: (provider, provider)
    ours, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    exec(sys.argv[0], vars(sys.modules["__main__"]))
