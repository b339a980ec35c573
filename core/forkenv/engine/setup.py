"""Running `[[task.setup]]`. A step that fails is an error, never a harder task."""

from __future__ import annotations

import shlex
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from forkenv.manifest.model import SetupStep
from forkenv.plumbing.errors import SetupError, describe

if TYPE_CHECKING:
    from forkenv.engine.world import LiveWorld


def run_setup(world: LiveWorld) -> None:
    for index, step in enumerate(world.task.setup):
        try:
            _run(world, step)
        except Exception as error:
            document = world.plan.document
            # As written, so that the message holds no secret.
            written = document.data["task"]["setup"][index]
            what = written.get("run") or written.get("copy") or written.get("python")
            where = document.where(("task", "setup", index))
            raise SetupError(f"{where}: set-up step {what!r} failed: {describe(error)}") from error


def _run(world: LiveWorld, step: SetupStep) -> None:
    if step.python:
        step.python.call({"world": world, **step.args})
    elif step.copy and step.to:
        _copy(world, step.copy, PurePosixPath(step.to), step.timeout_s)
    elif step.run:
        _execute(world, step.run, step.timeout_s)


def _copy(world: LiveWorld, source: Path, target: PurePosixPath, timeout: float) -> None:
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


def _execute(world: LiveWorld, command: str, timeout: float) -> None:
    try:
        ran = world.execute(command, timeout)
    except TimeoutError:
        raise SetupError(f"it did not end within timeout_s = {timeout:g}") from None
    if ran.returncode:
        raise SetupError(ran.failure())
