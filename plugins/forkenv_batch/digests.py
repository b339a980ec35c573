"""A short digest of a plain value, by which two can be compared without being stored."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from forkenv.kit import jsonable


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(jsonable(value), sort_keys=True).encode()).hexdigest()[:16]
