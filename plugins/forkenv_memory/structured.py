"""`memory-structured`: a state, and actions with parameters, conditions and effects."""

from __future__ import annotations

import functools
import keyword
from typing import Annotated, Any, Literal

import attrs

from forkenv import ActionResult, Between, Observation, Traits, hookimpl
from forkenv.kit import structure
from forkenv_memory.base import InMemory, not_covered
from forkenv_memory.rules import Rule, as_text

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}


@attrs.frozen
class Parameter:
    """An action's parameter. One without a default is required."""

    type: Literal["string", "integer", "number", "boolean"] = "string"
    choices: tuple[str | int, ...] = ()
    min: int | float | None = None
    max: int | float | None = None
    default: bool | int | float | str | None = None

    def __attrs_post_init__(self) -> None:
        if self.default is not None:
            structure(self.default, self.hint())

    def hint(self) -> Any:
        if self.choices:
            return Literal[self.choices]
        return Annotated[_TYPES[self.type], Between(self.min, self.max)]


@attrs.frozen(kw_only=True)
class DeclaredAction(Rule):
    description: str = ""
    parameters: dict[str, Parameter] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        for name in self.parameters:
            if name in ("type", "self") or keyword.iskeyword(name) or not name.isidentifier():
                raise ValueError(f'"{name}" cannot be the name of a parameter')


@functools.cache
def _action_class(name: str, about: str, parameters: tuple[tuple[str, Parameter], ...]) -> type:
    fields = {
        key: attrs.field(type=p.hint(), default=attrs.NOTHING if p.default is None else p.default)
        for key, p in parameters
    }
    return attrs.make_class(name, fields, class_body={"__doc__": about}, frozen=True, kw_only=True)


@attrs.define(eq=False, kw_only=True)
class MemoryStructured(InMemory):
    """A world of plain values. `hidden` keys are never observed; `text` is a template."""

    declared: dict[str, DeclaredAction] = attrs.field(alias="actions", factory=dict)
    hidden: tuple[str, ...] = ()
    text: str | None = None

    def __attrs_post_init__(self) -> None:
        if unknown := set(self.hidden) - self.initial.keys():
            raise ValueError(f"hidden names {', '.join(sorted(unknown))}, which the state lacks")

    @hookimpl
    def capabilities(self) -> set[str]:
        return {
            "structured_observation",
            "text_observation",
            "state_inspection",
            "snapshot_restore",
        }

    @hookimpl
    def traits(self) -> Traits:
        return Traits(
            observe=("structured", "text") if self.text else ("structured",),
            not_covered=not_covered(self.declared.values()),
        )

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {
            name: _action_class(name, action.description, tuple(action.parameters.items()))
            for name, action in self.declared.items()
        }

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        visible = {k: value for k, value in self._store.values.items() if k not in self.hidden}
        observation: Observation = {"structured": visible}
        if "text" in modalities:
            listing = "\n".join(f"{key}: {as_text(value)}" for key, value in visible.items())
            observation["text"] = as_text(self._store.fill(self.text, {})) if self.text else listing
        return observation

    @hookimpl
    def act(self, action: Any, actor: str | None) -> ActionResult:
        given = ({"actor": actor} if actor else {}) | attrs.asdict(action)
        return self._store.run(self.declared[type(action).__name__], given)
