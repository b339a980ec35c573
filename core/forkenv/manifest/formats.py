"""From a path to a `Document`, through the task format that claims the path."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.contract.task_format import TaskFormat
from forkenv.manifest.document import Document
from forkenv.plumbing.errors import ManifestError, PluginError, expect_argument, suggest
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.plumbing.reference import call_by_name


def list_tasks(path: str | os.PathLike[str]) -> list[str]:
    """The ids of the tasks in a manifest file or folder."""
    task_format, absolute = _claim(path)
    return list(task_format.tasks(absolute))


def is_foreign_task(folder: Path) -> bool:
    """Whether it has a task.toml of another system's. All else in it then belongs to that task."""
    file = folder / "task.toml"
    return file.is_file() and not hasattr(_claim(file)[0], "may_be_foreign")


def read_document(
    path: str | os.PathLike[str], task_id: str | None, overrides: Mapping[str, Any] | None = None
) -> Document:
    expect_argument(overrides, Mapping | None, "overrides is a nested dict")
    task_format, absolute = _claim(path)
    has_task = getattr(task_format, "has_task", None)
    if task_id is None or not (has_task and has_task(absolute, task_id)):
        task_id = _chosen(path, task_format.tasks(absolute), task_id)
    layers = call_by_name(task_format.load, {"overrides": overrides or {}}, absolute, task_id)
    return functools.reduce(Document.with_layer, layers, Document()).with_overrides(overrides)


def _chosen(path: object, tasks: Sequence[str], task_id: str | None) -> str:
    if task_id is None and len(tasks) != 1:
        raise ManifestError(f"{path} has {len(tasks)} tasks; choose one: {', '.join(tasks)}")
    if task_id is not None and task_id not in tasks:
        raise ManifestError(f'{path} has no task "{task_id}". {suggest(task_id, tasks)}')
    return tasks[0] if task_id is None else task_id


def _claim(path: str | os.PathLike[str]) -> tuple[TaskFormat, Path]:
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    if not absolute.exists():
        raise ManifestError(f"{path}: no such file or folder")
    unusable, unless_claimed = [], None
    # Ours goes first, so that reading a manifest imports no other format.
    for name in sorted(plugin_names("formats"), key=lambda name: name != "toml"):
        try:
            task_format: TaskFormat = load_plugin("formats", name)()
        except PluginError as error:
            unusable.append(f"\n{error}")
            continue
        if not task_format.claims(absolute):
            continue
        may_be_foreign = getattr(task_format, "may_be_foreign", None)
        if not (may_be_foreign and may_be_foreign(absolute)):
            return task_format, absolute
        unless_claimed = task_format
    if unless_claimed:
        return unless_claimed, absolute
    raise ManifestError(
        f"{path} is not a .toml file or a folder with an env.toml or a task.toml, and no other"
        f" task format ({', '.join(plugin_names('formats'))}) claims it.{''.join(unusable)}"
    )
