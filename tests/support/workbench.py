"""A driver whose world is a folder with a real shell."""

from pathlib import Path

import attrs

from forkenv import ActionResult, hookimpl
from forkenv.kit import LocalShell
from support.shell_hooks import ShellHooks


@attrs.frozen
class Write:
    path: str
    text: str


class Workbench(ShellHooks):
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
