"""The functions that a translated manifest names, as `python` set-up steps and as its verifier."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forkenv import SetupError, Verdict, VerifierError, World
from forkenv.kit import Scratch, brief
from forkenv_gym_anything.helpers import COMMAND_TIMEOUT_S, Helpers, in_login_shell, trajectory
from forkenv_gym_anything.program import Program
from forkenv_gym_anything.specs import Table

_CANNOT_RUN = (126, 127)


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


def verify(
    world: World,
    steps: int,
    run_dir: Path | None,
    program: str,
    task_dir: str,
    env_id: str,
    task_spec: Table,
) -> Verdict:
    note = _run_post_task(world, task_spec.get("hooks", {}).get("post_task"))
    helpers, scratch = Helpers(world), Scratch()
    functions = helpers.by_name()
    env_info = {"env_id": env_id, "episode_dir": str(scratch.path), **functions}
    metadata = world.task.metadata
    task_info = {"task_id": task_spec.get("id"), "metadata": metadata, "task_spec": task_spec}
    try:
        traj = trajectory(world, run_dir, steps, scratch.path)
        verifier = Program(program, Path(task_dir), Path(task_dir).parents[1])
        returned = verifier.call(functions, traj, env_info, task_info)
    finally:
        scratch.remove()
    if helpers.failures:
        raise helpers.failures[0]
    if not isinstance(returned, Mapping) or "passed" not in returned:
        raise VerifierError(f'it returned {brief(returned)}, and not a dict with "passed"')
    return _verdict(returned, note)


def _run_post_task(world: World, command: str | None) -> str:
    """Its failure is only noted, since exporting work that was never done may well fail."""
    if not command:
        return ""
    ran = world.execute(in_login_shell(command), COMMAND_TIMEOUT_S)
    if ran.returncode in _CANNOT_RUN:
        raise VerifierError(f"post_task could not run: {ran.failure()}")
    world.settle()
    return f"post_task ended with {ran.failure()}" if ran.returncode else ""


def _verdict(returned: Mapping[str, Any], note: str) -> Verdict:
    passed = bool(returned["passed"])
    percent = float(returned.get("score", 100 * passed))
    remarks = (returned.get("feedback"), returned.get("error"), note)
    detail = "; ".join(map(str, filter(None, remarks)))
    return Verdict(passed, min(max(percent, 0), 100) / 100, detail)
