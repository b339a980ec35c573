"""The server's replies, as classes."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import attrs

from forkenv import Between, Volatile

_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list[Any],
    "object": dict[str, Any],
}


@attrs.frozen
class Parameter:
    type: Literal["string", "integer", "number", "boolean", "array", "object"]
    enum: tuple[str | int, ...] = ()
    minimum: int | float | None = None
    maximum: int | float | None = None
    default: Any = None

    def field(self) -> Any:
        hint: Any = _TYPES[self.type]
        if self.enum:
            hint = Literal[self.enum]
        elif (self.minimum, self.maximum) != (None, None):
            hint = Annotated[hint, Between(self.minimum, self.maximum)]
        return attrs.field(
            type=hint, default=attrs.NOTHING if self.default is None else self.default
        )


@attrs.frozen
class ActionType:
    description: str = ""
    parameters: dict[str, Parameter] = attrs.field(factory=dict)

    def as_class(self, name: str) -> type:
        fields = {key: parameter.field() for key, parameter in self.parameters.items()}
        body = {"__doc__": self.description, "wire_name": name}
        return attrs.make_class("Action", fields, class_body=body, frozen=True, kw_only=True)


@attrs.frozen
class Description:
    protocol: Literal[1]
    capabilities: frozenset[str]
    actions: dict[str, ActionType] = attrs.field(factory=dict)
    volatile: tuple[Volatile, ...] = ()
    side_effects: str | None = None
    not_covered: tuple[str, ...] = ()


@attrs.frozen
class Started:
    instruction: str | None = None


@attrs.frozen
class Inspected:
    state: Any
    unreadable: dict[str, str] = attrs.field(factory=dict)
    """The keys of the state that the server could not read, and why."""

    def __attrs_post_init__(self) -> None:
        if self.unreadable and not isinstance(self.state, dict):
            raise ValueError("unreadable names keys of the state, which must then be an object")


@attrs.frozen
class Saved:
    checkpoint: Any
