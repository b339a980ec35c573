"""Plain values to JSON and back, exactly: tuples, any keys, big integers, bytes and arrays.

What JSON lacks is written as `{"$": TAG, "v": VALUE}`. Decoding builds values and runs nothing.

The tags are:

- `tuple`, `set`, `frozenset`: a list.
- `dict`: pairs, when a key is not a string or holds a secret.
- `int`: hexadecimal, beyond 2^53. `float`: NaN and the infinities.
- `bytes`, `bytearray`: Base64. `array`, `scalar`: numpy's .npy, in Base64.
- `date`, `time`, `datetime`: ISO 8601.
- `secret`, `secret bytes`: text and the names of variables, in turns. A name such as `TOKEN|url`
  says how the value was escaped.
- `unreadable`: why a part of the state could not be read.
"""

from __future__ import annotations

import base64
import datetime
import io
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson

from forkenv.plumbing.errors import brief
from forkenv.plumbing.secrets import Secrets

MAX_DEPTH = 150
_EXACT = range(-(2**53), 2**53 + 1)
"""The whole numbers that any reader of JSON takes exactly."""
_TEXT, _NESTED = {str}, {list, dict}
_LONG = 64
_ONLY_PLAIN = (
    orjson.OPT_STRICT_INTEGER
    | orjson.OPT_PASSTHROUGH_SUBCLASS
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
)
_TAGGED_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


class Unreadable(dict[str, str]):
    """Stands in a state for a part that could not be read. It is never evidence in a proof.

    To a verifier and in a run it is `{"failed": why}`.
    """

    def __init__(self, why: str) -> None:
        super().__init__(failed=why)

    @property
    def why(self) -> str:
        return self["failed"]

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Unreadable, (self.why,)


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
        self.use(secrets or {})

    def use(self, secrets: Mapping[str, str]) -> None:
        """Mask these from now on."""
        self._secrets = Secrets(secrets)
        self._has_secrets = bool(self._secrets)
        self._unchanged = {bool, type(None)} | (set() if self._has_secrets else _TEXT)

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is str:
            return self._masked(value) if self._has_secrets else value
        if kind is int:
            return value if value in _EXACT else _tag("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _tag("float", repr(value))
        if kind in _NESTED and not self._has_secrets and (copy := json_copy(value)):
            return copy
        if kind is Unreadable:
            return _tag("unreadable", self.encode(value.why))
        if kind is dict or isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, list):
            return [self._item(index, item) for index, item in enumerate(value)]
        return self._rare(value)

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return json_copy(data) or [
                self.decode(item) if type(item) in _NESTED else item for item in data
            ]
        if type(data) is not dict:
            return data
        if "$" not in data:
            return {k: self.decode(v) if type(v) in _NESTED else v for k, v in data.items()}
        tag, value = data["$"], data["v"]
        if tag == "dict":
            return {self.decode(key): self.decode(item) for key, item in value}
        if tag == "secret":
            return self._secrets.join(value)
        if tag == "secret bytes":
            return _as_bytes(self._secrets.join(value))
        if tag == "unreadable":
            return Unreadable(self.decode(value))
        if tag in _TAGGED_COLLECTIONS:
            return _TAGGED_COLLECTIONS[tag](self.decode(value))
        return _TIMES[tag].fromisoformat(value) if tag in _TIMES else _SCALARS[tag](value)

    def hide(self, value: Any) -> Any:
        """A copy with references in place of secrets, to put in a message that may be cut."""
        return PLAIN.decode(self.encode(value)) if self._has_secrets else value

    def _item(self, key: object, item: Any) -> Any:
        try:
            return self.encode(item)
        except Unencodable as error:
            error.at.insert(0, key)
            raise

    def _mapping(self, value: Mapping[Any, Any]) -> Any:
        keys_are_text = "$" not in value and _TEXT.issuperset(map(type, value))
        if keys_are_text and not (self._has_secrets and self._any_is_secret(value)):
            # Most values of a large table need no work, and a call for each would triple the time.
            return {
                key: item
                if type(item) in self._unchanged or (type(item) is int and item in _EXACT)
                else self._item(key, item)
                for key, item in value.items()
            }
        return _tag("dict", [[self.encode(k), self._item(k, item)] for k, item in value.items()])

    def _rare(self, value: Any) -> Any:
        for tag, collection in _TAGGED_COLLECTIONS.items():
            if isinstance(value, collection):
                items = list(value) if collection is tuple else sorted(value, key=repr)
                return _tag(tag, self.encode(items))
        for tag, moment in _TIMES.items():
            if isinstance(value, moment):
                return _tag(tag, value.isoformat())
        if type(value) is bytes and self._has_secrets:
            parts = self._secrets.split(value.decode("utf-8", "surrogateescape"))
            if len(parts) > 1:
                return _tag("secret bytes", parts)
        if isinstance(value, bytes | bytearray):
            return _tag("bytes" if isinstance(value, bytes) else "bytearray", _base64(value))
        if is_numpy(value) and not value.dtype.hasobject:
            tag = "array" if isinstance(value, sys.modules["numpy"].ndarray) else "scalar"
            return _tag(tag, _base64(array_to_bytes(value)))
        raise Unencodable(value)

    def _masked(self, text: str) -> Any:
        parts = self._secrets.split(text)
        return _tag("secret", parts) if len(parts) > 1 else text

    def _any_is_secret(self, keys: Iterable[str]) -> bool:
        return any(len(self._secrets.split(key)) > 1 for key in keys)


def json_copy(value: Any) -> Any:
    """A copy of a long list or dict that needs no tag and has none, or else None.

    Most tables are like that, and this is three times as fast as walking them.
    """
    if len(value) < _LONG:
        return None
    try:
        text = orjson.dumps(value, option=_ONLY_PLAIN)
    except orjson.JSONEncodeError:
        return None
    # Tuples and NaN are written as something else, which the comparison finds.
    return copy if b'"$":' not in text and (copy := orjson.loads(text)) == value else None


def is_too_deep(value: object, room: int = MAX_DEPTH) -> bool:
    """Whether collections are nested beyond `MAX_DEPTH`, as in a value that holds itself."""
    if isinstance(value, str | int | float):
        return False
    if isinstance(value, dict | Mapping):
        value = [*value.keys(), *value.values()]
    if not isinstance(value, list | tuple | set | frozenset):
        return False
    return room == 0 or any(is_too_deep(item, room - 1) for item in value)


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


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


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
