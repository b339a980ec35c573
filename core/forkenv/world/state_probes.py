"""What a manifest adds to the state through the shell: `state_commands` and `state_folders`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Any

from forkenv.contract.values import CommandResult
from forkenv.manifest.model import Environment, StateFolder
from forkenv.manifest.quoting import shell_path
from forkenv.plumbing.codec import Unreadable
from forkenv.plumbing.errors import DriverError, Forfeit

Execute = Callable[[str], CommandResult]

# Three fields for the folder and for each entry, an empty one, and sha256sum's line for each file.
# `find` fails for an entry that cannot be read or has just vanished, so its status says nothing.
_LIST_FOLDER = r"""
cd -- {path} && type sha256sum >/dev/null || exit
find . ! -name . \( {prune} -false \) -o -printf '%p\0%y %m\0%l\0'
printf '\0'
find . -mindepth 1 \( {prune} -false \) -o -type f -exec sha256sum -z {{}} +
exit 0
"""


def run_state_probes(execute: Execute, environment: Environment) -> dict[str, Any]:
    def run(command: str, what: str) -> CommandResult:
        try:
            return execute(command)
        except TimeoutError:
            _check_alive(execute, f'driver "{environment.driver}" timed out on {what}')
            # Before its first step, an episode makes an error of this.
            raise Forfeit(f"{what} does not end in this world", reason="broke_world") from None

    probed: dict[str, Any] = {}
    for name, command in environment.state_commands.items():
        ran = run(command, f'state command "{name}"')
        probed[name] = Unreadable(ran.failure()) if ran.returncode else ran.stdout.rstrip("\n")
    for name, folder in environment.state_folders.items():
        folder = StateFolder(folder) if isinstance(folder, str) else folder
        ran = run(_listing_command(folder), f'state folder "{name}"')
        probed[name] = Unreadable(ran.failure()) if ran.returncode else _entries(ran)
    return probed


def _check_alive(execute: Execute, otherwise: str) -> None:
    try:
        execute("true")
    except TimeoutError:
        raise DriverError(otherwise) from None


def _listing_command(folder: StateFolder) -> str:
    prune = " ".join(f"-name {shlex.quote(name)} -prune -o" for name in folder.skip)
    return _LIST_FOLDER.format(path=shell_path(folder.path), prune=prune)


def _entries(ran: CommandResult) -> dict[str, str] | Unreadable:
    """Each path, with its kind and mode, and then a readable file's digest or a link's target."""
    if not ran.stdout.startswith(".\0"):
        return Unreadable(f"find listed nothing: {ran.stderr.strip()[-2000:]}")
    fields = iter(ran.stdout.split("\0")[3:])
    entries = {}
    for found in iter(fields.__next__, ""):
        path, kind, target = found.removeprefix("./"), next(fields), next(fields)
        if path in entries:
            return Unreadable(f"two names that are not UTF-8 both read as {path!r}")
        entries[path] = f"{kind} {target}".rstrip()
    for line in filter(None, fields):
        digest, _, path = line.partition("  ./")
        entries[path] = f"{entries.get(path, 'f')} {digest}"
    return dict(sorted(entries.items()))
