"""The actions that one environment accepts, and the parsing of what an agent sends."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import attrs

from forkenv.actions import gym_anything
from forkenv.actions.input import InputAction
from forkenv.contract.events import Input
from forkenv.plumbing.codec import MAX_DEPTH, is_too_deep
from forkenv.plumbing.errors import InvalidAction, brief, suggest
from forkenv.plumbing.structuring import Invalid, init_fields, structure, unstructure

_TOO_DEEP = f"an action is nested more than {MAX_DEPTH} deep, or holds itself"


def is_for_agents(action: type) -> bool:
    return bool(getattr(action, "for_agents", True))


@attrs.frozen
class Action:
    """A well-formed action. `value` is its attrs object, and `lowered` is what `act` receives."""

    name: str
    value: Any
    lowered: Any

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.name, **unstructure(self.value)}


@attrs.frozen
class ActionSpace:
    types: Mapping[str, type]

    @functools.cached_property
    def of_the_agent(self) -> ActionSpace:
        """Without the actions that a driver keeps for interventions and set-up."""
        return ActionSpace({name: cls for name, cls in self.types.items() if is_for_agents(cls)})

    def parse(self, batch: Any) -> list[Action]:
        """Parse one action or a list of them, or raise `InvalidAction`."""
        if not isinstance(batch, list | tuple):
            batch = [batch]
        return [action for raw in batch for action in self._parse(raw)]

    def _parse(self, raw: Any) -> list[Action]:
        if not isinstance(raw, dict | Mapping):
            raw = self._as_dict(raw)
        if is_too_deep(raw):
            raise InvalidAction(_TOO_DEEP)
        name = raw.get("type")
        try:
            # A driver's own action of the same name wins over Gym Anything's.
            ours = isinstance(name, str) and name in self.types and "time" not in raw
            translated = None if ours else gym_anything.translate(raw)
            if translated is None:
                return [self._build(raw)]
            return [self._build(one) for one in translated]
        except Invalid as error:
            raise InvalidAction(f"invalid action {brief(raw)}: {error}") from None

    def _build(self, raw: Mapping[str, Any]) -> Action:
        fields = dict(raw)
        name = fields.pop("type", None)
        if not isinstance(name, str):
            raise InvalidAction(f'action {brief(raw)} needs a "type": {", ".join(self.types)}')
        if name not in self.types:
            hint = suggest(name, self.types, listing=True)
            raise InvalidAction(f'the driver has no action "{name}". {hint}')
        value: Any = structure(fields, self.types[name])
        lowered = Input(tuple(value.events())) if isinstance(value, InputAction) else value
        return Action(name, value, lowered)

    def _as_dict(self, value: object) -> dict[str, Any]:
        for name, cls in self.types.items():
            if type(value) is cls:
                if is_too_deep([getattr(value, field.name) for field in init_fields(cls)]):
                    raise InvalidAction(_TOO_DEEP)
                return {"type": name, **unstructure(value)}
        raise InvalidAction(
            f'{brief(value)} is not an action; send a dict whose "type" is one of:'
            f" {', '.join(self.types)}"
        )
