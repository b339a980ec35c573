"""What a manifest adds to the state through the shell: `state_commands` and `state_folders`."""

from __future__ import annotations

import shlex
from typing import Any

from forkenv.contract.values import CommandResult
from forkenv.contract.world import World
from forkenv.manifest.model import Environment, StateFolder
from forkenv.plumbing.codec import Unreadable
from forkenv.plumbing.errors import DriverError

# Three fields for each entry, then an empty one, then a line of sha256sum for each file.
_LIST_FOLDER = r"""
cd -- {path} || exit
find . -mindepth 1 {prune} -printf '%P\0%y %m\0%l\0' || exit
printf '\0'
find . -mindepth 1 {prune} -type f -exec sha256sum -z {{}} +
"""


def run_state_probes(world: World, environment: Environment) -> dict[str, Any]:
    probed: dict[str, Any] = {}
    for name, command in environment.state_commands.items():
        ran = _run(world, command, f'state command "{name}"')
        probed[name] = Unreadable(ran.failure()) if ran.returncode else ran.stdout.rstrip("\n")
    for name, folder in environment.state_folders.items():
        folder = StateFolder(folder) if isinstance(folder, str) else folder
        ran = _run(world, _listing_command(folder), f'state folder "{name}"')
        probed[name] = Unreadable(ran.failure()) if ran.returncode else _entries(ran.stdout)
    return probed


def _run(world: World, command: str, what: str) -> CommandResult:
    try:
        return world.execute(command)
    except TimeoutError:
        driver = world.manifest["environment"]["driver"]
        raise DriverError(f'driver "{driver}" timed out on {what}') from None


def _listing_command(folder: StateFolder) -> str:
    prune = " ".join(f"-name {shlex.quote(name)} -prune -o" for name in folder.skip)
    return _LIST_FOLDER.format(path=shell_path(folder.path), prune=prune)


def shell_path(path: str) -> str:
    """A path as one word of shell text, in which only a leading `~` or `$NAME` is expanded."""
    first, slash, rest = path.partition("/")
    if first == "~":
        first = "$HOME"
    if first.startswith("$") and first[1:].isidentifier():
        return f'"${{{first[1:]}:?}}"{shlex.quote(slash + rest)}'
    return shlex.quote(path)


def _entries(output: str) -> dict[str, str] | Unreadable:
    """Each path, with its kind and mode, and then a file's digest or a link's target."""
    fields = iter(output.split("\0"))
    entries = {}
    for path in iter(fields.__next__, ""):
        kind, target = next(fields), next(fields)
        if path in entries:
            return Unreadable(f"two names that are not UTF-8 both read as {path!r}")
        entries[path] = f"{kind} {target}".rstrip()
    for line in filter(None, fields):
        digest, _, path = line.partition("  ./")
        entries[path] = f"{entries.get(path, 'f')} {digest}"
    return dict(sorted(entries.items()))
