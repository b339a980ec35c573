"""A task's `verifier.py`, which runs in a process of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import VerifierError
from forkenv.kit import Disconnected, NoReply, PeerProcess, RemoteError, python_environment
from forkenv_gym_anything.specs import Table

_TIMEOUT_S = 1800
_REHEARSAL_TIMEOUT_S = 120
_rehearsed: dict[str, Table] = {}
"""What rehearsals have shown, since a batch loads a task again for every episode."""


@attrs.frozen
class Program:
    """`reference` is "file.py::function" beside the task, or an installed "module:function"."""

    reference: str
    task_dir: Path
    env_dir: Path

    def is_stub(self, task_info: Table) -> bool:
        """Whether it passes an empty episode without asking anything of the world.

        Raises `VerifierError` if it cannot be loaded.
        """
        return bool(self._rehearse(task_info)["is_stub"])

    def missing_libraries(self, task_info: Table) -> list[str]:
        """Those that it tried in vain to import for an empty episode."""
        return list(self._rehearse(task_info)["missing"])

    def _rehearse(self, task_info: Table) -> Table:
        if ":" not in self.reference:
            raise VerifierError('it is not "file.py::function" or an installed function')
        key = repr((self, task_info, self._source()))
        if key not in _rehearsed:
            _rehearsed[key] = self._call("rehearse", {}, _REHEARSAL_TIMEOUT_S, task_info)
        return _rehearsed[key]

    def mentions(self, word: str) -> bool:
        return word.encode() in self._source()

    def run(self, helpers: Mapping[str, Callable[..., Any]], *arguments: Table) -> Table:
        outcome: Table = self._call("verify", helpers, _TIMEOUT_S, *arguments)
        return outcome

    def _source(self) -> bytes:
        try:
            return self._file.read_bytes() if self._file else b""
        except OSError as error:
            raise VerifierError(f"cannot read the verifier: {error}") from None

    def _call(
        self,
        name: str,
        helpers: Mapping[str, Callable[..., Any]],
        timeout_s: int,
        *arguments: Table,
    ) -> Any:
        """Verifiers print, and change the import path and the logging, so ours are kept apart."""
        source = str(self._file or self.reference.split(":")[0])
        process = PeerProcess(
            [sys.executable, "-P", "-m", "forkenv_gym_anything.verifier_process"],
            helpers,
            stdout=2,  # Our standard output may be a command's JSON.
            env=python_environment(),
        )
        try:
            return process.peer.call(
                name, source, self._function, self._folders, *arguments, timeout=timeout_s
            )
        except RemoteError as error:
            raise VerifierError(f"{error.kinds[0]}: {error}") from None
        except Disconnected:
            raise VerifierError(f"its process ended with status {process.child.wait()}") from None
        except NoReply:
            raise VerifierError(f"it did not end within {timeout_s} s") from None
        except OSError as error:  # These cross as themselves.
            raise VerifierError(f"{type(error).__name__}: {error}") from None
        finally:
            process.close(grace=0)

    @property
    def _file(self) -> Path | None:
        name, is_file, _ = self.reference.partition("::")
        return self.task_dir / name if is_file else None

    @property
    def _function(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def _folders(self) -> list[str]:
        """Those that it may import from."""
        folders = self.task_dir, self.task_dir.parent, self.env_dir, self.env_dir / "utils"
        return list(map(str, folders))
