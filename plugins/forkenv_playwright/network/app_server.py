"""A manifest's own application server, started afresh on fresh data for each episode."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import socket
import sqlite3
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import Between, DriverError, spawn
from forkenv.kit import Child, file_digest

_LISTED_ROWS = 1000
_SQLITE_SIDE_FILES = ("-journal", "-shm", "-wal")


@attrs.frozen
class Server:
    """`run` is Bash text, run in `folder` with $PORT, $SEED and $DATA, a fresh copy of `data`."""

    run: str
    folder: Path
    data: Path | None = None
    start_timeout_s: Annotated[float, Between(0.1, 3600)] = 30.0

    def __attrs_post_init__(self) -> None:
        if not self.folder.is_dir():
            raise ValueError(f"folder: {self.folder} is not a folder")
        if self.data and not self.data.exists():
            raise ValueError(f"data: {self.data} does not exist")


class AppServer:
    def __init__(self, options: Server, workdir: Path) -> None:
        self.variables: dict[str, str] = {}
        self._options = options
        self._data, self._log = workdir / "data", workdir / "server.log"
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
        self.variables = {"PORT": str(self.port), "SEED": str(seed), "DATA": str(self._data)}
        with self._log.open("wb") as log:
            self._child = spawn(
                ["bash", "-c", self._options.run],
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

    def state(self) -> dict[str, Any]:
        """The rows of each SQLite file in the data folder, and the digest of any other file."""
        state: dict[str, Any] = {}
        for path in sorted(self._data.rglob("*")):
            if path.is_file() and not path.name.endswith(_SQLITE_SIDE_FILES):
                # A dot would end a part of a verifier's path.
                name = path.relative_to(self._data).as_posix().replace(".", "_")
                with contextlib.suppress(FileNotFoundError):  # The server's own temporary file.
                    state[name] = _tables(path) if _is_sqlite(path) else file_digest(path)
        return state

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
        if self._data.exists():
            shutil.rmtree(self._data)
        self._data.mkdir()
        source = self._options.data
        if source and source.is_dir():
            # Without their modes, since the originals may well be read-only.
            shutil.copytree(source, self._data, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for folder, _, _ in os.walk(self._data):
                os.chmod(folder, 0o700)
        elif source:
            shutil.copyfile(source, self._data / source.name)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _failure(self, what: str) -> DriverError:
        output = self._log.read_text(errors="replace").strip()[-2000:]
        said = f" Its output ends:\n{output}" if output else ""
        return DriverError(f"the application server ({self._options.run}) {what}.{said}")


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _tables(path: Path) -> dict[str, Any]:
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        database.execute("BEGIN")  # All tables as of one moment.
        listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage ORDER BY name"
        tables: dict[str, Any] = {}
        for (name,) in database.execute(listing).fetchall():
            quoted = name.replace('"', '""')
            rows = [dict(row) for row in database.execute(f'SELECT * FROM "{quoted}"')]
            tables[name] = rows if len(rows) <= _LISTED_ROWS else _summary(rows)
        return tables


def _summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"rows": len(rows), "sha256": hashlib.sha256(repr(rows).encode()).hexdigest()}
