"""What volatile rules mean for values. Proofs, `forkenv volatile` and the viewer all ask here."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, Self

import attrs

from forkenv.contract.values import Volatile
from forkenv.plumbing.patterns import substitute

BLANK = "\N{HORIZONTAL ELLIPSIS}"


@attrs.frozen
class VolatileRules:
    """The `state` and `text` rules, as they apply at one place in a value."""

    _paths: tuple[tuple[str, ...], ...] = ()
    _patterns: tuple[str, ...] = ()

    @classmethod
    def of(cls, rules: Iterable[Volatile], paths: bool = True) -> Self:
        """At the top of a state or a structured observation. Any other has no `paths`."""
        rules = tuple(rules)
        return cls(
            tuple(tuple(rule.state.split(".")) for rule in rules if rule.state and paths),
            tuple(rule.text for rule in rules if rule.text),
        )

    @property
    def cover_all(self) -> bool:
        """Whether the whole value at this place may differ."""
        return () in self._paths

    def below(self, key: object) -> VolatileRules:
        """The rules for one item of the value at this place."""
        if not self._paths:
            return self
        deeper = (path[1:] for path in self._paths if path and fnmatchcase(str(key), path[0]))
        return VolatileRules(tuple(deeper), self._patterns)

    def blanked(self, text: str) -> str:
        for pattern in self._patterns:
            text = substitute(pattern, BLANK, text)
        return text

    def steady(self, value: Any) -> Any:
        """A copy without what may differ: keys are left out, and items of a list are None."""
        if self.cover_all:
            return None
        if isinstance(value, dict):
            rules = {key: self.below(key) for key in value}
            return {k: rules[k].steady(v) for k, v in value.items() if not rules[k].cover_all}
        if isinstance(value, list | tuple):
            return [self.below(index).steady(item) for index, item in enumerate(value)]
        return self.blanked(value) if isinstance(value, str) else value
