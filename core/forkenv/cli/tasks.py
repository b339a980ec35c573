"""Say which tasks of a folder load, or start, and why the others do not."""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.records import is_run_folder
from forkenv.engine.opening import from_config
from forkenv.kit.arguments import add_manifest_arguments, overrides_from
from forkenv.manifest.formats import is_foreign_task, list_tasks
from forkenv.plumbing.errors import ForkenvError, ManifestError

_EXAMPLES_SHOWN = 3
_NAMES_SHOWN = 12
# How a message starts: the file, and then the keys that lead to the place in it.
_PLACE = re.compile(r"^(?:.*?\.\w+|overrides): (?:[\w.\[\]]+: )*")
_QUOTED_NAME = re.compile(r'"[\w.-]+"')


@attrs.define
class _Cause:
    """One reason. Messages that differ only in a name that they quote count as one."""

    tasks: list[str] = attrs.field(factory=list)
    names: list[str] = attrs.field(factory=list)


@attrs.define
class _Report:
    started: bool
    runnable: list[str] = attrs.field(factory=list)
    refused: list[str] = attrs.field(factory=list)
    refusals: dict[str, _Cause] = attrs.field(factory=dict)
    warnings: dict[str, _Cause] = attrs.field(factory=dict)


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    parser.add_argument("--start", action="store_true", help="also reset each task's world")
    parser.add_argument("--json", action="store_true", help="print every task and cause as JSON")


def run(arguments: argparse.Namespace) -> int:
    root, overrides = Path(arguments.manifest).expanduser(), overrides_from(arguments)
    report = _Report(arguments.start)
    for manifest in list(_manifests(root)) or [root]:  # For the root, the refusal says why.
        label = manifest.name if manifest == root else str(manifest.relative_to(root))
        try:
            task_ids = list_tasks(manifest)
        except ManifestError as error:
            if manifest == root:
                raise
            report.refused.append(label)
            _note(report.refusals, str(error), label)
            continue
        for task_id in task_ids:
            name = (
                label if manifest.is_file() or is_foreign_task(manifest) else f"{label}: {task_id}"
            )
            _try(report, name, manifest, task_id, overrides)
    print(json.dumps(attrs.asdict(report), indent=2) if arguments.json else _text(report))
    return 1 if report.refused else 0


def _manifests(path: Path) -> Iterator[Path]:
    """A folder with an `env` file, or with a foreign task, is one whole. Any other is searched."""
    is_whole = path.is_dir() and (any(path.glob("env.*")) or is_foreign_task(path))
    if path.is_dir() and not (is_whole and _is_claimed(path)):
        children = [child for child in sorted(path.iterdir()) if _may_hold_tasks(child)]
        within = [manifest for child in children for manifest in _manifests(child)]
        if within:
            yield from within
            return
    if _is_claimed(path):
        yield path


def _may_hold_tasks(path: Path) -> bool:
    if path.name.startswith(".") or path.name == "pyproject.toml":
        return False
    return not (path.is_dir() and (path.is_symlink() or is_run_folder(path)))


def _is_claimed(path: Path) -> bool:
    if path.suffix.lower() == ".toml" or (path / "env.toml").is_file():
        return True  # Even if it is too broken to list its tasks.
    try:
        list_tasks(path)
    except ManifestError:
        return False
    return True


def _try(
    report: _Report, name: str, manifest: Path, task_id: str, overrides: Mapping[str, Any]
) -> None:
    try:
        with (
            _collecting_warnings() as warnings,
            from_config(manifest, task_id, overrides, record=False) as env,
        ):
            if report.started:
                env.reset()
    except ForkenvError as error:
        report.refused.append(name)
        _note(report.refusals, str(error), name)
        return
    report.runnable.append(name)
    for warning in warnings:
        _note(report.warnings, warning, name)


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextlib.contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Keeps them from being printed, once for each task."""
    collector, root = _Collector(), logging.getLogger()
    printers, root.handlers = root.handlers, [collector]
    try:
        yield collector.messages
    finally:
        root.handlers = printers


def _note(causes: dict[str, _Cause], message: str, task: str) -> None:
    for reason in _reasons(message):
        quoted = _QUOTED_NAME.search(reason)
        general = _QUOTED_NAME.sub("NAME", reason, count=1)
        cause = causes.setdefault(general, _Cause())
        if task not in cause.tasks[-1:]:
            cause.tasks.append(task)
        if quoted and quoted[0] not in cause.names:
            cause.names.append(quoted[0])


def _reasons(message: str) -> list[str]:
    """Each line is a reason, less its place. In a list, each item is one, under the heading."""
    lines = message.splitlines()
    items = [line.strip() for line in lines if line.startswith("  ")]
    if items and lines[0].endswith(":"):
        return [f"{_PLACE.sub('', lines[0])} {item}" for item in items]
    return [_PLACE.sub("", line) for line in lines if line.strip()]


def _text(report: _Report) -> str:
    total = len(report.runnable) + len(report.refused)
    checked = "start." if report.started else "load. None was started: --start tries that."
    lines = [f"{len(report.runnable)} of {total} tasks {checked}"]
    for heading, causes in (("Refused", report.refusals), ("Warnings", report.warnings)):
        if causes:
            lines += ["", f"{heading}:"]
        for reason, cause in sorted(causes.items(), key=lambda pair: -len(pair[1].tasks)):
            lines += _cause_lines(reason, cause)
    return "\n".join(lines)


def _cause_lines(reason: str, cause: _Cause) -> list[str]:
    if len(cause.names) == 1:
        reason = reason.replace("NAME", cause.names[0], 1)
    lines = [f"{len(cause.tasks):5}  {reason}"]
    if len(cause.names) > 1:
        lines.append(f"       NAME: {_some(cause.names, _NAMES_SHOWN)}")
    return [*lines, f"       in: {_some(cause.tasks, _EXAMPLES_SHOWN)}"]


def _some(names: list[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown}, and {len(names) - most} more" if len(names) > most else shown
