"""The functions that a translated manifest names as `python` steps."""

from __future__ import annotations

import logging
from pathlib import Path

from forkenv import Ending, SetupError, Verdict, World
from forkenv_gym_anything.helpers import in_login_shell
from forkenv_gym_anything.specs import Table
from forkenv_gym_anything.verifier import GymAnythingVerifier

log = logging.getLogger(__name__)


def require_screen(world: World, size: list[int]) -> None:
    """For a driver that cannot be told the size: coordinates in hooks and tasks depend on it."""
    environment = world.manifest["environment"]
    user_chose = environment.get("options", {}).keys() & {"size", "resolution", "screen_size"}
    if user_chose or "resolution" in environment.get("provides", ()):
        return
    width, height = world.observe(("screen",))["screen"].size
    if [width, height] != size:
        raise SetupError(
            f"env.json asks for a {size[0]}x{size[1]} screen, and this one is {width}x{height}."
            ' To accept that, add "resolution" to environment.provides.'
        )


def play(world: World, actions: list[Table]) -> None:
    for action in actions:
        world.settle()
        world.play(action)


def try_hook(world: World, hook: str, command: str, timeout_s: float) -> None:
    """A hook under `fail_on_error = false` or `ignore_exit_status`."""
    try:
        ran = world.execute(in_login_shell(command), timeout_s)
    except TimeoutError:
        log.warning("%s did not end within %g s; the task says to go on.", hook, timeout_s)
        return
    if ran.returncode:
        log.warning("%s ended with %s; the task says to go on.", hook, ran.failure())


def verify(
    world: World,
    steps: int,
    run_dir: Path | None,
    last_actions: tuple[Table, ...],
    program: str,
    task_dir: str,
    env_id: str,
    task_spec: Table,
) -> Verdict:
    """The verifier that runs of forkenv 0.1 name in their manifests."""
    ending = Ending(
        world,
        steps,
        None,
        None,
        run_dir,
        last_actions=last_actions,
        instruction=world.task.instruction,
    )
    return GymAnythingVerifier(task_dir, env_id, task_spec, "program").read(ending)
