"""A task's `verifier.py`: read before anything starts, and run in a process of its own."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import VerifierError
from forkenv.kit import Disconnected, NoReply, PeerProcess, RemoteError, python_environment
from forkenv_gym_anything import vlm
from forkenv_gym_anything.specs import Table

_VLM = "gym_anything.vlm"
_TIMEOUT_S = 1800


@attrs.frozen
class Program:
    """`reference` is "file.py::function" beside the task, or an installed "module:function"."""

    reference: str
    task_dir: Path
    env_dir: Path

    def problems(self) -> Iterator[str]:
        file = self._file
        if file is None:
            if ":" not in self.reference or not self._can_import(self.reference.split(":")[0]):
                yield f'"{self.reference}" is not "file.py::function" or an installed function'
            return
        try:
            tree = ast.parse(file.read_bytes(), str(file))
        except (OSError, SyntaxError) as error:
            yield f"cannot read the verifier: {error}"
            return
        nodes = list(ast.walk(tree))
        names = {getattr(node, key, None) for node in nodes for key in ("name", "asname", "id")}
        if self._function not in names:
            yield f'{file.name} has no "{self._function}"'
        # Only plain top-level imports: one inside a `try` is optional, by the verifier's own word.
        for node in tree.body:
            for wanted in _imported_by(node):
                if not self._can_import(wanted):
                    yield f"{file.name} imports {wanted}, which is not installed here"

    def is_stub(self) -> bool:
        """Whether every `return` of the function says, in so many words, that the task passed."""
        if self._file is None:
            return False
        nodes = [
            node
            for function in ast.parse(self._file.read_bytes()).body
            if isinstance(function, ast.FunctionDef) and function.name == self._function
            for node in ast.walk(function)
        ]
        if any(isinstance(node, ast.Assert | ast.Raise) for node in nodes):
            return False  # To Gym Anything, an exception is a failure.
        returns = [node for node in nodes if isinstance(node, ast.Return)]
        return bool(returns) and all(_says_passed(node.value) for node in returns)

    def mentions(self, word: str) -> bool:
        return self._file is not None and word.encode() in self._file.read_bytes()

    def run(self, helpers: Mapping[str, Callable[..., Any]], *arguments: Table) -> Table:
        """Verifiers print, and change the import path and the logging, so ours are kept apart."""
        source = str(self._file or self.reference.split(":")[0])
        process = PeerProcess(
            [sys.executable, "-P", "-m", "forkenv_gym_anything.verifier_process"],
            helpers,
            stdout=2,  # Our standard output may be a command's JSON.
            env=python_environment(),
        )
        try:
            outcome: Table = process.peer.call(
                "verify", source, self._function, self._folders, *arguments, timeout=_TIMEOUT_S
            )
        except RemoteError as error:
            raise VerifierError(f"{error.kinds[0]}: {error}") from None
        except Disconnected:
            raise VerifierError(f"its process ended with status {process.child.wait()}") from None
        except NoReply:
            raise VerifierError(f"it did not end within {_TIMEOUT_S} s") from None
        finally:
            process.close(grace=0)
        return outcome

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

    def _can_import(self, dotted: str) -> bool:
        if dotted == _VLM or dotted.removeprefix(f"{_VLM}.") in (*vlm.HELPERS, "query_vlm"):
            return True
        top = dotted.split(".")[0]
        if not top:
            return False
        is_local = importlib.machinery.PathFinder.find_spec(top, self._folders) is not None
        return is_local or top in sys.modules or importlib.util.find_spec(top) is not None


def _says_passed(value: ast.expr | None) -> bool:
    if not isinstance(value, ast.Dict):
        return False
    return any(
        key is not None and (ast.unparse(key), ast.unparse(item)) == ("'passed'", "True")
        for key, item in zip(value.keys, value.values, strict=True)
    )


def _imported_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []
