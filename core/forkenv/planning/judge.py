"""Holding the values that verifiers read against what their tables expect."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import attrs

from forkenv.contract.equality import same
from forkenv.contract.values import Verdict
from forkenv.contract.verifier import Absent, Ending, Uncompared, Verifier
from forkenv.plumbing.codec import PLAIN, Codec, is_numpy
from forkenv.plumbing.errors import VerifierError, brief, describe
from forkenv.plumbing.structuring import Regex


@attrs.frozen
class Measure:
    name: str


@attrs.frozen
class Expectation:
    """The keys that every `[[task.verify]]` may have. All that are given must hold."""

    name: str | None = None
    equals: Any = None
    contains: Any = None
    matches: Regex | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def compares(self) -> bool:
        return bool(self._wanted())

    def judge(self, value: Any, uncompared: Uncompared, codec: Codec) -> Verdict:
        if isinstance(value, Absent):
            return Verdict(False, detail=value.why)
        if isinstance(value, Verdict):
            if not self.compares:
                return value
            value = value.score
        if not self.compares and uncompared == "verdict":
            return _as_verdict(value)
        if not self.compares and uncompared == "explicit":
            if not isinstance(value, bool):
                raise VerifierError(
                    f"a verifier without a comparison gave {brief(value)}. Let it return a Verdict"
                    " or a bool, or give its table equals, contains, matches, at_least or at_most."
                )
            return Verdict(value)
        found = f"found {brief(codec.hide(value))}"
        for test, wanted in self._wanted().items():
            if not _TESTS[test](_as_toml(value), wanted):
                return Verdict(
                    False, detail=f"expected {test} {brief(codec.hide(wanted))}, {found}"
                )
        return Verdict(True, detail=found)

    def _wanted(self) -> dict[str, Any]:
        return {test: getattr(self, test) for test in _TESTS if getattr(self, test) is not None}


def _as_verdict(value: Any) -> Verdict:
    value = _as_toml(value)
    if isinstance(value, bool):
        return Verdict(value)
    if isinstance(value, int | float) and 0 <= value <= 1:
        return Verdict(value == 1, value)
    raise VerifierError(
        f"a verifier without a comparison gave {brief(value)}; it must give true or false, a score"
        " from 0 to 1, or a Verdict"
    )


def _as_toml(value: Any) -> Any:
    """TOML has only lists and string keys, so the value is brought to those."""
    if is_numpy(value):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_toml(item) for key, item in value.items()}
    return [_as_toml(item) for item in value] if isinstance(value, list | tuple) else value


def _equals(value: Any, wanted: Any) -> bool:
    if isinstance(value, str) and isinstance(wanted, str):
        return value.rstrip("\n") == wanted.rstrip("\n")
    return same(value, wanted)


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(value, str):
        return isinstance(wanted, str) and wanted in value
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and same(value[key], item) for key, item in wanted.items())
    return isinstance(value, Collection) and any(same(item, wanted) for item in value)


def _number(value: Any) -> float:
    """A command prints its number as text. What is no number meets no bound."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return float("nan")


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": _equals,
    "contains": _contains,
    "matches": lambda value, pattern: bool(re.search(pattern, str(value))),
    "at_least": lambda value, bound: _number(value) >= bound,
    "at_most": lambda value, bound: _number(value) <= bound,
}


@attrs.frozen
class Judge:
    checks: tuple[tuple[str, Verifier, Expectation], ...]
    measures: Mapping[str, Verifier]
    codec: Codec

    def verdicts(self, ending: Ending) -> list[dict[str, Any]]:
        verdicts = []
        for name, verifier, expectation in self.checks:
            verdict = expectation.judge(
                _read(name, verifier, ending), verifier.uncompared, self.codec
            )
            verdicts.append({"name": name, **attrs.asdict(verdict)})
        return verdicts

    def measure(self, ending: Ending) -> dict[str, Any]:
        return {
            name: _measured(_read(name, verifier, ending))
            for name, verifier in self.measures.items()
        }

    @property
    def only_reads(self) -> bool:
        return all(verifier.only_reads() for _, verifier, _ in self.checks)


def _measured(value: Any) -> Any:
    if isinstance(value, Absent):
        return None
    return value.score if isinstance(value, Verdict) else value


def _read(name: str, verifier: Verifier, ending: Ending) -> Any:
    try:
        value = verifier.read(ending)
        return value if isinstance(value, Absent | Verdict) else PLAIN.decode(PLAIN.encode(value))
    except (Exception, SystemExit) as error:
        raise VerifierError(f'verifier "{name}" could not run: {describe(error)}') from error
