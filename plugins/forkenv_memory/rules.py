"""The small language that the in-memory worlds share: state, conditions, effects and templates.

In any text, `{name}` is an action's parameter or else a dotted path of the state. Templates nest,
as in `{prices.{item}}`, and one that is the whole text keeps its value's type.
"""

from __future__ import annotations

import operator
import random
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from forkenv import ActionResult
from forkenv.kit import Codec, get_path, set_path

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": operator.eq,
    "not_equals": operator.ne,
    "at_least": operator.ge,
    "at_most": operator.le,
    "contains": operator.contains,
}
_CHANGES: dict[str, Callable[[Any, Any], Any]] = {
    "set": lambda _, value: value,
    "add": operator.add,
    "subtract": operator.sub,
    "append": lambda items, value: [*items, value],
    "remove": lambda items, value: items[: items.index(value)] + items[items.index(value) + 1 :],
}
_HOLE = re.compile(r"\{((?:[\w.-]|\{[\w.-]+\})+)\}")

_CODEC = Codec()


class Refused(Exception):
    """The world says no."""


@attrs.frozen
class Condition:
    """Holds if the value at `path` passes each test given; with none, if it is not empty or 0."""

    path: str
    equals: Any = None
    not_equals: Any = None
    at_least: Any = None
    at_most: Any = None
    contains: Any = None
    error: str | None = None


@attrs.frozen
class Effect:
    """Changes the path that `set`, `add`, `subtract`, `append` or `remove` names.

    It uses `value`, or one of `choice` drawn from the episode's seed, and only `when` all hold.
    """

    set: str | None = None
    add: str | None = None
    subtract: str | None = None
    append: str | None = None
    remove: str | None = None
    value: Any = None
    choice: tuple[Any, ...] = ()
    when: tuple[Condition, ...] = ()

    def __attrs_post_init__(self) -> None:
        if sum(getattr(self, change) is not None for change in _CHANGES) != 1:
            raise ValueError(f"give exactly one of {', '.join(_CHANGES)}")
        has_value, has_choice = self.value is not None, bool(self.choice)
        if has_value == has_choice:
            raise ValueError("give either value or choice")


@attrs.frozen(kw_only=True)
class Rule:
    """What an action, a button or a shortcut does: all of it, or nothing if it is refused."""

    requires: tuple[Condition, ...] = ()
    effects: tuple[Effect, ...] = ()
    reward: float | None = None
    terminates: bool = False


@attrs.define
class Store:
    """The state. `values` is replaced and never changed in place, so it is safe to hand out."""

    values: dict[str, Any] = attrs.field(factory=dict)
    seed: int = 0
    draws: int = 0

    def run(self, rule: Rule, parameters: Mapping[str, Any] | None = None) -> ActionResult:
        trial = Store(_copy_of(self.values), self.seed, self.draws)
        parameters = parameters or {}
        try:
            for condition in rule.requires:
                if not trial.holds([condition], parameters):
                    why = condition.error or f"the condition on {condition.path} does not hold"
                    raise Refused(trial.fill(why, parameters))
            for effect in rule.effects:
                if trial.holds(effect.when, parameters):
                    trial._apply(effect, parameters)
        except Refused as refusal:
            return ActionResult(ok=False, error=str(refusal))
        self.values, self.draws = trial.values, trial.draws
        return ActionResult(reward=rule.reward, terminated=rule.terminates)

    def get(self, path: str) -> Any:
        try:
            return get_path(self.values, path)
        except LookupError:
            raise Refused(f'there is no "{path}"') from None

    def put(self, path: str, value: Any) -> None:
        self.values = _copy_of(self.values)
        set_path(self.values, path, value)

    def holds(self, conditions: Iterable[Condition], parameters: Mapping[str, Any]) -> bool:
        return all(self._holds(condition, parameters) for condition in conditions)

    def fill(self, template: Any, parameters: Mapping[str, Any]) -> Any:
        """Fill in the holes. What is put in is never itself read as a template."""
        if isinstance(template, dict):
            return {key: self.fill(item, parameters) for key, item in template.items()}
        if isinstance(template, list):
            return [self.fill(item, parameters) for item in template]
        if not isinstance(template, str):
            return template

        def look_up(hole: re.Match[str]) -> Any:
            name = str(self.fill(hole[1], parameters))
            return parameters[name] if name in parameters else _copy_of(self.get(name))

        if whole := _HOLE.fullmatch(template):
            return look_up(whole)
        return _HOLE.sub(lambda hole: as_text(look_up(hole)), template)

    def _holds(self, condition: Condition, parameters: Mapping[str, Any]) -> bool:
        value = self.get(str(self.fill(condition.path, parameters)))
        tests = [(test, getattr(condition, name)) for name, test in _TESTS.items()]
        given = [test(value, self.fill(to, parameters)) for test, to in tests if to is not None]
        return all(given) if given else bool(value)

    def _apply(self, effect: Effect, parameters: Mapping[str, Any]) -> None:
        change = next(name for name in _CHANGES if getattr(effect, name) is not None)
        path, value = str(self.fill(getattr(effect, change), parameters)), effect.value
        if effect.choice:
            self.draws += 1
            value = random.Random(f"{self.seed} {self.draws}").choice(effect.choice)
        value = self.fill(value, parameters)
        old = None if change == "set" else self.get(path)
        if change == "remove" and value not in (old or ()):
            raise Refused(f"{path} does not hold {value!r}")
        try:
            set_path(self.values, path, _CHANGES[change](old, value))
        except LookupError:
            raise Refused(f'there is no "{path}"') from None


def as_text(value: Any) -> str:
    return ", ".join(map(as_text, value)) if isinstance(value, list) else str(value)


def _copy_of(value: Any) -> Any:
    """For plain values, this is several times as fast as `copy.deepcopy`."""
    return _CODEC.decode(_CODEC.encode(value))
