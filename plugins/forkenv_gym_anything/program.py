"""A task's `verifier.py`: read before anything starts, and run on this machine at the end."""

from __future__ import annotations

import ast
import contextlib
import importlib.machinery
import importlib.util
import pkgutil
import sys
import threading
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from forkenv_gym_anything import vlm

_VLM = "gym_anything.vlm"
_importing = threading.Lock()


@attrs.frozen
class Program:
    """`reference` is "file.py::function" beside the task, or an installed "module:function"."""

    reference: str
    task_dir: Path
    env_dir: Path

    def problems(self) -> Iterator[str]:
        file, name = self._file, self.reference.rpartition(":")[2]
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
        if name not in names:
            yield f'{file.name} has no "{name}"'
        # Only plain top-level imports: one inside a `try` is optional, by the verifier's own word.
        for node in tree.body:
            for wanted in _imported_by(node):
                if not self._can_import(wanted):
                    yield f"{file.name} imports {wanted}, which is not installed here"

    def mentions(self, word: str) -> bool:
        return bool(
            self._file and self._file.is_file() and word.encode() in self._file.read_bytes()
        )

    def call(self, offered_as_module: dict[str, Any], *arguments: Any) -> Any:
        with _importing, self._imports(offered_as_module), contextlib.redirect_stdout(sys.stderr):
            if self._file is None:
                return pkgutil.resolve_name(self.reference)(*arguments)
            module = sys.modules["task_verifier"] = types.ModuleType("task_verifier")
            module.__file__ = str(self._file)
            code = compile(self._file.read_bytes(), self._file, "exec", dont_inherit=True)
            exec(code, vars(module))
            return getattr(module, self.reference.rpartition(":")[2])(*arguments)

    @property
    def _file(self) -> Path | None:
        name, is_file, _ = self.reference.partition("::")
        return self.task_dir / name if is_file else None

    @property
    def _search_path(self) -> list[str]:
        folders = self.task_dir, self.task_dir.parent, self.env_dir, self.env_dir / "utils"
        return list(map(str, folders))

    def _can_import(self, dotted: str) -> bool:
        top = dotted.split(".")[0]
        if dotted == _VLM or dotted.removeprefix(f"{_VLM}.") in vlm.HELPERS:
            return True
        local = importlib.machinery.PathFinder.find_spec(top, self._search_path)
        return bool(top and (local or top in sys.modules or importlib.util.find_spec(top)))

    @contextlib.contextmanager
    def _imports(self, helpers: dict[str, Any]) -> Iterator[None]:
        """Lets it import from its folders and from `gym_anything.vlm`, and forgets both after."""
        offered = {}
        if importlib.util.find_spec("gym_anything") is None:
            offered = {name: types.ModuleType(name) for name in ("gym_anything", _VLM)}
            vars(offered[_VLM]).update(helpers)
            vars(offered["gym_anything"]).update(vlm=offered[_VLM], __path__=[])
        path, before = list(sys.path), set(sys.modules)
        sys.path[:0] = self._search_path
        sys.modules.update(offered)
        try:
            yield
        finally:
            # Each environment has a `utils` of its own.
            ours = [n for n in sys.modules.keys() - before if n in offered or self._is_local(n)]
            sys.path[:] = path
            for name in ours:
                del sys.modules[name]

    def _is_local(self, name: str) -> bool:
        known = getattr(sys.modules[name], "__dict__", {})
        places = [known.get("__file__"), *known.get("__path__", ())]
        inside = [p for p in map(Path, filter(None, places)) if p.is_relative_to(self.env_dir)]
        return any("site-packages" not in place.parts for place in inside)


def _imported_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []
