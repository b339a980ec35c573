"""A driver whose world is a folder, with a shell for the agent. It can run in a sandbox too."""

import os
from pathlib import Path

import attrs

from forkenv import hookimpl
from forkenv.kit import LocalShell


@attrs.frozen
class Run:
    command: str


@attrs.define(eq=False)
class Folder:
    shell: LocalShell = attrs.field(init=False, default=None)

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

    @hookimpl
    def execute(self, command, timeout):
        return self.shell.execute(command, timeout)

    @hookimpl
    def read_file(self, path):
        return self.shell.read_file(path)

    @hookimpl
    def write_file(self, path, data):
        self.shell.write_file(path, data)

    @hookimpl
    def close(self):
        if self.shell:
            self.shell.close()
