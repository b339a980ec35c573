"""What the in-memory drivers share: a declared state that resets, saves and restores."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from forkenv import DriverError, hookimpl
from forkenv_memory.rules import Effect, Rule, Store


def not_covered(rules: Iterable[Rule]) -> tuple[str, ...]:
    """The state holds the whole world, but for where its random choices have got to."""
    if any(effect.choice for rule in rules for effect in rule.effects):
        return ("which random choices will come next",)
    return ()


@attrs.define(eq=False, kw_only=True)
class InMemory:
    initial: dict[str, Any] = attrs.field(alias="state", factory=dict)
    on_reset: tuple[Effect, ...] = ()
    _store: Store = attrs.field(init=False, factory=Store)
    _ui: dict[str, Any] = attrs.field(init=False, factory=dict)

    @hookimpl
    def reset(self, seed: int) -> None:
        self._store, self._ui = Store(self.initial, seed), self._initial_ui()
        if not (result := self._store.run(Rule(effects=self.on_reset))).ok:
            raise DriverError(f"environment.options.on_reset: {result.error}")

    @hookimpl
    def state(self) -> dict[str, Any]:
        return self._store.values | self._ui

    @hookimpl
    def checkpoint(self) -> dict[str, Any]:
        return {"store": attrs.asdict(self._store, recurse=False), "ui": self._ui}

    @hookimpl
    def restore(self, checkpoint: dict[str, Any]) -> None:
        self._store, self._ui = Store(**checkpoint["store"]), checkpoint["ui"]

    def _initial_ui(self) -> dict[str, Any]:
        return {}
