"""The `traj` and `env_info` that a Gym Anything verifier is called with."""

from __future__ import annotations

import functools
import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from forkenv import Ending, ForkenvError, World, load_run
from forkenv_gym_anything.specs import Table
from forkenv_gym_anything.their_actions import in_both_forms
from forkenv_gym_anything.vision_model import VisionModel
from forkenv_gym_anything.vlm import trajectory_of

COMMAND_TIMEOUT_S = 600


def in_login_shell(command: str) -> str:
    return f"bash -lc {shlex.quote(command)}"


def without_own_profile(command: str) -> str:
    """A login shell for verifying, which reads no start-up file that the agent could write."""
    return f"bash -c {shlex.quote(f'[ ! -r /etc/profile ] || . /etc/profile; {command}')}"


class Helpers:
    """Verifiers catch every exception and score 0, so a broken helper is noted in `failures`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.failures: list[ForkenvError] = []
        self.unmet: list[OSError] = []
        """The files that were missing, and the commands that never ended."""

    def by_name(self) -> dict[str, Callable[..., Any]]:
        functions: list[Callable[..., Any]] = [
            self.copy_from_env,
            self.copy_to_env,
            self.exec_capture,
            self.ask_model,
        ]
        return {function.__name__: self._noting_failure(function) for function in functions}

    def ask_model(self, prompt: str, pictures: list[str], sampling: Table) -> str:
        return VisionModel.required().ask(prompt, pictures, sampling)

    def exec_capture(self, cmd: str) -> str:
        return self._world.execute(f"{without_own_profile(cmd)} 2>&1", COMMAND_TIMEOUT_S).stdout

    def copy_from_env(self, source: str, host_path: str) -> None:
        target = Path(host_path)
        try:
            files = {target: self._world.read_file(source)}
        except FileNotFoundError:
            listing = self._world.execute(f"cd -- {shlex.quote(source)} && find . -type f -print0")
            if listing.returncode:
                raise
            names = [Path(name) for name in listing.stdout.split("\0")[:-1]]
            # The listing comes from the agent's world, and must not steer where we write.
            names = [name for name in names if not name.is_absolute() and ".." not in name.parts]
            files = {target / name: self._world.read_file(f"{source}/{name}") for name in names}
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def copy_to_env(self, host_path: str, destination: str) -> None:
        source = Path(host_path)
        files = filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]
        for file in files:
            target = Path(destination, file.relative_to(source))
            self._world.write_file(target.as_posix(), file.read_bytes())

    def _noting_failure(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                return function(*arguments, **named)
            except ForkenvError as error:
                self.failures.append(error)
                raise
            except (FileNotFoundError, TimeoutError) as error:
                self.unmet.append(error)
                # Only the built-in classes reach the verifier's process as themselves.
                plain = TimeoutError if isinstance(error, TimeoutError) else FileNotFoundError
                raise plain(str(error)) from None

        return call


def trajectory(ending: Ending, folder: Path) -> Table:
    """The episode's actions and frames, laid out in `folder`, and the screen as it is now."""
    world = ending.world
    recorded = load_run(ending.run_dir).steps_from_reset() if ending.run_dir else []
    actions = {step.number: step.executed for step in recorded if step.number}
    if ending.last_actions:
        actions[ending.steps] = list(ending.last_actions)
    pictures = {step.number: picture for step in recorded if (picture := step.picture())}
    if "screen" in world.modalities:
        pictures[ending.steps] = final = folder / "final.png"
        final.write_bytes(world.observe(("screen",))["screen"].png())
        (folder / "post_verification.png").symlink_to(final)
    frames = {number: str(folder / f"frame_{number:05d}.png") for number in pictures}
    for number, picture in pictures.items():
        os.symlink(picture.absolute(), frames[number])
    events = [
        {"event": "step", "idx": number - 1, "action": [in_both_forms(one) for one in batch]}
        for number, batch in actions.items()
    ]
    (folder / "traj.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return trajectory_of(events, frames, folder)
