"""Verifiers and measures: a plugin reads a value at the ending, and the core compares it."""

from __future__ import annotations

import abc
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import attrs

from forkenv.contract.values import Verdict
from forkenv.plumbing.codec import PLAIN, Codec, is_numpy
from forkenv.plumbing.errors import VerifierError, brief, describe
from forkenv.plumbing.structuring import Regex
from forkenv.proof.comparison import same

if TYPE_CHECKING:
    from forkenv.contract.world import World

Uncompared = Literal["refused", "exists", "verdict"]


@attrs.frozen
class Ending:
    """What a verifier may look at. `answer` and `success` are those of the agent's `done`."""

    world: World
    steps: int
    answer: str | None
    success: bool | None
    run_dir: Path | None


@attrs.frozen
class Absent:
    """There is no value to read, as with a missing file. It fails a verifier, and measures None."""

    why: str


class Verifier(abc.ABC):
    """An attrs class under `forkenv.verifiers`, whose fields are its table's keys."""

    uncompared: ClassVar[Uncompared] = "refused"
    """What a table without a comparison means: it is "refused", it passes if a value "exists",
    or the value is the "verdict" (a bool, a score or a `Verdict`)."""

    def requires(self) -> Collection[str]:
        """The capabilities that it needs."""
        return ()

    def preflight(self, has_hook: Callable[[str], bool]) -> None:  # noqa: B027
        """Raise `InputError` if it could never run."""

    @abc.abstractmethod
    def read(self, ending: Ending) -> Any:
        """A plain value, a `Verdict` or `Absent`. Raise only if it cannot run."""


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
        values = {name: _read(name, verifier, ending) for name, verifier in self.measures.items()}
        return {
            name: None if isinstance(v, Absent) else v.score if isinstance(v, Verdict) else v
            for name, v in values.items()
        }


def _read(name: str, verifier: Verifier, ending: Ending) -> Any:
    try:
        value = verifier.read(ending)
        return value if isinstance(value, Absent | Verdict) else PLAIN.decode(PLAIN.encode(value))
    except (Exception, SystemExit) as error:
        raise VerifierError(f'verifier "{name}" could not run: {describe(error)}') from error
