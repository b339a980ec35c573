"""A trained policy's network: read from its ONNX file, and run with numpy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from forkenv import RequirementError

Floats = NDArray[np.float32]

_LINE = 16
"""How many float32 fill a cache line."""
_OPERATORS = ["Sub", "Mul", *["Gemm", "Sigmoid", "Mul"] * 3, "Gemm", "Split", "Tanh"]


class Network:
    """Normalises its input, applies three swish layers, and gives the mean action in [-1, 1]."""

    def __init__(self, file: bytes) -> None:
        mean, scale, *parameters = _constants(file)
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
    width = math.ceil(columns / _LINE) * _LINE
    room = np.zeros(rows * width + _LINE, np.float32)
    skip = -room.ctypes.data // room.itemsize % _LINE
    padded = room[skip : skip + rows * width].reshape(rows, width)
    padded[:, :columns] = matrix
    return padded


def _constants(file: bytes) -> list[Floats]:
    """The graph's tensors, in the order of their use."""
    try:
        graph = onnx.load_model_from_string(file).graph
    except DecodeError:
        raise RequirementError("the policy in `assets` is not an ONNX file") from None
    if [node.op_type for node in graph.node] != _OPERATORS:
        raise RequirementError("the policy in `assets` is not playground's: it has other layers")
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return [tensors[name] for node in graph.node for name in node.input if name in tensors]
