"""What goes into a sandbox with a driver, and what must stay outside."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from forkenv.actions.input import InputAction
from forkenv.contract.machine import Contents
from forkenv.contract.records import is_run_folder
from forkenv.machines.imports import Place, code_imported_by, unit_of
from forkenv.planning.driver import Driver
from forkenv.planning.plan import Plan, files_named_by, named_by
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.files import cache_dir
from forkenv.plumbing.plugins import find_plugin
from forkenv.plumbing.reference import Reference

GUEST = "forkenv.machines.guest"
# Beside a task's code, these hold its history, its secrets, or nothing that a driver needs.
_NEVER_IN_CODE = (".git", ".hg", ".env", ".venv")


def contents_of(plan: Plan, driver: Driver) -> Contents:
    assert plan.placement
    about = about_driver(plan, driver)
    references = [one for one in named_by(driver.instance) if isinstance(one, Reference)]
    places = [about["class"], *about["actions"].values(), *map(_place_named_by, references)]
    places += [
        _place_named_by(Reference(name, "__name__", (plan.document.folder,)))
        for name in plan.placement.keys.modules
    ]
    imported = code_imported_by(places)
    search_path = {Path(folder).absolute() for folder in sys.path}
    core = Path(sys.modules["forkenv"].__path__[0])
    code = [core, *(path for path in imported if path.parent in search_path)]
    beside = [path for path in imported if path.parent not in search_path]
    named = [path for path in files_named_by(driver.instance) if path.exists()]
    own = [unit_of(Path(place["file"])) for place in places if "file" in place]
    options = plan.document.with_options_for(driver.name)
    hidden = _Hidden(plan, needed=[*own, *imported, core])
    return Contents(
        main=GUEST,
        code=tuple(dict.fromkeys(code)),
        files=tuple(dict.fromkeys([*own, *beside, *named])),
        variables=options.secrets("environment", "options"),
        private_folders=(plan.document.folder, Path.cwd(), cache_dir("starts").parent),
        is_hidden=hidden,
        task_files=tuple(sorted(hidden.paths)),
        packages=("forkenv", *_requirement_of(driver.name)),
        # On a date in the past, no server's certificate would be valid yet.
        start_time=None if plan.placement.keys.has_network else plan.profile.traits.start_time,
    )


def about_driver(plan: Plan, driver: Driver) -> dict[str, Any]:
    """All that the guest learns of the manifest."""
    assert plan.placement
    document = plan.document.with_options_for(driver.name)
    options_keys = ("environment", "options")
    origins = [
        (keys, str(file))
        for keys, file in document.origins.items()
        if keys == options_keys[: len(keys)] or keys[:2] == options_keys
    ]
    place = _place_of(type(driver.instance))
    if ":" in driver.name:
        place = _place_named_by(plan.document.get(("environment", "driver"), Reference))
    own = driver.call("actions", observe=plan.manifest.environment.observe) or {}
    brought = {
        action: _place_of(kind)
        for action, kind in plan.actions.types.items()
        if action not in own and not issubclass(kind, InputAction)
    }
    return {
        "name": driver.name,
        "class": place,
        "options": PLAIN.encode(document.data["environment"].get("options", {})),
        "origins": origins,
        "home": os.path.expanduser("~"),
        "actions": brought,
        "observe": plan.manifest.environment.observe,
        "restore": plan.restore,
        "machine": plan.placement.name,
        "has_network": plan.placement.keys.has_network,
        "has_shell": "shell" in driver.call("capabilities"),
    }


def _requirement_of(driver: str) -> list[str]:
    entry = None if ":" in driver else find_plugin("drivers", driver)
    return [f"{entry.dist.name}[{','.join(entry.extras)}]"] if entry and entry.dist else []


def _place_of(cls: type) -> Place:
    return {"module": cls.__module__, "name": cls.__qualname__}


def _place_named_by(reference: Reference) -> Place:
    if file := reference.file:
        return {"file": str(file), "name": reference.name}
    return {"module": reference.module, "name": reference.name}


class _Hidden:
    """The task's manifests, any run, and the code that sets up, judges and treats an episode."""

    def __init__(self, plan: Plan, needed: Iterable[Path]) -> None:
        folder = plan.document.folder
        functions = [step.python for step in plan.manifest.task.setup]
        paths = [*files_named_by(functions), *plan.experimenters_files]
        paths += plan.document.origins.values()
        if (folder / "env.toml").exists():
            paths += [folder / "env.toml", folder / "tasks"]
        # A file that holds both the driver and a verifier has to go in.
        self._code = {path.resolve() for path in needed}
        self.paths = {path.resolve() for path in paths} - self._code
        self._code.add(folder.resolve())

    def __call__(self, path: Path) -> bool:
        if path in self.paths or (path.name in _NEVER_IN_CODE and path.parent in self._code):
            return True
        if path.suffix == ".pyc":
            return path.parent.with_name(f"{path.name.partition('.')[0]}.py") in self.paths
        return is_run_folder(path) and (path / "steps.jsonl").is_file()
