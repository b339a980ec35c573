"""A Gym Anything folder, with `env.json` and `tasks/ID/task.json`, as a manifest."""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import attrs

from forkenv import ManifestError
from forkenv.kit import Invalid, Layer
from forkenv_gym_anything import machine, presets, specs
from forkenv_gym_anything.helpers import in_login_shell
from forkenv_gym_anything.image import compose, limits, recipe, sandbox
from forkenv_gym_anything.specs import EnvSpec, Table, TaskSpec
from forkenv_gym_anything.verifier import GymAnythingVerifier
from forkenv_gym_anything.vision_model import HOW_TO_SET, VisionModel

log = logging.getLogger(__name__)

_HOOK_TIMEOUT_S = 1800
_REWARDS = {"sparse": "passed", "dense": "dense"}
_STEPS = "forkenv_gym_anything.steps"


class GymAnythingFormat:
    def claims(self, path: Path) -> bool:
        return specs.find(_folder(path), "env") is not None

    def tasks(self, path: Path) -> list[str]:
        return list(_task_files(path)) or [_folder(path).name]

    def load(self, path: Path, task_id: str, overrides: Table | None = None) -> list[Layer]:
        is_a_name = Path(task_id).name == task_id and task_id != ".."
        task_file = specs.find(_folder(path) / "tasks" / task_id, "task") if is_a_name else None
        return _Translation(_folder(path), task_file, overrides or {}).layers(task_id)


def _folder(path: Path) -> Path:
    return path.parent if path.stem == "env" and path.is_file() else path


def _task_files(path: Path) -> dict[str, Path]:
    files = (specs.find(folder, "task") for folder in sorted(_folder(path).glob("tasks/*")))
    return {file.parent.name: file for file in files if file}


