"""A driver whose world is a folder with a real shell."""

from pathlib import Path

import attrs

from forkenv import ActionResult, hookimpl
from forkenv.kit import LocalShell


@attrs.frozen
class Write:
    path: str
    text: str


@attrs.define(eq=False)
class Workbench:
    shell: LocalShell = attrs.field(init=False)

    @hookimpl
    def capabilities(self):
        return {"shell", "structured_observation", "state_inspection", "snapshot_restore"}

    @hookimpl
    def actions(self):
        return {"write": Write}

    @hookimpl
    def reset(self, workdir):
        self.restore({}, workdir)

    @hookimpl
    def observe(self):
        return {"structured": sorted(self.state())}

    @hookimpl
    def act(self, action):
        self.write_file(action.path, action.text.encode())
        return ActionResult()

    @hookimpl
    def state(self):
        return {name: data.decode(errors="replace") for name, data in self.checkpoint().items()}

    @hookimpl
    def checkpoint(self):
        return {path.name: path.read_bytes() for path in sorted(self.shell.folder.iterdir())}

    @hookimpl
    def restore(self, checkpoint, workdir):
        self.close()
        self.shell = LocalShell(Path(workdir))
        for path in self.shell.folder.iterdir():
            path.unlink()
        for name, data in checkpoint.items():
            self.write_file(name, data)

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
        if hasattr(self, "shell"):
            self.shell.close()
