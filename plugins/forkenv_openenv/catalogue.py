"""What a server offers: the manifest's tasks, and the runs below its folder."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from forkenv import Env, InputError, Run, from_config, list_tasks, load_run
from forkenv.kit import json_schema, suggest


class BadRequest(InputError):
    """What a client asked for cannot be done. The message is safe to send to it."""


@attrs.frozen
class ServedTask:
    """One task, as the preflight found it."""

    conditions: list[str]
    modalities: tuple[str, ...]
    action_types: Mapping[str, type]


class Catalogue:
    """Constructing it checks every task, so that a broken one is found before any client comes."""

    def __init__(self, manifest: str, overrides: dict[str, Any], out: Path) -> None:
        self.name = Path(manifest).absolute().stem
        self.out = out.expanduser().resolve()
        if self.out.is_file() or (self.out / "run.json").exists():
            raise InputError(f"--out must be a folder for many runs, and {out} is not one")
        self._manifest, self._overrides = manifest, overrides
        self.tasks: dict[str, ServedTask] = {}
        self._task_on: dict[str, str] = {}
        """For each different machine, a task that runs on it."""
        for task in list_tasks(manifest):
            with from_config(manifest, task, overrides, record=False) as env:
                seen = (*env.modalities, "messages") if env.actors else env.modalities
                self.tasks[task] = ServedTask(list(env.conditions), seen, env.action_types)
                machine = env.manifest["environment"].get("machine", "local")
                if machine not in ("local", {"type": "local"}):
                    self._task_on.setdefault(repr(machine), task)

    def start_each_machine(self) -> None:
        """The first start may build an image, which takes longer than OpenEnv's client waits."""
        for task in self._task_on.values():
            print(f"preparing the machine of {task}", file=sys.stderr, flush=True)
            with from_config(self._manifest, task, self._overrides, record=False) as env:
                env.reset(env.task.seed)

    def choose_task(self, task: str | None) -> str:
        if task is None and len(self.tasks) == 1:
            return next(iter(self.tasks))
        if task is None:
            raise BadRequest(f"reset needs a task, one of: {', '.join(self.tasks)}")
        if task not in self.tasks:
            raise BadRequest(f'there is no task "{task}". {suggest(task, self.tasks)}')
        return task

    def check_condition(self, task: str, condition: str | None) -> None:
        known = self.tasks[self.choose_task(task)].conditions
        if condition is not None and condition not in known:
            raise BadRequest(f'there is no condition "{condition}". {suggest(condition, known)}')

    def new_env(self, task: str, condition: str | None) -> Env:
        return from_config(
            self._manifest,
            task,
            self._overrides,
            condition=condition,
            fast_io=True,
            record=True,
            out=self.new_folder(task),
        )

    def new_folder(self, task: str) -> Path:
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", task)[:80]
        return self.out / f"{plain}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(6).hex()}"

    def name_of(self, run_dir: Path) -> str:
        return run_dir.relative_to(self.out).as_posix()

    def find_run(self, name: str) -> Run:
        """A run outside the folder is refused in the same words as one that does not exist."""
        try:
            path = (self.out / name).resolve()
            found = path.is_relative_to(self.out) and (path / "run.json").is_file()
        except (OSError, ValueError, RuntimeError):  # Too long, a NUL in it, or a loop of links.
            found = False
        if not found or Path(name).is_absolute() or ".." in Path(name).parts:
            raise BadRequest(f"there is no run {name!r} in the server's folder")
        return load_run(path)

    def schemas(self) -> dict[str, Any]:
        """OpenEnv's `/schema`, which covers every task."""
        tasks = self.tasks.values()
        actions = {name: cls for task in tasks for name, cls in task.action_types.items()}
        one_action = {"anyOf": [_tagged(name, cls) for name, cls in actions.items()]}
        seen: dict[str, Any] = {name: {} for task in tasks for name in task.modalities}
        seen |= {"instruction": {"type": "string"}, "metadata": {"type": "object"}}
        state = {"episode_id": {"type": ["string", "null"]}, "step_count": {"type": "integer"}}
        return {
            "action": {
                "type": "object",
                "properties": {"actions": {"type": "array", "items": one_action}},
                "required": ["actions"],
            },
            "observation": {"type": "object", "properties": seen},
            "state": {"type": "object", "properties": state},
        }


def _tagged(name: str, cls: type) -> dict[str, Any]:
    schema = json_schema(cls)
    properties = {"type": {"const": name}, **schema["properties"]}
    return schema | {"properties": properties, "required": ["type", *schema["required"]]}
