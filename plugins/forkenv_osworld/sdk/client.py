"""OSWorld's SDK, `desktop-env`, in a process of its own.

It is not one of our extras: it brings gigabytes of libraries, and one that breaks python-xlib. So
the user installs it for another interpreter, and names that in the option `sdk_python`.
"""

from __future__ import annotations

import ast
import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

import attrs

from forkenv import DriverError, RequirementError
from forkenv.kit import Disconnected, GuestCode, PeerProcess, RemoteError

HOW_TO_INSTALL = (
    "pip install desktop-env in a virtual environment of its own, and name its Python in the"
    " option sdk_python"
)
_STOP_VM_S = 900.0  # It may first have to finish starting.
Kind = Literal["step", "getter", "metric"]
_SOURCES: dict[Kind, tuple[str, str]] = {
    "step": ("controllers/setup.py", "_{}_setup"),
    "getter": ("evaluators/getters/__init__.py", "get_{}"),
    "metric": ("evaluators/metrics/__init__.py", "{}"),
}
_PRINT_FOLDER = (
    "import importlib.util\n"
    "spec = importlib.util.find_spec('desktop_env')\n"
    "print(spec.submodule_search_locations[0] if spec else '')"
)


@attrs.frozen
class Installation:
    """The SDK as one interpreter has it, if it does. None stands for our own interpreter."""

    python: str | None = None

    @property
    def program(self) -> str:
        return os.path.expanduser(self.python or sys.executable)

    @property
    def exists(self) -> bool:
        return _folder(self.program) is not None

    def has(self, kind: Kind, name: str) -> bool:
        """Read from its source, since importing it takes many seconds."""
        folder = _folder(self.program)
        file, pattern = _SOURCES[kind]
        return folder is not None and pattern.format(name) in _names_in(folder / file)


@functools.cache
def _folder(python: str) -> Path | None:
    try:
        ran = subprocess.run([python, "-c", _PRINT_FOLDER], capture_output=True, text=True)
    except OSError as error:
        raise RequirementError(f"sdk_python: cannot run {python}: {error.strerror}") from None
    if ran.returncode:
        raise RequirementError(f"sdk_python: {python} failed: {ran.stderr.strip()[-300:]}")
    return Path(ran.stdout.strip()) if ran.stdout.strip() else None


@functools.cache
def _names_in(file: Path) -> set[str]:
    nodes = ast.walk(ast.parse(file.read_bytes()))
    return {node.name for node in nodes if isinstance(node, ast.alias | ast.FunctionDef)}


@attrs.frozen(repr=False)
class Fetched:
    """What one of the SDK's getters returned. It stays in that process, for the next metric."""

    number: int
    text: str

    def __repr__(self) -> str:
        return self.text


class Sdk:
    """The running process. The calls are the methods of `SdkServer` in `server.py`."""

    def __init__(self, installation: Installation, owns_a_vm: bool = False) -> None:
        """One that `owns_a_vm` outlives us if we are killed, until it has stopped the VM."""
        code = GuestCode("forkenv_osworld.sdk.server", uses=("Channel", "Peer"))
        mode = "owns-a-vm" if owns_a_vm else "attached"
        # Those marks would have it killed along with a batch's worker.
        unmarked = {k: v for k, v in os.environ.items() if not k.startswith("FORKENV_OWNER_")}
        self._grace_s = _STOP_VM_S if owns_a_vm else 2.0
        self._process = PeerProcess(
            [installation.program, "-u", "-c", code.as_text(), mode],
            stdout=2,  # It prints, and our output may be JSON.
            mark=not owns_a_vm,
            env=unmarked if owns_a_vm else None,
        )

    def call(self, name: str, *arguments: Any) -> Any:
        try:
            return self._process.peer.call(name, *arguments)
        except RemoteError as error:
            raise DriverError(
                f"OSWorld's SDK failed in {name}: {error.kinds[0]}: {error}"
            ) from None
        except Disconnected:
            status = self._process.child.wait()
            raise DriverError(f"OSWorld's SDK ended with status {status}") from None

    def get(self, config: dict[str, Any], folder: Path) -> Fetched:
        return Fetched(*self.call("get", config, str(folder)))

    def run_metric(self, name: str, values: list[Any], options: dict[str, Any]) -> float:
        given = [{"fetched": v.number} if isinstance(v, Fetched) else {"value": v} for v in values]
        return float(self.call("run_metric", name, given, options))

    def close(self) -> None:
        self._process.close(self._grace_s)
