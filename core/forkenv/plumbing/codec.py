"""Plain values to JSON and back, exactly: tuples, any keys, big integers, bytes and arrays.

What JSON lacks is written as `{"$": TAG, "v": VALUE}`. Decoding builds values and runs nothing.
"""

from __future__ import annotations

import base64
import datetime
import html
import io
import json
import math
import re
import sys
import urllib.parse
from collections.abc import Callable, Mapping
from typing import Any

from forkenv.plumbing.errors import brief

# Masking a shorter value would garble ordinary text, and hide nothing.
SHORTEST_SECRET = 4
_ESCAPED_FORMS: dict[str, Callable[[str], str]] = {
    "|html": html.escape,
    "|url": urllib.parse.quote_plus,
    "|json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "|repr": lambda text: repr(text)[1:-1],
    "": str,  # Last, so that it is the name of a secret which no escaping changes.
}
_EXACT_IN_ANY_READER = 2**53
_TAGGED_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


class Unencodable(TypeError):
    """A value is not plain. `at` is the way to it."""

    def __init__(self, value: object) -> None:
        super().__init__()
        self.value = value
        self.at: list[object] = []

    def __str__(self) -> str:
        where = f" at {'.'.join(map(str, self.at))}" if self.at else ""
        return (
            f"a {type(self.value).__name__}{where} ({brief(self.value, 60)}) is not a plain value;"
            " use None, bool, numbers, str, bytes, list, tuple, set, dict or numpy arrays"
        )


class Codec:
    """Encodes and decodes. The values of `secrets` are stored as their names, and read back."""

    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        self._secrets = {
            f"{name}{form}": escape(value)
            for form, escape in _ESCAPED_FORMS.items()
            for name, value in (secrets or {}).items()
        }
        self._names = {v: name for name, v in self._secrets.items() if len(v) >= SHORTEST_SECRET}
        longest_first = map(re.escape, sorted(self._names, key=len, reverse=True))
        self._secret = re.compile(f"({'|'.join(longest_first)})") if self._names else None

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is str:
            return self._masked(value) if self._secret else value
        if kind is int:
            return value if abs(value) <= _EXACT_IN_ANY_READER else _tag("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _tag("float", repr(value))
        if kind is dict or isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, list):
            return [self._item(index, item) for index, item in enumerate(value)]
        return self._rare(value)

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        if "$" not in data:
            return {key: self.decode(item) for key, item in data.items()}
        tag, value = data["$"], data["v"]
        if tag == "dict":
            return {self.decode(key): self.decode(item) for key, item in value}
        if tag == "secret":
            return "".join(self._reveal(p) if index % 2 else p for index, p in enumerate(value))
        if tag in _TAGGED_COLLECTIONS:
            return _TAGGED_COLLECTIONS[tag](self.decode(value))
        return _TIMES[tag].fromisoformat(value) if tag in _TIMES else _SCALARS[tag](value)

    def hide(self, value: Any) -> Any:
        """A copy with references in place of secrets, to put in a message that may be cut."""
        return PLAIN.decode(self.encode(value)) if self._secret else value

    def _item(self, key: object, item: Any) -> Any:
        try:
            return self.encode(item)
        except Unencodable as error:
            error.at.insert(0, key)
            raise

    def _mapping(self, value: Mapping[Any, Any]) -> Any:
        if "$" not in value and all(type(key) is str for key in value):
            return {key: self._item(key, item) for key, item in value.items()}
        return _tag("dict", [[self.encode(k), self._item(k, item)] for k, item in value.items()])

    def _rare(self, value: Any) -> Any:
        for tag, collection in _TAGGED_COLLECTIONS.items():
            if isinstance(value, collection):
                items = list(value) if collection is tuple else sorted(value, key=repr)
                return _tag(tag, self.encode(items))
        for tag, moment in _TIMES.items():
            if isinstance(value, moment):
                return _tag(tag, value.isoformat())
        if isinstance(value, bytes | bytearray):
            return _tag("bytes" if isinstance(value, bytes) else "bytearray", _base64(value))
        if is_numpy(value) and not value.dtype.hasobject:
            tag = "array" if isinstance(value, sys.modules["numpy"].ndarray) else "scalar"
            return _tag(tag, _base64(array_to_bytes(value)))
        raise Unencodable(value)

    def _masked(self, text: str) -> Any:
        assert self._secret
        parts = self._secret.split(text)
        parts[1::2] = [self._names[secret] for secret in parts[1::2]]
        return _tag("secret", parts) if len(parts) > 1 else text

    def _reveal(self, name: str) -> str:
        return self._secrets.get(name, f"${{env:{name}}}")


def is_numpy(value: object) -> bool:
    """Whether this is an array or an array scalar, without importing numpy to ask."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def array_to_bytes(array: Any) -> bytes:
    import numpy

    buffer = io.BytesIO()
    numpy.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(data: bytes) -> Any:
    import numpy

    return numpy.load(io.BytesIO(data), allow_pickle=False)


def _tag(tag: str, value: Any) -> dict[str, Any]:
    return {"$": tag, "v": value}


def _base64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


_SCALARS: dict[str, Callable[[str], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "bytes": base64.b64decode,
    "bytearray": lambda text: bytearray(base64.b64decode(text)),
    "array": lambda text: array_from_bytes(base64.b64decode(text)),
    "scalar": lambda text: array_from_bytes(base64.b64decode(text))[()],
}

PLAIN = Codec()
