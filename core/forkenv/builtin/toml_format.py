"""Our own task format: one TOML file, or a folder with `env.toml` and `tasks/ID.toml`."""

from __future__ import annotations

import logging
from pathlib import Path

import tomli

from forkenv.contract.task_format import Layer
from forkenv.plumbing.errors import ManifestError, brief
from forkenv.plumbing.files import read_task_file

_log = logging.getLogger(__name__)


class TomlFormat:
    def claims(self, path: Path) -> bool:
        return _manifest(path).is_file() if path.is_dir() else path.suffix.lower() == ".toml"

    def may_be_foreign(self, path: Path) -> bool:
        """Other systems have a task.toml too, which names no driver."""
        file = _manifest(path)
        if file.name != "task.toml" or not file.is_file():
            return False
        try:
            environment = _read(file).data.get("environment")
        except ManifestError:
            return True
        return not (isinstance(environment, dict) and "driver" in environment)

    def tasks(self, path: Path) -> list[str]:
        return list(_files_by_task(path))

    def has_task(self, path: Path, task_id: str) -> bool:
        return _files_of(path, task_id) is not None

    def load(self, path: Path, task_id: str) -> list[Layer]:
        *shared, own = map(_read, _files_of(path, task_id) or ())
        return [*shared, Layer(own.file, {"task": {"id": task_id}}), own]


def _manifest(path: Path) -> Path:
    """A folder stands for its env.toml or, without one, its task.toml."""
    if not path.is_dir():
        return path
    return path / ("env.toml" if (path / "env.toml").is_file() else "task.toml")


def _files_of(path: Path, task_id: str) -> list[Path] | None:
    """Without a listing where it can, since each task of a large folder is loaded in turn."""
    file = _manifest(path)
    own = file.parent / "tasks" / f"{task_id}.toml"
    if file.name == "env.toml" and own.stem == task_id and own.is_file():
        return [file, own]
    return _files_by_task(path).get(task_id)


def _files_by_task(path: Path) -> dict[str, list[Path]]:
    file = _manifest(path)
    if file.name == "env.toml" and (tasks := _task_files(file.parent / "tasks")):
        return {name: [file, task] for name, task in tasks.items()}
    if file.parent.name == "tasks" and (shared := file.parent.with_name("env.toml")).is_file():
        return {file.stem: [shared, file]}
    task = _read(file).data.get("task")
    return {str(task.get("id", path.stem) if isinstance(task, dict) else path.stem): [file]}


def _task_files(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in sorted(folder.glob("[!.]*")):
        if file.is_dir():
            if below := next(file.glob("*.[tT][oO][mM][lL]"), None):
                _log.warning("%s is no task: tasks lie directly in %s", below, folder)
        elif file.suffix.lower() != ".toml":
            if ".toml" in file.name.lower() and not file.name.endswith("~"):
                _log.warning("%s is no task: its name does not end in .toml", file)
        elif found.setdefault(file.stem, file) != file:
            raise ManifestError(f"{found[file.stem]} and {file.name} are both the same task")
    return found


def _read(file: Path) -> Layer:
    text = read_task_file(file)
    try:
        return Layer(file, tomli.loads(text))
    except tomli.TOMLDecodeError as error:
        # As a repr, in which a no-break space or a stray control character can be seen.
        line = brief(error.doc.split("\n")[error.lineno - 1])
        raise ManifestError(f"{file}: not valid TOML: {error}: {line}") from None
    except (RecursionError, ValueError) as error:  # Too deep, or a number that is too long.
        raise ManifestError(f"{file}: not valid TOML: {error}") from None
