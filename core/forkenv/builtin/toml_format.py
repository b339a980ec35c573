"""Our own task format: one TOML file, or a folder with `env.toml` and `tasks/ID.toml`."""

from __future__ import annotations

from pathlib import Path

import tomli

from forkenv.contract.task_format import Layer
from forkenv.plumbing.errors import ManifestError, brief

MAX_BYTES = 4 << 20


class TomlFormat:
    def claims(self, path: Path) -> bool:
        return (path / "env.toml").is_file() if path.is_dir() else path.suffix.lower() == ".toml"

    def tasks(self, path: Path) -> list[str]:
        return list(_files_by_task(path))

    def load(self, path: Path, task_id: str) -> list[Layer]:
        files = _files_by_task(path)[task_id]
        *shared, own = map(_read, files)
        return [*shared, Layer(own.file, {"task": {"id": task_id}}), own]


def _files_by_task(path: Path) -> dict[str, list[Path]]:
    file = path / "env.toml" if path.is_dir() else path
    if file.name == "env.toml" and (tasks := sorted(file.parent.glob("tasks/[!.]*.toml"))):
        return {task.stem: [file, task] for task in tasks}
    if file.parent.name == "tasks" and (shared := file.parent.with_name("env.toml")).is_file():
        return {file.stem: [shared, file]}
    task = _read(file).data.get("task")
    return {str(task.get("id", path.stem) if isinstance(task, dict) else path.stem): [file]}


def _read(file: Path) -> Layer:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{file}: a manifest may hold at most {MAX_BYTES >> 20} MiB")
        return Layer(file, tomli.loads(file.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ManifestError(f"{file}: not UTF-8 ({error.reason}); save it as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        # As a repr, in which a no-break space or a stray control character can be seen.
        line = brief(error.doc.split("\n")[error.lineno - 1])
        raise ManifestError(f"{file}: not valid TOML: {error}: {line}") from None
    except RecursionError as error:
        raise ManifestError(f"{file}: not valid TOML: {error}") from None
    except OSError as error:
        raise ManifestError(f"{file}: {error.strerror}") from None
