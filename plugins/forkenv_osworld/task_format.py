"""An OSWorld task file, or a folder of them, as a manifest."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from forkenv import ManifestError
from forkenv.kit import Invalid, Layer, structure, unstructure
from forkenv_osworld import capability, sdk
from forkenv_osworld.context import LocalName
from forkenv_osworld.evaluation import Evaluator, Instruction, Table
from forkenv_osworld.getters import GETTERS, CacheFile, Files, native_getter
from forkenv_osworld.steps import STEPS, Execute

_NEEDS = {
    "proxy": "its sites are reached through a proxy",
    "fixed_ip": "its sites expect a fixed public address",
}


@attrs.frozen
class _Ours:
    actions: tuple[Table, ...] = ()


@attrs.frozen
class _TaskFile:
    instruction: str
    evaluator: Evaluator
    config: tuple[Instruction, ...] = ()
    proxy: bool = False
    fixed_ip: bool = False
    forkenv: _Ours = _Ours()


@attrs.frozen
class _Upload:
    local_path: LocalName
    path: str


@attrs.frozen
class _Uploads:
    files: tuple[_Upload, ...]


class OSWorldFormat:
    def claims(self, path: Path) -> bool:
        return bool(_files(path))

    def tasks(self, path: Path) -> list[str]:
        return list(_files(path))

    def load(self, path: Path, task_id: str) -> list[Layer]:
        file = _files(path)[task_id]
        return [Layer(file, _Translation(file).manifest(task_id), literal=True)]


def _files(path: Path) -> dict[str, Path]:
    """OSWorld names each file after its task's id, in a folder for each application."""
    candidates = [*path.glob("*.json"), *path.glob("*/*.json")] if path.is_dir() else [path]
    return {
        file.stem: file
        for file in sorted(candidates)
        if file.suffix == ".json" and file.is_file() and b'"evaluator"' in file.read_bytes()
    }


class _Translation:
    """Gathers all that stands in the way of a task, so that one message names it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._problems: list[str] = []
        self._capabilities = {"visual_observation", "pointer_action", "keyboard_action", "shell"}
        self._local_files: set[str] = set()

    def manifest(self, task_id: str) -> dict[str, Any]:
        try:
            raw = structure(json.loads(self._file.read_bytes()), Table)
            known = attrs.fields_dict(_TaskFile)
            task = structure({key: raw[key] for key in raw if key in known}, _TaskFile)
        except (ValueError, RecursionError) as error:
            raise ManifestError(f"{self._file}: not an OSWorld task: {error}") from None
        setup = [s for i, step in enumerate(task.config) for s in self._setup(f"config[{i}]", step)]
        self._check_evaluator(task.evaluator)
        if self._problems:
            raise ManifestError("\n".join(f"{self._file}: {line}" for line in self._problems))
        judge = {"type": "python", "function": "forkenv_osworld.evaluation:evaluate"}
        return {
            "environment": {"driver": "osworld"},
            "task": {
                "id": task_id,
                "instruction": task.instruction,
                "required_capabilities": sorted(self._capabilities),
                "needs": {name: what for name, what in _NEEDS.items() if getattr(task, name)},
                "actions": task.forkenv.actions,
                "setup": setup,
                "verify": [{"name": "evaluator", **judge, "args": {"evaluator": raw["evaluator"]}}],
                "metadata": {key: value for key, value in raw.items() if key not in known},
            },
        }

    def _setup(self, where: str, step: Instruction) -> Iterator[Table]:
        if step.type != "upload_file":
            self._check_step(where, step)
            yield {"python": "forkenv_osworld.steps:set_up", "args": unstructure(step)}
            return
        # OSWorld names files from the root of its checkout. A task gets none but its collection's.
        parents = self._file.resolve().parents
        collection = next((p for p in parents if p.name == "evaluation_examples"), parents[0])
        with self._checking(where):
            for file in structure(step.parameters, _Uploads).files:
                sources = [(p / file.local_path).resolve() for p in (parents[0], collection.parent)]
                if found := [s for s in sources if s.is_relative_to(collection) and s.is_file()]:
                    yield {"copy": found[0], "to": file.path}
                else:
                    self._problems.append(f"{where}: {collection} has no file {file.local_path}")

    def _check_step(self, where: str, step: Instruction) -> None:
        if step.type not in STEPS:
            self._need_sdk(where, "step", step.type)
            return
        with self._checking(where):
            native = structure(step.parameters, STEPS[step.type])
            if isinstance(native, Execute) and where.startswith("evaluator"):
                self._local_files.update(filter(None, (native.stdout, native.stderr)))

    def _check_evaluator(self, evaluator: Evaluator) -> None:
        for index, step in enumerate(() if evaluator.is_infeasible else evaluator.postconfig):
            self._check_step(f"evaluator.postconfig[{index}]", step)
        for check in evaluator.checks():
            if not check.is_native:
                self._need_sdk("evaluator.func", "metric", check.metric)
            for side, getter in zip(("result", "expected"), check.getters, strict=False):
                self._check_getter(f"evaluator.{side}", getter)

    def _check_getter(self, where: str, config: Table) -> None:
        if config["type"] not in GETTERS:
            self._need_sdk(where, "getter", config["type"])
            return
        with self._checking(where):
            getter = native_getter(config)
            self._local_files.update(getter.names if isinstance(getter, Files) else ())
            if isinstance(getter, CacheFile) and getter.path not in self._local_files:
                why = f"no postconfig command or earlier getter writes {getter.path}"
                self._problems.append(f"{where}: {why}")

    def _need_sdk(self, where: str, kind: sdk.Kind, name: str) -> None:
        if not sdk.is_installed():
            why = f"is not built in, and needs OSWorld's SDK: {sdk.HOW_TO_INSTALL}"
            self._problems.append(f'{where}: the {kind} "{name}" {why}')
        elif not sdk.has(kind, name):
            self._problems.append(f'{where}: neither forkenv nor the SDK has a {kind} "{name}"')
        elif kind != "metric":
            self._capabilities.add(capability.NAME)

    @contextlib.contextmanager
    def _checking(self, where: str) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self._problems.append(f"{where}: {error}")
