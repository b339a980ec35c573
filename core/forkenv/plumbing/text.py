"""Values as text and as strict JSON, for terminals and other programs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from forkenv.plumbing.codec import is_numpy, json_copy


def printable(text: object) -> str:
    """Text from an agent or a world, with nothing left in it that a terminal would obey."""
    return re.sub(r"[\0-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def table(rows: Iterable[Sequence[object]]) -> str:
    """Rows as aligned columns."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def counted(number: int, noun: str) -> str:
    """As in "1 step" and "2 steps"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def jsonable(value: Any) -> Any:
    """Plain values as strict JSON can hold them, for other programs: readable, not exact."""
    if is_numpy(value):
        value = value.tolist()
    if isinstance(value, dict | list) and (copy := json_copy(value)):
        return copy
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(jsonable, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
