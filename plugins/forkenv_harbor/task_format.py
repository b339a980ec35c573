"""Turning a Harbor task's folder into a manifest on the driver `shell`."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import ManifestError
from forkenv.kit import Layer, get_path, jsonable
from forkenv_harbor.config import Config, read_config, read_text
from forkenv_harbor.machine import machine_table, network_rule
from forkenv_harbor.solution import solution_actions

_FILE = "task.toml"
_LONGEST_COMMAND_S = 86400
_MAKE_LOGS = "mkdir -p -m 777 /logs/agent /logs/verifier /logs/artifacts"
_FROM_THE_HOST = re.compile(r"\$\{[^}:]+(?::-(?P<default>.*))?\}")
_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)


class HarborFormat:
    """A task's folder, its task.toml, or a folder of tasks' folders."""

    def claims(self, path: Path) -> bool:
        return _is_a_task(_folder(path)) or (path.is_dir() and any(_tasks_in(path)))

    def tasks(self, path: Path) -> list[str]:
        folder = _folder(path)
        return [folder.name] if _is_a_task(folder) else sorted(_tasks_in(folder))

    def has_task(self, path: Path, task_id: str) -> bool:
        folder = _folder_of(path, task_id)
        return folder.name == task_id != ".." and _is_a_task(folder)

    def load(self, path: Path, task_id: str, overrides: Mapping[str, Any]) -> list[Layer]:
        folder = _folder_of(path, task_id)
        data = _Translation(folder, overrides).manifest()
        return [Layer(folder / _FILE, data, literal=True)]


def _folder(path: Path) -> Path:
    return path.parent if path.name == _FILE else path


def _folder_of(path: Path, task_id: str) -> Path:
    folder = _folder(path)
    return folder if _is_a_task(folder) else folder / task_id


def _is_a_task(folder: Path) -> bool:
    has = [os.path.exists(folder / name) for name in (_FILE, "instruction.md", "steps")]
    return has[0] and any(has[1:])


def _tasks_in(folder: Path) -> Iterator[str]:
    with os.scandir(folder) as entries:
        yield from (entry.name for entry in entries if _is_a_task(Path(entry)))


class _Translation:
    def __init__(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self._folder, self._overrides = folder, overrides
        self._config: Config
        self._config, self._refused = read_config(folder / _FILE)

    def manifest(self) -> dict[str, Any]:
        environment = self._environment()
        verifier_env = self._variables("verifier", "task.metadata.verifier_env")
        solution_env = self._variables("solution", None)
        if self._refused:
            lines = "".join(f"\n  {line}" for line in self._refused)
            raise ManifestError(f"{self._folder / _FILE}: forkenv does not support:{lines}")
        named = (self._folder / name for name in ("environment", "tests", "instruction.md"))
        for path in (*named, *self._folder.glob("tests/**/*")):
            self._check_is_the_tasks_own(path)
        if not (self._folder / "tests/test.sh").is_file():
            raise ManifestError(f"{self._folder / _FILE}: the task has no tests/test.sh")
        config = self._config
        limit_s = min(config.agent.timeout_sec or _LONGEST_COMMAND_S, _LONGEST_COMMAND_S)
        tests = {
            "type": "python",
            "name": "tests",
            "function": "forkenv_harbor.hooks:run_tests",
            "args": {"limit_s": config.verifier.timeout_sec},
            "timeout_s": config.verifier.timeout_sec + 300,
            "files": [{"source": "tests", "target": "/tests"}],
        }
        task = {
            "id": self._folder.name,
            "instruction": self._instruction(),
            "metadata": {"harbor": jsonable(config.metadata), "verifier_env": verifier_env},
            "setup": list(self._setup()),
            "actions": solution_actions(self._folder.resolve() / "solution", solution_env, limit_s),
            "verify": [tests],
            **({"timeout_s": config.agent.timeout_sec} if config.agent.timeout_sec else {}),
        }
        return {"environment": environment, "task": task}

    def _environment(self) -> dict[str, Any]:
        given = self._config.environment
        force_build = self._overridden("task.metadata.force_build") is True
        machine = machine_table(
            self._folder / "environment", given.docker_image, force_build, given.megabytes
        )
        machine["network"] = self._network()
        options: dict[str, Any] = {
            "variables": self._variables("environment", "environment.options.variables")
        }
        if given.workdir:
            options["folder"] = given.workdir
        agent, verifier = (
            None if part.user is None else str(part.user)
            for part in (self._config.agent, self._config.verifier)
        )
        if verifier:
            machine["user"] = verifier
        if agent != verifier:
            options["user"] = agent or "image"
            if verifier not in (None, "root", "0"):
                self._refused.append("verifier.user: one that is neither root nor the agent's")
        return {"driver": "shell", "machine": machine, "options": options}

    def _network(self) -> str | list[str]:
        if self._overridden("environment.machine.network") is not None:
            return []
        given = self._config.environment
        mode = given.network_mode or ("public" if given.allow_internet else "no-network")
        for name in ("agent", "verifier"):
            phase = getattr(self._config, name)
            is_same = (phase.network_mode, {*phase.allowed_hosts}) == (mode, {*given.allowed_hosts})
            if phase.network_mode and not is_same:
                self._refused.append(
                    f"{name}.network_mode: a rule for one phase; set environment.machine.network"
                )
        try:
            return network_rule(mode, given.allowed_hosts)
        except ValueError as error:
            self._refused.append(f"environment.allowed_hosts: {error}")
            return []

    def _variables(self, table: str, to_set: str | None) -> dict[str, str]:
        """A foreign file reads none of this computer's variables. The user may pass one on."""
        variables = {}
        for name, value in getattr(self._config, table).env.items():
            if not (match := _FROM_THE_HOST.fullmatch(value)):
                variables[name] = value
            elif match["default"] is not None:
                variables[name] = match["default"]
            elif to_set is None or self._overridden(f"{to_set}.{name}") is None:
                advice = f"; set {to_set}.{name}" if to_set else ""
                self._refused.append(f"{table}.env: reading this computer's {value}{advice}")
        return variables

    def _setup(self) -> Iterator[dict[str, Any]]:
        yield {"run": _MAKE_LOGS, "cache": True}
        files = self._folder / "environment"
        # Without a Dockerfile, the folder holds files for the prebuilt image.
        if files.is_dir() and not (files / "Dockerfile").exists():
            for path in files.rglob("*"):
                self._check_is_the_tasks_own(path)
            yield {"copy": "environment", "to": "."}
        if check := self._config.environment.healthcheck:
            function = "forkenv_harbor.hooks:wait_until_healthy"
            yield {"python": function, "args": {"healthcheck": attrs.asdict(check)}}

    def _instruction(self) -> str:
        """Less the lines at its top that mark it as a benchmark's."""
        lines = read_text(self._folder / "instruction.md").split("\n")
        rest = itertools.dropwhile(lambda line: _CANARY.fullmatch(line.strip()), lines)
        return "\n".join(itertools.dropwhile(lambda line: not line.strip(), rest))

    def _check_is_the_tasks_own(self, path: Path) -> None:
        if not path.resolve().is_relative_to(self._folder.resolve()):
            raise ManifestError(f"{path} is a link that leads out of the task's folder")

    def _overridden(self, keys: str) -> Any:
        with contextlib.suppress(LookupError):
            return get_path(self._overrides, keys)
        return None
