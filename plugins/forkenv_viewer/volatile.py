"""A run's volatile rules, which tell the changes that matter from those of clocks and tokens."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from forkenv import Run, Volatile
from forkenv.kit import structure


class VolatileRules:
    def __init__(self, run: Run, manifest: Mapping[str, Any]) -> None:
        declared = manifest.get("environment", {}).get("volatile", [])
        # From format 2 on, the header has the driver's rules, and then the manifest's again.
        drivers = run.header.volatile[: len(run.header.volatile) - len(declared)]
        self._rules = [structure(table, Volatile) for table in [*drivers, *declared]]

    def __bool__(self) -> bool:
        return bool(self._rules)

    @property
    def reach_the_screen(self) -> bool:
        return any(rule.state is None for rule in self._rules)

    def steady(self, value: Any) -> Any:
        """A state or an observation with its volatile parts left out."""
        if not self._rules:
            return value
        return self._without(value, [rule.state.split(".") for rule in self._rules if rule.state])

    def _without(self, value: Any, paths: list[list[str]]) -> Any:
        def below(key: Any) -> list[list[str]]:
            return [rest for first, *rest in paths if fnmatchcase(str(key), first)]

        if [] in paths:
            return None
        if isinstance(value, dict):
            kept = [key for key in value if [] not in below(key)]
            return {key: self._without(value[key], below(key)) for key in kept}
        if isinstance(value, list | tuple):
            return [self._without(item, below(index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            for rule in self._rules:
                if rule.text:
                    value = re.sub(rule.text, "…", value)
        return value
