"""An OSWorld task file, or a folder of them, as a manifest."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import ManifestError
from forkenv.kit import Invalid, Layer, get_path, structure, unstructure
from forkenv_osworld import capability
from forkenv_osworld.context import LocalName
from forkenv_osworld.evaluation.evaluator import Evaluator, Instruction, Table, without_comments
from forkenv_osworld.evaluation.getters import GETTERS, CacheFile, Files, native_getter
from forkenv_osworld.sdk.client import HOW_TO_INSTALL, Installation, Kind
from forkenv_osworld.steps import STEPS, Execute

log = logging.getLogger(__name__)

_WISHES = {"proxy": "to be reached through a proxy", "fixed_ip": "a fixed public address"}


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

    def load(
        self, path: Path, task_id: str, overrides: Mapping[str, Any] | None = None
    ) -> list[Layer]:
        file = _files(path)[task_id]
        translation = _Translation(file, _sdk_named_in(overrides or {}))
        return [Layer(file, translation.manifest(task_id), literal=True)]


def _sdk_named_in(overrides: Mapping[str, Any]) -> Installation:
    """Drivers without the option, on which the SDK's metrics work too, have it in the metadata."""
    for place in ("task.metadata.sdk_python", "environment.options.sdk_python"):
        with contextlib.suppress(LookupError):
            if python := get_path(overrides, place):
                return Installation(str(python))
    return Installation()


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

    def __init__(self, file: Path, sdk: Installation) -> None:
        self._file, self._sdk = file, sdk
        self._problems: list[str] = []
        self._capabilities = {"visual_observation", "pointer_action", "keyboard_action", "shell"}
        self._local_files: set[str] = set()

    def manifest(self, task_id: str) -> dict[str, Any]:
        try:
            raw = structure(json.loads(self._file.read_bytes()), Table)
            if isinstance(raw.get("evaluator"), dict):
                raw["evaluator"] = without_comments(raw["evaluator"])
            known = attrs.fields_dict(_TaskFile)
            task = structure({key: raw[key] for key in raw if key in known}, _TaskFile)
        except (ValueError, RecursionError) as error:
            raise ManifestError(f"{self._file}: not an OSWorld task: {error}") from None
        setup: list[Table] = []
        for index, step in enumerate(task.config):
            # What makes a task infeasible is often what makes a command of its set-up fail.
            setup += self._setup(f"config[{index}]", step, may_fail=task.evaluator.is_infeasible)
        self._check_evaluator(task.evaluator)
        if self._problems:
            raise ManifestError("\n".join(f"{self._file}: {line}" for line in self._problems))
        for key, wish in _WISHES.items():
            if getattr(task, key):
                log.warning("%s: its sites expect %s (%s), and may refuse.", self._file, wish, key)
        judge = {"type": "python", "function": "forkenv_osworld.evaluation:evaluate"}
        return {
            "environment": {"driver": "osworld"},
            "task": {
                "id": task_id,
                "instruction": task.instruction,
                "required_capabilities": sorted(self._capabilities),
                "actions": task.forkenv.actions,
                "setup": setup,
                "verify": [{"name": "evaluator", **judge, "args": {"evaluator": raw["evaluator"]}}],
                "metadata": {key: value for key, value in raw.items() if key not in known},
            },
        }

    def _setup(self, where: str, step: Instruction, may_fail: bool) -> Iterator[Table]:
        if step.type != "upload_file":
            self._check_step(where, step)
            arguments = unstructure(step) | {"may_fail": may_fail}
            yield {"python": "forkenv_osworld.steps:set_up", "args": arguments}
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

    def _need_sdk(self, where: str, kind: Kind, name: str) -> None:
        if not self._sdk.exists:
            why = f"is not built in, and needs OSWorld's SDK: {HOW_TO_INSTALL}"
            self._problems.append(f'{where}: the {kind} "{name}" {why}')
        elif not self._sdk.has(kind, name):
            self._problems.append(f'{where}: neither forkenv nor the SDK has a {kind} "{name}"')
        elif kind != "metric":
            self._capabilities.add(capability.NAME)

    @contextlib.contextmanager
    def _checking(self, where: str) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self._problems.append(f"{where}: {error}")
