"""The `shell` capability of the tests' own drivers."""

from forkenv import hookimpl


class ShellHooks:
    """For a driver that keeps a `LocalShell` in `shell`."""

    shell = None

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
