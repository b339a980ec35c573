"""Running a task's verifiers and measures, and saying whose fault it is if one cannot read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from forkenv.contract.values import Verdict
from forkenv.contract.verifier import Absent, Ending, Unmet, Verifier
from forkenv.planning.expectation import Expectation
from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import DriverError, Forfeit, PatternTooSlow, VerifierError, describe


@attrs.frozen
class Measure:
    name: str
    actor: str | None = None


@attrs.frozen
class Verifiers:
    """With `is_broken`, the agent has broken the world, so a driver that fails is its fault."""

    checks: tuple[tuple[str, Verifier, Expectation], ...]
    measures: Mapping[str, tuple[Verifier, str | None]]
    """Each with the actor that it is about, if any."""
    codec: Codec

    def verdicts(self, ending: Ending, is_broken: bool = False) -> list[dict[str, Any]]:
        verdicts = []
        for name, verifier, expectation in self.checks:
            value = _read(name, verifier, ending.about(expectation.actor), is_broken)
            try:
                verdict = expectation.judge(
                    value, verifier.uncompared, self.codec, ending.instruction
                )
            except PatternTooSlow as error:
                raise VerifierError(f'verifier "{name}" could not run: {error}') from None
            about = {"actor": expectation.actor} if expectation.actor else {}
            verdicts.append({"name": name, **attrs.asdict(verdict), **about})
        return verdicts

    def measure(self, ending: Ending, is_broken: bool = False) -> dict[str, Any]:
        return {
            name: _measured(_read(name, verifier, ending.about(actor), is_broken))
            for name, (verifier, actor) in self.measures.items()
        }

    @property
    def checks_only_read(self) -> bool:
        return all(verifier.only_reads() for _, verifier, _ in self.checks)

    @property
    def reads_earlier_steps(self) -> bool:
        return any(verifier.reads_earlier_steps() for verifier in self._verifiers)

    @property
    def only_reads(self) -> bool:
        return all(verifier.only_reads() for verifier in self._verifiers)

    @property
    def _verifiers(self) -> list[Verifier]:
        return [*(one for _, one, _ in self.checks), *(one for one, _ in self.measures.values())]


def _measured(value: Any) -> Any:
    if isinstance(value, Absent):
        return None
    return value.score if isinstance(value, Verdict) else value


def _read(name: str, verifier: Verifier, ending: Ending, is_broken: bool) -> Any:
    try:
        value = verifier.read(ending)
        return value if isinstance(value, Absent | Verdict) else PLAIN.decode(PLAIN.encode(value))
    except (Unmet, Forfeit) as error:
        return Absent(str(error))
    except (Exception, SystemExit) as error:
        if is_broken and isinstance(error, DriverError):
            return Absent(f"the agent broke the world: {error}")
        raise VerifierError(f'verifier "{name}" could not run: {describe(error)}') from error
