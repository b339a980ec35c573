"""Turning a Harbor task's folder into a manifest on the driver `shell`."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv import ManifestError
from forkenv.kit import Layer, get_path, jsonable, read_task_file
from forkenv_harbor.config import Config, Healthcheck, StepConfig, read_config
from forkenv_harbor.machine import COMPOSE, machine_table, network_rule
from forkenv_harbor.solution import solution_actions
from forkenv_harbor.steps import HAND_IN

_FILE = "task.toml"
_LONGEST_COMMAND_S = 86400
_TESTS_LIMIT_S = 600.0
_STEPS = "forkenv_harbor.steps"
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


def _solution(
    parts: list[Path], limits: list[float | None], variables: dict[str, str]
) -> list[dict[str, Any]]:
    """Nothing, unless every part has one."""
    actions: list[dict[str, Any]] = []
    for part, limit in zip(parts, limits, strict=True):
        limit_s = min(limit or _LONGEST_COMMAND_S, _LONGEST_COMMAND_S)
        if not (own := solution_actions(part.resolve() / "solution", variables, limit_s)):
            return []
        actions += [{"type": "ask_user", "question": "This part is done."}] if actions else []
        actions += own
    return actions


def _healthcheck(check: Healthcheck | None) -> list[dict[str, Any]]:
    function = "forkenv_harbor.hooks:wait_until_healthy"
    return [{"python": function, "args": {"healthcheck": attrs.asdict(check)}}] if check else []


class _Translation:
    def __init__(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self._folder, self._overrides = folder, overrides
        self._config: Config
        self._config, self._refused = read_config(folder / _FILE)

    def manifest(self) -> dict[str, Any]:
        config, folder = self._config, self._folder
        environment = self._environment()
        verifier_env = self._variables(
            config.verifier.env, "verifier", "task.metadata.verifier_env"
        )
        steps = [self._step(one) for one in config.steps]
        solution_env = self._variables(config.solution.env, "solution", None)
        if self._refused:
            lines = "".join(f"\n  {line}" for line in self._refused)
            raise ManifestError(f"{folder / _FILE}: forkenv does not support:{lines}")
        named = (folder / name for name in ("environment", "tests", "instruction.md", "steps"))
        for path in (*named, *folder.glob("tests/**/*"), *folder.glob("steps/**/*")):
            self._check_is_the_tasks_own(path)
        parts = [folder / "steps" / one.name for one in config.steps] or [folder]
        for part in parts:
            if not any((one / "tests/test.sh").is_file() for one in (part, folder)):
                raise ManifestError(f"{part / 'tests/test.sh'}: the task has no tests/test.sh")
        limits = [
            one.agent.timeout_sec or config.agent.timeout_sec for one in config.steps or [config]
        ]
        task: dict[str, Any] = {
            "id": folder.name,
            "metadata": {"harbor": jsonable(config.metadata), "verifier_env": verifier_env},
            "setup": list(self._setup()),
            "actions": _solution(parts, limits, solution_env),
            **({"timeout_s": sum(filter(None, limits))} if all(limits) else {}),
        }
        if not steps:
            task |= {"instruction": self._instruction(folder), "verify": [self._tests()]}
            return {"environment": environment, "task": task}
        first = steps[0]
        if "workdir" in first:
            task["setup"].append({"copy": first["workdir"], "to": "."})
            if Path(first["workdir"], "setup.sh").is_file():
                task["setup"].append({"python": f"{_STEPS}:run_setup"})
        task["setup"] += _healthcheck(config.steps[0].healthcheck)
        tests = {"type": f"{_STEPS}:Tests", "name": "tests", "steps": steps}
        task["instruction"] = first["instruction"]
        task["verify"] = [tests | {"strategy": config.multi_step_reward_strategy}]
        user = {"type": f"{_STEPS}:Giver", "steps": steps}
        return {"environment": environment, "task": task, "user": user}

    def _tests(self) -> dict[str, Any]:
        limit_s = self._config.verifier.timeout_sec or _TESTS_LIMIT_S
        return {
            "type": "python",
            "name": "tests",
            "function": "forkenv_harbor.hooks:run_tests",
            "args": {"limit_s": limit_s},
            "timeout_s": limit_s + 300,
            "files": [{"source": "tests", "target": "/tests"}],
        }

    def _step(self, given: StepConfig) -> dict[str, Any]:
        config, folder = self._config, self._folder / "steps" / given.name
        for phase, key in itertools.product(("agent", "verifier"), ("user", "network_mode")):
            own, usual = (getattr(getattr(one, phase), key) for one in (given, config))
            if own not in (None, usual):
                self._refused.append(f"steps.{phase}.{key}: one for the step {given.name} alone")
        least = given.min_reward or {}
        tests = (one / "tests" for one in (self._folder, folder))
        hand_in = "" if given is config.steps[-1] else f"\n\n{HAND_IN}"
        return {
            "name": given.name,
            "instruction": self._instruction(folder).rstrip() + hand_in,
            "tests": [str(one) for one in tests if one.is_dir()],
            "limit_s": given.verifier.timeout_sec or config.verifier.timeout_sec or _TESTS_LIMIT_S,
            "variables": self._variables(given.verifier.env, "steps.verifier", None),
            "least": least if isinstance(least, dict) else {"reward": least},
            **({"workdir": str(folder / "workdir")} if (folder / "workdir").is_dir() else {}),
            **({"healthcheck": attrs.asdict(given.healthcheck)} if given.healthcheck else {}),
        }

    def _environment(self) -> dict[str, Any]:
        given = self._config.environment
        force_build = self._overridden("task.metadata.force_build") is True
        variables = self._variables(given.env, "environment", "environment.options.variables")
        machine = machine_table(
            self._folder / "environment",
            given.docker_image,
            force_build,
            given.megabytes,
            variables,
        )
        machine |= self._network()
        options: dict[str, Any] = {"variables": variables}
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

    def _network(self) -> dict[str, Any]:
        """A rule that the user sets holds in every phase."""
        if self._overridden("environment.machine.network") is not None:
            return {"network": []}
        given = self._config.environment
        mode = given.network_mode or ("public" if given.allow_internet else "no-network")
        usual = self._rule("environment", mode)
        agent, verifier = (
            self._rule(name, own) if (own := getattr(self._config, name).network_mode) else usual
            for name in ("agent", "verifier")
        )
        others = {"setup_network": usual, "verify_network": verifier}
        return {"network": agent} | {key: rule for key, rule in others.items() if rule != agent}

    def _rule(self, table: str, mode: str) -> str | list[str]:
        try:
            return network_rule(mode, getattr(self._config, table).allowed_hosts)
        except ValueError as error:
            self._refused.append(f"{table}.allowed_hosts: {error}")
            return []

    def _variables(self, given: dict[str, str], table: str, to_set: str | None) -> dict[str, str]:
        """A foreign file reads none of this computer's variables. The user may pass one on."""
        variables = {}
        for name, value in given.items():
            if not (match := _FROM_THE_HOST.fullmatch(value)):
                variables[name] = value
            elif match["default"] is not None:
                variables[name] = match["default"]
            elif to_set is None or self._overridden(f"{to_set}.{name}") is None:
                advice = f"; set {to_set}.{name}" if to_set else ""
                self._refused.append(f"{table}.env: reading this computer's {value}{advice}")
        return variables

    def _setup(self) -> Iterator[dict[str, Any]]:
        files = self._folder / "environment"
        # Without a Dockerfile, the folder holds files for the prebuilt image.
        if files.is_dir() and not any((files / name).exists() for name in ("Dockerfile", COMPOSE)):
            for path in files.rglob("*"):
                self._check_is_the_tasks_own(path)
            yield {"copy": "environment", "to": "."}
        yield from _healthcheck(self._config.environment.healthcheck)

    def _instruction(self, folder: Path) -> str:
        """Less the lines at its top that mark it as a benchmark's, and with what is on offer."""
        lines = read_task_file(folder / "instruction.md").split("\n")
        rest = itertools.dropwhile(lambda line: _CANARY.fullmatch(line.strip()), lines)
        parts = ["\n".join(itertools.dropwhile(lambda line: not line.strip(), rest))]
        given = self._config.environment
        for server in given.mcp_servers:
            place = server.url or shlex.join([server.command or "", *server.args])
            parts.append(f'The MCP server "{server.name}" ({server.transport}) is at: {place}')
        if given.skills_dir:
            parts.append(f"Each folder in {given.skills_dir} has a skill, described in SKILL.md.")
        return "\n".join(parts)

    def _check_is_the_tasks_own(self, path: Path) -> None:
        if not path.resolve().is_relative_to(self._folder.resolve()):
            raise ManifestError(f"{path} is a link that leads out of the task's folder")

    def _overridden(self, keys: str) -> Any:
        with contextlib.suppress(LookupError):
            return get_path(self._overrides, keys)
        return None
