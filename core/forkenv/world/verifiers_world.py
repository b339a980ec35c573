"""The world as verifiers reach it: with a home of their own, and none of the agent's settings."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

from forkenv.contract.values import CommandResult
from forkenv.contract.verifier import Unmet
from forkenv.plumbing.errors import DriverError, Forfeit
from forkenv.world.live import LiveWorld

# Python would look in the working folder first, where the agent may have left its own `json.py`.
# PYTHONSAFEPATH stops that, and this puts the folder last, so that the agent's work still imports.
_SITECUSTOMIZE = """\
import os, sys
if getattr(sys.flags, "safe_path", False):
    if sys.argv[0] not in ("-c", "-m", "-") and os.path.isfile(sys.argv[0]):
        sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    else:
        sys.path.append("")
"""
# sqlite3 finds .sqliterc through /etc/passwd, whatever $HOME says.
_MAKE_HOME = f"""
home=$(mktemp -d 2>/dev/null || mktemp -d -p /dev/shm) && mkdir "$home/.forkenv" || exit
printf %s {shlex.quote(_SITECUSTOMIZE)} >"$home/.forkenv/sitecustomize.py"
if sqlite=$(command -v sqlite3); then
    printf '#!/bin/sh\\nexec "%s" -init /dev/null "$@"\\n' "$sqlite" >"$home/.forkenv/sqlite3"
    chmod +x "$home/.forkenv/sqlite3"
fi
printf %s "$home"
"""
_NO_START_UP_FILES = (
    "PATH={home}/.forkenv:$PATH; PYTHONPATH={home}/.forkenv${{PYTHONPATH:+:$PYTHONPATH}};"
    " export PATH PYTHONPATH PYTHONNOUSERSITE=1 PYTHONSAFEPATH=1;"
    " unset BASH_ENV ENV PYTHONSTARTUP; "
)
# Programs get the new home. In the text itself, Bash's local variable keeps `~` the agent's.
_OWN_HOME = (
    "agents_home=$HOME; export HOME={home};"
    " unset XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME;"
    ' verifier() {{ if [ -n "$BASH_VERSION" ]; then local +x HOME; fi; HOME=$agents_home;'
    " eval {command}; }}; verifier"
)


class _NeverEnded(Unmet, TimeoutError):
    pass


class _NoFile(Unmet, FileNotFoundError):
    pass


class VerifiersWorld:
    """A `World` for one judging. Close it afterwards, which removes the verifiers' home."""

    def __init__(self, live: LiveWorld, is_apart: bool = True) -> None:
        self.live = live
        self._is_apart = is_apart
        self._home: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.live, name)

    @property
    def as_agent(self) -> VerifiersWorld:
        return VerifiersWorld(self.live, is_apart=False)

    @property
    def home(self) -> str:
        """A folder in the world that only verifiers use."""
        if self._home is None:
            made = self.live.execute(_MAKE_HOME)
            if made.returncode and (ran := self.live.execute("true")).returncode:
                raise Unmet(f"no command runs in this world: {ran.failure()}")
            if made.returncode:
                raise DriverError(f"the verifiers' home could not be made: {made.failure()}")
            self._home = made.stdout
        return self._home

    def execute(self, command: str, timeout: float = 60.0) -> CommandResult:
        if self._is_apart:
            command = _OWN_HOME.format(home=shlex.quote(self.home), command=shlex.quote(command))
        try:
            return self._in_the_agents_home(command, timeout)
        except TimeoutError:
            raise _NeverEnded(f"the command did not end within {timeout:g} s") from None

    def state(self) -> Any:
        """State commands read the agent's settings at every step, so they keep its home."""
        return self.live.state(self._in_the_agents_home)

    def read_file(self, path: str) -> bytes:
        try:
            return self.live.read_file(path)
        except FileNotFoundError:
            raise _NoFile(f"there is no file {path}") from None
        except PermissionError as error:
            raise _NoFile(f"{path} cannot be read: {error.strerror or error}") from None

    def close(self) -> None:
        home, self._home = self._home, None
        if home:
            with contextlib.suppress(DriverError, Forfeit):  # The folder went with its world.
                self.live.execute(f"rm -rf -- {shlex.quote(home)}")

    def _in_the_agents_home(self, command: str, timeout: float = 60.0) -> CommandResult:
        if self._is_apart:
            command = _NO_START_UP_FILES.format(home=shlex.quote(self.home)) + command
        with self.live.host.in_phase("verify"):
            return self.live.execute(command, timeout)


@contextlib.contextmanager
def verifiers_world(live: LiveWorld) -> Iterator[VerifiersWorld]:
    with live.host.in_phase("verify"), contextlib.closing(VerifiersWorld(live)) as world:
        yield world
