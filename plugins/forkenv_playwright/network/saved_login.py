"""A login that Playwright saved as a `storage_state` file, and keeping it out of the record."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import attrs


@attrs.frozen
class SavedLogin:
    content: dict[str, Any] = attrs.field(repr=False)
    origins: frozenset[str]
    secret_keys: frozenset[str]
    """The localStorage keys and the databases that the file fills."""

    @classmethod
    def read(cls, path: Path) -> SavedLogin:
        try:
            content = json.loads(path.read_bytes())
            origins = content.get("origins", [])
            stored = [
                item["name"]
                for origin in origins
                for item in [*origin["localStorage"], *origin.get("indexedDB", [])]
            ]
            if not (origins or content["cookies"]):
                raise ValueError("it holds no cookie and no storage")
            return cls(content, frozenset(one["origin"] for one in origins), frozenset(stored))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                f"saved_login: {path} is not a storage state that Playwright saved"
                f" ({type(error).__name__}: {error}). Make one with"
                " `playwright open --save-storage FILE URL`."
            ) from None

    def conceal(self, storage: dict[str, Any]) -> dict[str, Any]:
        """An origin's storage with digests under the login's keys, whose values a site renews."""
        concealed = dict(storage)
        for kind in ("local", "indexed_db"):
            if isinstance(storage.get(kind), dict):
                concealed[kind] = {
                    key: digest(value) if key in self.secret_keys else value
                    for key, value in storage[kind].items()
                }
        return concealed


def digest(value: Any) -> str:
    return f"sha256:{hashlib.sha256(repr(value).encode()).hexdigest()}"
