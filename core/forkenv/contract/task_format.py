"""What a task format is: it turns files into layers of manifest data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import attrs


@attrs.frozen
class Layer:
    """Manifest data from one file. With `literal`, no `${env:NAME}` in it is expanded."""

    file: Path
    data: Mapping[str, Any]
    literal: bool = False


class TaskFormat(Protocol):
    """A kind of task file. Register the class under `forkenv.formats`."""

    def claims(self, path: Path) -> bool:
        """Whether this file or folder is in this format."""

    def tasks(self, path: Path) -> Sequence[str]:
        """The ids of its tasks.

        If listing them is slow, also write `has_task(path, task_id)`. Loading one then asks that.
        """

    def load(self, path: Path, task_id: str) -> Sequence[Layer]:
        """One task as manifest data; later layers override earlier ones.

        It may also take `overrides`: the nested dict that the user will lay over them.
        """
