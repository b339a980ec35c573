"""Drawing valid random actions, for any driver."""

from __future__ import annotations

import random
import re
import string
from collections.abc import Callable, Collection, Mapping
from typing import Any

from forkenv.contract.values import Observation
from forkenv.plumbing.errors import AgentError, InvalidAction
from forkenv.plumbing.json_schema import Schema, json_schema

_TRIES = 200
# Ending, sleeping, leaving the site and holding keys down make a random walk short or dull.
_UNUSUAL = {"done", "wait", "goto", "key_down", "key_up", "mouse_down", "mouse_up"}
_KEYS = ("enter", "tab", "backspace", "space", "up", "down", "left", "right", "escape")


def random_action(
    types: Mapping[str, type],
    validate: Callable[[Any], None],
    observation: Observation,
    seed: str,
    only: Collection[str] | None = None,
) -> dict[str, Any]:
    """An action that `validate` accepts. Equal arguments give an equal action."""
    usual = types.keys() - _UNUSUAL
    names = sorted(only or usual or ["wait"])
    dice = _Dice(seed, observation)
    for _ in range(_TRIES):
        name = dice.choice(names)
        action = {"type": name, **dice.value(json_schema(types[name]), name)}
        try:
            validate(action)
        except InvalidAction as error:
            refusal = error
        else:
            return action
    raise AgentError(f"no valid action was drawn in {_TRIES} tries: {refusal}")


class _Dice:
    """Draws values for a schema, on the screen and among the elements that are observed."""

    def __init__(self, seed: str, observation: Observation) -> None:
        self._random = random.Random(seed)
        self.choice = self._random.choice
        width, height = observation.get("screen", {}).get("resolution", (100, 100))
        self._extent = {"x": width, "y": height}
        self._ids = re.findall(r"^[\s-]*\[(\w+)\]", observation.get("accessibility", ""), re.M)

    def value(self, schema: Schema, name: str) -> Any:
        draw = self._random
        if "enum" in schema:
            return draw.choice(schema["enum"])
        if name == "keys":
            return draw.choice(_KEYS)
        if name == "id" and self._ids:
            return draw.choice(self._ids)
        if name == "path" and schema.get("minItems") == 2:
            return [[draw.randrange(size) for size in self._extent.values()] for _ in range(2)]
        if "anyOf" in schema:
            return self.value(draw.choice(schema["anyOf"]), name)
        match schema.get("type"):
            case "object":
                fields = schema.get("properties", {})
                keys = [key for key in fields if key in schema["required"] or draw.random() < 0.5]
                keys = ["id" if key == "selector" and self._ids else key for key in keys]
                return {key: self.value(fields[key], key) for key in keys if key in fields}
            case "array":
                if "prefixItems" in schema:
                    return [self.value(item, name) for item in schema["prefixItems"]]
                length = schema.get("minItems", 1)
                return [self.value(schema.get("items", {}), name) for _ in range(length)]
            case "boolean":
                return draw.random() < 0.5
            case "string":
                return "".join(draw.choices(string.ascii_lowercase, k=draw.randint(1, 6)))
        return self._number(schema, name)

    def _number(self, schema: Schema, name: str) -> float:
        if name in self._extent and schema.get("minimum") == 0 and schema.get("type") == "integer":
            return self._random.randrange(self._extent[name])
        floor, ceiling = schema.get("minimum", float("-inf")), schema.get("maximum", float("inf"))
        middle = min(max(0, floor), ceiling)
        low, high = max(floor, middle - 5), min(ceiling, middle + 5)
        if schema.get("type") == "number":
            return self._random.uniform(low, high)
        return self._random.randint(int(low), int(high))