class _Translation:
    """Gathers all that stands in the way of a task, so that one message names it."""

    def __init__(self, folder: Path, task_file: Path | None, overrides: Table) -> None:
        env_file = specs.find(folder, "env")
        assert env_file
        self._folder, self._env_file, self._task_file = folder, env_file, task_file
        self._env = presets.with_preset(specs.read(env_file, EnvSpec)[0])
        self._task, self._raw = specs.read(task_file, TaskSpec) if task_file else (TaskSpec(), {})
        self._image = sandbox.chosen_image(overrides)
        self._in_our_image = self._image is not None
        self._settings = {**self._task.metadata, **overrides.get("task", {}).get("metadata", {})}
        self._needs = dict(machine.needs(self._env, self._in_our_image))
        self._problems: list[str] = []
        self._mounted: dict[str, Path] = {}
        self._absent: dict[str, str] = {}
        """By its target, what to say of each mount that has no source."""
        self._scripts: dict[str, str] = {}
        """Each hook's command, followed by the text of the script that it names."""

    def layers(self, task_id: str) -> list[Layer]:
        env, task = self._env, self._task
        setup = [*self._screen(), *self._mounts(), *self._hooks()]
        verify = list(self._verifiers(self._task_file)) if self._task_file else []
        self._weigh_absent_mounts()
        if self._expects_an_application():
            setup.append({"python": "forkenv_gym_anything.application:require_application"})
        environment = {
            "driver": "x11",
            "observe": machine.modalities(env),
            "options_for": machine.driver_options(env),
        }
        if self._in_our_image:
            self._move_into_our_image(environment, setup)
        if task.init.reward_type == "dense" and task.init.reward_shaping:
            self._needs["dense_reward"] = "reward_shaping; forkenv gives the verifier's score"
        if task.deps:
            self._needs["deps"] = ", ".join(task.deps)
        if self._problems:
            needs = (f"It also needs {name}: {what}" for name, what in self._needs.items())
            raise ManifestError("\n".join([*self._problems, *needs]))
        shared: Table = {
            "environment": environment,
            "task": {
                "required_capabilities": machine.capabilities(env),
                "needs": self._needs,
                "setup": setup,
            },
        }
        if roles := machine.roles_in_turn(env):
            shared["actors"] = [{"name": role} for role in roles]
        own = {
            "id": task_id,
            "instruction": task.instruction,
            "max_steps": task.init.max_steps,
            "timeout_s": task.init.timeout_sec,
            "reward": _REWARDS.get(task.init.reward_type, "score"),
            "actions": task.forkenv.actions,
            "verify": verify,
            "metadata": task.metadata,
        }
        return [
            Layer(self._env_file, shared, literal=True),
            Layer(self._task_file or self._env_file, {"task": own}, literal=True),
        ]

    def _move_into_our_image(self, environment: Table, setup: list[Table]) -> None:
        env = self._env
        # Without the tasks, so that editing one does not build the image again.
        tasks = (self._folder / "tasks").resolve()
        mounts = {at: source for at, source in self._mounted.items() if source.resolve() != tasks}
        services = compose.find(mounts.values(), self._scripts)
        pre_start = None
        if "pre_start" in self._scripts:
            pre_start = in_login_shell(env.hooks["pre_start"] or "")
            pre_start += " || true" if self._ignores_exit_status else ""
        if services:
            pre_start = f"{compose.WHILE_BUILDING}\n{pre_start or ''}"
        boot: Table = {"python": f"{sandbox.__name__}:boot"}
        try:
            image = recipe.recipe(env, mounts, pre_start, has_own_base=bool(self._image))
            environment["machine"] = sandbox.machine(env, image)
            if services:
                environment["machine"]["compose"] = {"file": services, "within": self._folder}
                boot["args"] = {"containers": compose.containers(services)}
        except Invalid as error:
            self._problems.append(f"{self._env_file}: user_accounts: {error}")
        setup.insert(0, boot)
        environment["options_for"]["x11"] |= {"network": False, "env": sandbox.VARIABLES}
        self._needs.update(limits.beyond_a_sandbox(self._scripts, has_compose=bool(services)))

    @property
    def _ignores_exit_status(self) -> bool:
        return self._switch("ignore_exit_status", False)

    def _switch(self, key: str, default: bool) -> bool:
        if not isinstance(value := self._settings.get(key, default), bool):
            raise ManifestError(f"task.metadata.{key} must be true or false, not {value!r}")
        return value

    def _expects_an_application(self) -> bool:
        is_a_desktop = self._in_our_image or presets.is_linux_desktop(self._env.base)
        has_screen = "screen" in machine.modalities(self._env)
        return self._switch("application_starts", True) and is_a_desktop and has_screen

    def _weigh_absent_mounts(self) -> None:
        """Git keeps no empty folder, so real environments have mounts that nothing needs."""
        for target, message in self._absent.items():
            if any(target in script for script in self._scripts.values()):
                self._problems.append(message)
            else:
                log.warning("%s; no hook names it, so it is left out.", message)

    def _screen(self) -> Iterator[Table]:
        if size := machine.screen_size(self._env):
            yield {"python": f"{_STEPS}:require_screen", "args": {"size": size}}

    def _mounts(self) -> Iterator[Table]:
        """Copies, which work on a remote machine too, and which leave the user's files alone."""
        for index, mount in enumerate(self._env.mounts):
            places = (folder / mount.source for folder in (self._folder, *self._folder.parents))
            if not (source := next(filter(Path.exists, places), None)):
                why = f"{mount.source} is not in this folder or one above it"
                self._absent[mount.target] = f"{self._env_file}: mounts[{index}].source: {why}"
                continue
            self._mounted[mount.target] = source
            yield {"copy": os.path.relpath(source, self._folder), "to": mount.target}
        for mount in (one for one in self._env.mounts if one.target in self._mounted):
            # A checkout often loses the scripts' mode, and the hooks run them by name.
            target = shlex.quote(mount.target)
            command = f"find {target} -type f -name '*.sh' -exec chmod +x {{}} +"
            # In our image they are root's. Hooks copy them, and a copy would keep the mode.
            if mount.mode == "ro" and not self._in_our_image:
                command += f" && find {target} -type f -exec chmod a-w {{}} +"
            yield {"run": command}

    def _hooks(self) -> Iterator[Table]:
        env, task = self._env, self._task
        hooks = {name: env.hooks.get(name) for name in machine.ENV_HOOKS}
        hooks["reset"] = env.reset_script or hooks["reset"]
        hooks |= {"pre_task": task.hooks.pre_task, "init_script": task.init.init_script}
        for name, command in hooks.items():
            if not command:
                continue
            script = self._script(name, command)
            if not script and presets.is_empty_script(env, command):
                continue
            self._scripts[name] = f"{command}\n{script}"
            if name == "pre_start" and self._in_our_image:
                continue  # It runs while the image is built.
            if command == env.reset_script and "SEED" in self._scripts[name]:
                self._needs["seed"] = "$SEED in reset_script; set-up is the same for each seed"
            timeout = task.hooks.pre_task_timeout if name == "pre_task" else _HOOK_TIMEOUT_S
            if self._ignores_exit_status or (name == "pre_task" and not task.hooks.fail_on_error):
                arguments = {"hook": name, "command": command, "timeout_s": timeout}
                yield {"python": f"{_STEPS}:try_hook", "args": arguments}
            else:
                yield {"run": in_login_shell(command), "timeout_s": timeout}
        if opening := task.init.init_pyautogui:
            actions = [action.as_action() for action in opening]
            yield {"python": f"{_STEPS}:play", "args": {"actions": actions}}

    def _script(self, hook: str, command: str) -> str:
        """The text of the mounted script that a hook names. Its absence is a problem."""
        path = PurePosixPath(*command.split()[:1])
        mounts = [(t, source) for t, source in self._mounted.items() if path.is_relative_to(t)]
        if not mounts or command.split() != [str(path)]:
            return ""
        files = [source / path.relative_to(target) for target, source in mounts]
        if file := next(filter(Path.is_file, files), None):
            return file.read_text(errors="replace")
        if presets.is_empty_script(self._env, command):
            return ""
        where = self._env_file if hook in machine.ENV_HOOKS else self._task_file
        self._problems.append(f"{where}: {hook}: runs {path}, but there is no {files[-1]}")
        return ""

    def _verifiers(self, task_file: Path) -> Iterator[Table]:
        task = self._task
        if task.hooks.post_task:
            script = self._script("post_task", task.hooks.post_task)
            self._scripts["post_task"] = f"{task.hooks.post_task}\n{script}"
        if "success" not in self._raw:
            self._problems.append(f"{task_file}: success: this key is required")
            return
        task_spec = {key: value for key, value in self._raw.items() if key != "forkenv"}
        mode = _chosen_mode() or task.success.mode
        verifier = GymAnythingVerifier(str(task_file.parent), self._env.id, task_spec, mode)
        if problems := list(verifier.problems()):
            self._problems += [f"{task_file}: success: {why}" for why in problems]
            return
        if (why := verifier.why_it_asks_a_model()) and not VisionModel.configured():
            self._needs["vlm"] = f"a vision model, {why}: {HOW_TO_SET}"
        if missing := verifier.missing_libraries():
            self._needs["verifier_libraries"] = f"on this computer, {', '.join(missing)}"
        name = task.success.program if mode in ("program", "multi") else None
        yield {"name": name or mode, "type": "gym_anything", **attrs.asdict(verifier)}


def _chosen_mode() -> str | None:
    """Gym Anything's own switch, with which its users have a checklist judge every task."""
    mode = os.environ.get("GYM_ANYTHING_VERIFIER_MODE", "").strip().lower().replace("-", "_")
    return None if mode in ("", "auto", "default", "task", "task_json") else mode
