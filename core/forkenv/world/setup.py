"""Running `[[task.setup]]`. A step that fails is an error, never a harder task."""

from __future__ import annotations

import shlex
from pathlib import Path, PurePosixPath

from forkenv.contract.observation import editable
from forkenv.contract.task import SetupStep
from forkenv.contract.values import Setup
from forkenv.contract.world import World
from forkenv.planning.plan import Plan
from forkenv.plumbing.errors import SetupError, describe


def setup_of(world: World, plan: Plan) -> Setup:
    """It may be cached only if each of its steps is known to come out the same each time."""
    is_cacheable = all(step.copy or step.cache for step in world.task.setup)
    return Setup(lambda: _run_all(world, plan), plan.setup_key if is_cacheable else None)


def _run_all(world: World, plan: Plan) -> None:
    document = plan.document
    for keys, step in plan.treatment.setup:
        try:
            _run(world, step)
        except Exception as error:
            # As written, so that the message holds no secret.
            written = document.as_written(keys)
            what = next(written[key] for key in ("run", "copy", "python", "type") if key in written)
            where = document.where(keys)
            raise SetupError(f"{where}: set-up step {what!r} failed: {describe(error)}") from error


def _run(world: World, step: SetupStep) -> None:
    if step.python:
        varying = {"seed": world.seed, "parameters": editable(world.task.parameters)}
        named = {name: value for name, value in varying.items() if step.python.takes(name)}
        step.python.call({"world": world, **named, **step.args})
    elif step.copy and step.to:
        copy_in(world, step.copy, PurePosixPath(step.to), step.timeout_s)
    elif step.run:
        _execute(world, step.run, step.timeout_s)


def copy_in(world: World, source: Path, target: PurePosixPath, timeout: float) -> None:
    """Copy a file or a folder of this computer into the world."""
    folders, programs = [], []
    for path in [source, *sorted(source.rglob("*"))]:
        inside = str(target / path.relative_to(source).as_posix())
        if path.is_dir():
            folders.append(inside)
            continue
        world.write_file(inside, path.read_bytes())
        if path.stat().st_mode & 0o100:
            programs.append(inside)
    for command, paths in (("mkdir -p --", folders), ("chmod +x --", programs)):
        if paths:
            _execute(world, f"{command} {shlex.join(paths)}", timeout)


def _execute(world: World, command: str, timeout: float) -> None:
    try:
        ran = world.execute(command, timeout)
    except TimeoutError:
        raise SetupError(f"it did not end within timeout_s = {timeout:g}") from None
    if ran.returncode:
        raise SetupError(ran.failure())
