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
_OPERATORS = b"Sub Mul" + b" Gemm Sigmoid Mul" * 3 + b" Gemm Split Tanh"


class Network:
    """Normalises its input, applies three swish layers, and gives the mean action in [-1, 1]."""

    def __init__(self, onnx: bytes) -> None:
        self._mean, self._scale, *parameters = _constants(onnx)
        *hidden, (weights, bias) = zip(parameters[::2], parameters[1::2], strict=True)
        # swish(x) is h + h * tanh(h) for h = x / 2, which is quicker and cannot overflow.
        self._hidden = [(w / 2, b / 2) for w, b in hidden]
        actions = len(bias) // 2  # The other half is the spread, which only training uses.
        self._weights, self._bias = weights[:, :actions].copy(), bias[:actions]

    def __call__(self, observation: Floats) -> Floats:
        x = (observation - self._mean) * self._scale
        for weights, bias in self._hidden:
            half = x.dot(weights)
            half += bias
            x = np.tanh(half)
            x *= half
            x += half
        action: Floats = np.tanh(x.dot(self._weights) + self._bias)
        return action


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
