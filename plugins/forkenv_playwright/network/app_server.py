"""A manifest's own application server, started afresh on fresh data for each episode."""

from __future__ import annotations

import os
import shutil
import socket
import sys
import time
from pathlib import Path
from typing import Annotated

import attrs

from forkenv import Between, DriverError, spawn
from forkenv.kit import Child, image_variables, shell_in


@attrs.frozen
class Server:
    """`run` is Bash text, run in `folder` with $PORT, $SEED and $DATA, a fresh copy of `data`."""

    run: str
    folder: Path
    data: Path | None = None
    start_timeout_s: Annotated[float, Between(0.1, 3600)] = 30.0
    summarized_tables: tuple[str, ...] = ()
    """The state has only the count and digest of these tables' rows."""

    def __attrs_post_init__(self) -> None:
        if not self.folder.is_dir():
            raise ValueError(f"folder: {self.folder} is not a folder")
        if self.data and not self.data.exists():
            raise ValueError(f"data: {self.data} does not exist")


class AppServer:
    def __init__(self, options: Server, workdir: Path) -> None:
        self.variables: dict[str, str] = {}
        self._options = options
        self.data, self._log = workdir / "data", workdir / "server.log"
        self._child: Child | None = None
        # The browser is told the port once. While this socket is bound but not listening, Linux
        # gives the port to nobody else, yet lets the server take it at each start.
        self._claim = socket.socket()
        self._claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._claim.bind(("127.0.0.1", 0))
        self.port: int = self._claim.getsockname()[1]
        if sys.platform != "linux":
            self._claim.close()

    def restart(self, seed: int) -> None:
        self._stop()
        self._copy_data()
        # So that "python" is the one that runs forkenv, activated or not.
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        if declared := image_variables().get("PATH"):  # But an image's own comes first.
            path = os.pathsep.join([declared, path])
        self.variables = {"PORT": str(self.port), "SEED": str(seed), "DATA": str(self.data)}
        with self._log.open("wb") as log:
            self._child = spawn(
                [shell_in(None), "-c", self._options.run],
                cwd=self._options.folder,
                env=os.environ | self.variables | {"PATH": path, "PYTHONHASHSEED": "0"},
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + self._options.start_timeout_s
        while not self._listens():
            self.check()
            if time.monotonic() > deadline:
                seconds = self._options.start_timeout_s
                raise self._failure(f"did not listen on 127.0.0.1:$PORT within {seconds:g} s")
            time.sleep(0.01)

    def check(self) -> None:
        if self._child and (status := self._child.poll()) is not None:
            raise self._failure(f"ended with status {status}")

    def close(self) -> None:
        self._stop()
        self._claim.close()

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop(grace=0)  # Its data is thrown away, and its port is wanted at once.
            deadline = time.monotonic() + 2
            while self._listens() and time.monotonic() < deadline:
                time.sleep(0.005)

    def _copy_data(self) -> None:
        if self.data.exists():
            shutil.rmtree(self.data)
        self.data.mkdir()
        source = self._options.data
        if source and source.is_dir():
            # Without their modes, since the originals may well be read-only.
            shutil.copytree(source, self.data, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for folder, _, _ in os.walk(self.data):
                os.chmod(folder, 0o700)
        elif source:
            shutil.copyfile(source, self.data / source.name)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _failure(self, what: str) -> DriverError:
        output = self._log.read_text(errors="replace").strip()[-2000:]
        said = f" Its output ends:\n{output}" if output else ""
        return DriverError(f"the application server ({self._options.run}) {what}.{said}")
