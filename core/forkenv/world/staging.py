"""A verifier's `files` and `clean`: the world that it judges in, made ready and tidied again."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import attrs

from forkenv.contract.verifier import Unmet
from forkenv.manifest.quoting import shell_path
from forkenv.plumbing.errors import DriverError, Forfeit
from forkenv.world.live import LiveWorld
from forkenv.world.setup import copy_in
from forkenv.world.verifiers_world import VerifiersWorld, verifiers_world

_TIMEOUT_S = 300.0
_EXISTS = "[ -e {0} ] || [ -L {0} ]"


@attrs.frozen
class VerifierFile:
    """A file or folder that is in the world, at `target`, only while its verifier judges."""

    source: Path
    target: str

    def __attrs_post_init__(self) -> None:
        if not self.source.exists():
            raise ValueError(f"{self.source} does not exist")
        check_path(self.target)


def check_path(path: str) -> None:
    """What is at such a path gets replaced, so it must name one thing."""
    parts = PurePosixPath(path).parts
    if not parts or parts[-1] in ("/", "..", "~") or (len(parts) == 1 and path.startswith("$")):
        raise ValueError(f'"{path}" must name a file or a folder below another, such as "src"')


@contextlib.contextmanager
def staged(
    world: VerifiersWorld, files: Sequence[VerifierFile], clean: Sequence[str] | None
) -> Iterator[VerifiersWorld]:
    with contextlib.ExitStack() as afterwards:
        if clean is not None:
            world = afterwards.enter_context(_start_state_with(clean, world))
        for file in files:
            afterwards.enter_context(_placed(file, world))
        yield world


@contextlib.contextmanager
def _start_state_with(paths: Sequence[str], agents: VerifiersWorld) -> Iterator[VerifiersWorld]:
    """A new world on the same seed, with `paths` as the agent left them, or gone."""
    archives = {path: _packed(path, agents) for path in paths}
    with (
        contextlib.closing(LiveWorld(agents.live.plan)) as live,
        verifiers_world(live) as world,
    ):
        try:
            live.reset(agents.live.seed)
        except Forfeit as error:  # No agent has been in this one.
            raise DriverError(str(error)) from None
        for path, archive in archives.items():
            folder, name = _split(path)
            command = f"rm -rf -- {shell_path(path)}"
            if archive is not None:
                live.write_file(f"{world.home}/work.tar", archive)
                # Only the member that is named, whatever else the agent's `tar` has put in.
                command += (
                    f" && mkdir -p -- {folder} && tar -xpf {_archive(world)} -C {folder} {name}"
                )
            _run(live, command, f"{path} could not be put into the start state")
        live.wait_for_rest(patient=True)
        yield world


def _packed(path: str, world: VerifiersWorld) -> bytes | None:
    folder, name = _split(path)
    if world.live.execute(_EXISTS.format(shell_path(path))).returncode:
        return None
    ran = world.execute(f"tar -cf {_archive(world)} -C {folder} {name}", _TIMEOUT_S)
    if ran.returncode == 127:
        raise DriverError("clean needs the program tar in the world")
    if ran.returncode > 1:  # 1 is for a file that changed meanwhile.
        raise Unmet(f"{path} cannot be read: {ran.failure()}")
    return world.read_file(f"{world.home}/work.tar")


@contextlib.contextmanager
def _placed(file: VerifierFile, world: VerifiersWorld) -> Iterator[None]:
    """Whatever the agent left at the target steps aside meanwhile."""
    target = shell_path(str(PurePosixPath(file.target)))
    aside = f"{target}.aside-{os.urandom(4).hex()}"
    copy = PurePosixPath(world.home, "files")
    copy_in(world.live, file.source, copy, _TIMEOUT_S)
    place = (
        f"if {_EXISTS.format(target)}; then mv -- {target} {aside} || exit; fi;"
        f" mkdir -p -- {_split(file.target)[0]} && mv -- {shlex.quote(str(copy))} {target}"
    )
    _run(world.live, place, f"{file.source.name} could not be put at {file.target}")
    try:
        yield
    finally:
        with contextlib.suppress(Forfeit):
            back = f"if {_EXISTS.format(aside)}; then mv -- {aside} {target}; fi"
            _run(world.live, f"rm -rf -- {target} && {back}", f"{file.target} was not removed")


def _split(path: str) -> tuple[str, str]:
    """The folder and the name, each as a word of shell text."""
    whole = PurePosixPath(path)
    return shell_path(str(whole.parent)), shlex.quote(f"./{whole.name}")


def _archive(world: VerifiersWorld) -> str:
    return shlex.quote(f"{world.home}/work.tar")


def _run(world: LiveWorld, command: str, otherwise: str) -> None:
    if (ran := world.execute(command, _TIMEOUT_S)).returncode:
        raise DriverError(f"{otherwise}: {ran.failure()}")
