"""A driver whose world is a folder, with a shell for the agent. It can run in a sandbox too."""

import os
from pathlib import Path

import attrs

from forkenv import hookimpl
from forkenv.kit import LocalShell
from support.shell_hooks import ShellHooks


@attrs.frozen
class Run:
    command: str


class Folder(ShellHooks):
    @hookimpl
    def capabilities(self):
        return {"text_observation", "shell"}

    @hookimpl
    def actions(self):
        return {"run": Run}

    @hookimpl
    def reset(self, workdir: Path, setup):
        self.close()
        (home := workdir / os.urandom(4).hex()).mkdir()
        self.shell = LocalShell(home, {"HOME": str(home), "PATH": "/usr/bin:/bin"})
        setup()

    @hookimpl
    def observe(self):
        return {"text": ""}

    @hookimpl
    def act(self, action):
        ran = self.shell.execute(action.command, 60)
        assert ran.returncode == 0, ran.failure()
