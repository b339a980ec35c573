"""An application server's data folder, as a part of the state."""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import Any

from forkenv.kit import file_digest

SQLITE_SIDE_FILES = ("-journal", "-shm", "-wal")
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage ORDER BY name"


class ServerData:
    def __init__(self, folder: Path, summarized_tables: Collection[str]) -> None:
        self._folder, self._summarized_tables = folder, summarized_tables

    def read(self) -> dict[str, Any]:
        """The rows of each SQLite file, and the digest of any other file."""
        state: dict[str, Any] = {}
        for path in sorted(self._folder.rglob("*")):
            if path.is_file() and not self._is_side_file(path):
                # A dot would end a part of a verifier's path.
                name = path.relative_to(self._folder).as_posix().replace(".", "_")
                with contextlib.suppress(FileNotFoundError):  # The server's own temporary file.
                    state[name] = self._tables(path) if _is_sqlite(path) else file_digest(path)
        return state

    def _is_side_file(self, path: Path) -> bool:
        database = str(path).rpartition("-")[0]
        return path.name.endswith(SQLITE_SIDE_FILES) and Path(database).is_file()

    def _is_summarized(self, table: str, rows: int) -> bool:
        return table in self._summarized_tables

    def _tables(self, path: Path) -> dict[str, Any]:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")  # All tables as of one moment.
            tables: dict[str, Any] = {}
            for (name,) in database.execute(_TABLES).fetchall():
                quoted = name.replace('"', '""')
                cursor = database.execute(f'SELECT * FROM "{quoted}"')
                columns = [column for column, *_ in cursor.description]
                rows = [dict(zip(columns, row, strict=True)) for row in cursor]
                tables[name] = _summary(rows) if self._is_summarized(name, len(rows)) else rows
            return tables


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"rows": len(rows), "sha256": hashlib.sha256(repr(rows).encode()).hexdigest()}
