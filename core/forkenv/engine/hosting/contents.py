"""What goes into a sandbox with a driver, and what must stay outside."""

from __future__ import annotations

import importlib.machinery
import re
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from forkenv.contract.machine import Contents
from forkenv.contract.sink import is_run_folder
from forkenv.planning.plan import Plan, files_named_by
from forkenv.plumbing.files import cache_dir
from forkenv.plumbing.reference import Reference

GUEST = "forkenv.engine.hosting.guest"
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_MANIFEST_TABLE = re.compile(
    rb"^[ \t\xef\xbb\xbf]*\[*[ \t]*(environment|task)[ \t]*[].=]", re.MULTILINE
)
_NEVER_NEEDED = (".git", ".hg", ".env", ".venv")


def contents_of(plan: Plan, driver: object) -> Contents:
    source = driver_source(plan)
    named = [path for path in files_named_by(driver) if path.exists()]
    own = [] if source is None else [_unit_of(source)]
    packages = [Path(sys.modules["forkenv"].__path__[0])]
    if source is None:
        packages += _found_on_path([type(driver).__module__.partition(".")[0]], _outside_folders())
    neighbours, code = _all_imported(own + named, packages)
    files = tuple(dict.fromkeys([*own, *neighbours, *named]))
    return Contents(
        main=GUEST,
        code=tuple(code),
        files=files,
        variables=plan.document.with_options_for(plan.manifest.environment.driver).secrets(
            "environment", "options"
        ),
        private_folders=(plan.document.folder, Path.cwd(), cache_dir("starts").parent),
        is_hidden=_Hidden(plan, needed=[*own, *neighbours, *code]),
    )


def driver_source(plan: Plan) -> Path | None:
    """The driver's file, if it lies beside the manifest."""
    if ":" not in plan.manifest.environment.driver:
        return None
    return plan.document.get(("environment", "driver"), Reference).file


class _Hidden:
    """Manifests, runs, and the code that sets up, judges and treats an episode."""

    def __init__(self, plan: Plan, needed: Iterable[Path]) -> None:
        functions = [step.python for step in plan.manifest.task.setup]
        paths = [*files_named_by(functions), *plan.experimenters_files]
        paths += plan.document.origins.values()
        # A file that holds both the driver and a verifier has to go in.
        self._paths = {path.resolve() for path in paths} - {path.resolve() for path in needed}
        self._paths.add((plan.document.folder / "tasks").resolve())

    def __call__(self, path: Path) -> bool:
        if path.name in _NEVER_NEEDED or path in self._paths:
            return path.name != "tasks" or (path.parent / "env.toml").exists()
        if path.suffix == ".pyc":
            return path.parent.with_name(f"{path.name.partition('.')[0]}.py") in self._paths
        if path.suffix.lower() == ".toml" and path.is_file():
            return bool(_MANIFEST_TABLE.search(path.read_bytes()))
        return not path.suffix and is_run_folder(path)


def _all_imported(files: list[Path], packages: list[Path]) -> tuple[list[Path], list[Path]]:
    """The neighbours of `files` and the packages that they and `packages` import, at any remove."""
    folders = _outside_folders()
    beside = list(dict.fromkeys(path.parent for path in files if _is_code(path)))
    neighbours: list[Path] = []
    code = [path for path in packages if path.parent in folders or path == packages[0]]
    unread = [*files, *packages[1:]]  # The core imports nothing but installed libraries.
    seen_names = {"forkenv"}
    while unread:
        names = sorted(set(_names_imported_in(unread.pop())) - seen_names)
        seen_names.update(names)
        for name in names:
            if found := _found_on_path([name], beside):
                neighbours += found
            elif found := _found_on_path([name], folders):
                code += found
            unread += found
    return neighbours, [path for path in dict.fromkeys(code) if not _is_installed(path)]


def _names_imported_in(path: Path) -> Iterator[str]:
    for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
        if file.suffix == ".py" and file.is_file():
            for after_from, after_import in _IMPORT.findall(file.read_bytes()):
                for clause in (after_from or after_import).decode().split(","):
                    yield re.split(r"[\s.]", clause.strip())[0]


def _found_on_path(names: Iterable[str], folders: list[Path]) -> list[Path]:
    found = []
    for name in filter(None, names):
        spec = importlib.machinery.PathFinder.find_spec(name, list(map(str, folders)))
        if spec and spec.origin:
            found.append(_unit_of(Path(spec.origin)))
    return found


def _unit_of(source: Path) -> Path:
    """A module's file, or a package's folder."""
    return source.parent if source.name == "__init__.py" else source


def _is_code(path: Path) -> bool:
    return path.suffix == ".py" or (path / "__init__.py").is_file()


def _outside_folders() -> list[Path]:
    """Where Python imports from, beyond its own folders: editable installs and PYTHONPATH."""
    folders = [Path(folder).absolute() for folder in sys.path]
    return [folder for folder in folders if folder.is_dir() and not _is_installed(folder)]


def _is_installed(path: Path) -> bool:
    own = [f"{sys.base_prefix}/lib", *site.getsitepackages(), site.getusersitepackages()]
    return any(path.is_relative_to(folder) for folder in own)
