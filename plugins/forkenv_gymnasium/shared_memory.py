"""Text and plain values in the shared memory through which `AsyncVectorEnv` passes observations."""

from __future__ import annotations

import json
import multiprocessing
from collections.abc import Sequence
from typing import Any

from gymnasium.vector import utils

from forkenv import InputError
from forkenv.kit import Codec
from forkenv_gymnasium.spaces import AnyOf

_SLOT_BYTES = 4 << 20
_LENGTH_BYTES = 4
_CODEC = Codec()


class _Slots(Sequence[Any]):
    """Each environment's latest value. Gymnasium makes this view once, and copies it every step."""

    def __init__(self, slots: list[Any]) -> None:
        self._slots = slots

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        slot = memoryview(self._slots[index]).cast("B")
        length = int.from_bytes(slot[:_LENGTH_BYTES])
        return _CODEC.decode(json.loads(bytes(slot[_LENGTH_BYTES : _LENGTH_BYTES + length])))

    def __deepcopy__(self, memo: dict[int, Any]) -> tuple[Any, ...]:
        return tuple(self)


def register() -> None:
    utils.create_shared_memory.register(AnyOf, _create)
    utils.read_from_shared_memory.register(AnyOf, _read)
    utils.write_to_shared_memory.register(AnyOf, _write)


def _create(space: AnyOf, n: int = 1, ctx: Any = multiprocessing) -> Any:
    slots = [ctx.RawArray("B", _SLOT_BYTES) for _ in range(n)]
    for index in range(n):
        _write(space, index, None, slots)
    return slots


def _read(space: AnyOf, shared_memory: Any, n: int = 1) -> Any:
    return _Slots(shared_memory)


def _write(space: AnyOf, index: int, value: Any, shared_memory: Any) -> None:
    text = json.dumps(_CODEC.encode(value)).encode()
    data = len(text).to_bytes(_LENGTH_BYTES) + text
    if len(data) > _SLOT_BYTES:
        raise InputError(
            f"an observation of {len(data)} bytes does not fit in its {_SLOT_BYTES} of shared"
            " memory. Make the vector environment with shared_memory=False."
        )
    memoryview(shared_memory[index]).cast("B")[: len(data)] = data
