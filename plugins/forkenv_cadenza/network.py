"""A trained policy's network: read from its ONNX file, and run with numpy."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forkenv import RequirementError

Floats = NDArray[np.float32]

# Field numbers in onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODES, _GRAPH_TENSORS = 1, 5
_NODE_INPUTS, _NODE_OPERATOR = 1, 4
_TENSOR_SHAPE, _TENSOR_NAME, _TENSOR_BYTES = 1, 8, 9
_LINE = 16
_OPERATORS = b"Sub Mul" + b" Gemm Sigmoid Mul" * 3 + b" Gemm Split Tanh"


class Network:
    """Normalises its input, applies three swish layers, and gives the mean action in [-1, 1]."""

    def __init__(self, onnx: bytes) -> None:
        mean, scale, *parameters = _constants(onnx)
        weights, biases = parameters[::2], parameters[1::2]
        weights[0] = weights[0] * scale[:, None]
        biases[0] = biases[0] - (mean[:, None] * weights[0]).sum(axis=0)
        # This runs every tick, and numpy's time goes on calls: so each bias is one more weight,
        # on an input that is always 1, and every array is made beforehand.
        *hidden, last = (np.vstack(pair).T for pair in zip(weights, biases, strict=True))
        hidden = [_aligned(matrix / 2) for matrix in hidden]
        last = _aligned(last[: len(last) // 2])  # The other half is the spread, for training.
        inputs = [np.ones(matrix.shape[1], np.float32) for matrix in (*hidden, last)]
        self.input: Floats = inputs[0][: len(mean)]
        self._hidden = [
            (matrix, before, np.empty(len(matrix), np.float32), after[: len(matrix)])
            for matrix, before, after in zip(hidden, inputs, inputs[1:], strict=False)
        ]
        self._last = last, inputs[-1]

    def run(self, action: Floats) -> None:
        """Write the action for what `input` holds."""
        for matrix, before, half, after in self._hidden:
            # swish(x) is h + h * tanh(h) for h = x / 2, which cannot overflow.
            matrix.dot(before, half)
            np.tanh(half, after)
            after *= half
            after += half
        matrix, before = self._last
        np.tanh(matrix.dot(before), action)


def _aligned(matrix: NDArray[Any]) -> Floats:
    """With zeros added so that each row starts a cache line, which BLAS reads a third faster."""
    rows, columns = matrix.shape
    width = -(-columns // _LINE) * _LINE
    room = np.zeros(rows * width + _LINE, np.float32)
    skip = -room.ctypes.data // room.itemsize % _LINE
    padded = room[skip : skip + rows * width].reshape(rows, width)
    padded[:, :columns] = matrix
    return padded


def _constants(onnx: bytes) -> list[Floats]:
    """The graph's tensors, in the order of their use."""
    try:
        graph = _message(_message(onnx)[_MODEL_GRAPH][0])
        nodes = [_message(node) for node in graph[_GRAPH_NODES]]
        if b" ".join(node[_NODE_OPERATOR][0] for node in nodes) != _OPERATORS:
            raise ValueError("it has other layers")
        tensors = {
            t[_TENSOR_NAME][0]: np.frombuffer(t[_TENSOR_BYTES][0], "<f4").reshape(t[_TENSOR_SHAPE])
            for t in map(_message, graph[_GRAPH_TENSORS])
        }
    except (IndexError, ValueError) as error:
        raise RequirementError(f"the policy in `assets` is not playground's: {error}") from None
    return [tensors[name] for node in nodes for name in node[_NODE_INPUTS] if name in tensors]


def _message(data: bytes) -> dict[int, list[Any]]:
    """A protocol buffer's fields by number. Reading four layers is not worth a dependency."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        value, at = _varint(data, at)
        if key & 7 == 2:
            fields[key >> 3].append(data[at : at + value])
            at += value
        elif key & 7 == 0:
            fields[key >> 3].append(value)
        else:
            raise ValueError("it is not an ONNX file")
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at
