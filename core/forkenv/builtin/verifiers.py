"""The verifiers that come with the core. Each is a measure too."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, cast

import attrs

from forkenv.contract.observation import editable
from forkenv.contract.task import Seconds, Table
from forkenv.contract.values import Verdict
from forkenv.contract.verifier import Absent, Ending, Uncompared, Verifier
from forkenv.engine.run import load_run
from forkenv.plumbing.dotted_paths import get_path, why_absent
from forkenv.plumbing.errors import RequirementError
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.time_limit import time_limit
from forkenv.world.staging import VerifierFile, check_path, staged
from forkenv.world.verifiers_world import VerifiersWorld


class _Reader(Verifier):
    def only_reads(self) -> bool:
        return True


@attrs.frozen(kw_only=True)
class _Staged(Verifier):
    files: tuple[VerifierFile, ...] = ()
    clean: tuple[Annotated[str, check_path], ...] | None = None
    """Judge in the start state, with only these paths taken from the agent's world."""

    @property
    def _is_staged(self) -> bool:
        return bool(self.files) or self.clean is not None

    def requires(self) -> Collection[str]:
        return ["shell"] if self._is_staged else []

    def read(self, ending: Ending) -> Any:
        with staged(_world_of(ending), self.files, self.clean) as world:
            return self._read(attrs.evolve(ending, world=world))

    @abc.abstractmethod
    def _read(self, ending: Ending) -> Any: ...


def _world_of(ending: Ending) -> VerifiersWorld:
    return cast("VerifiersWorld", ending.world)


@attrs.frozen
class State(_Reader):
    """The value at a dotted path of the state."""

    path: str = ""
    uncompared: ClassVar[Uncompared] = "refused"

    def requires(self) -> Collection[str]:
        return ["state_inspection"]

    def read(self, ending: Ending) -> Any:
        state = ending.world.state()
        try:
            return get_path(state, self.path)
        except LookupError:
            return Absent(f'the state has no "{self.path}"; {why_absent(state, self.path)}')


@attrs.frozen
class Command(_Staged):
    """The output of shell text in the world. Without a comparison it passes on exit status 0."""

    run: str
    timeout_s: Seconds = 60.0
    uncompared: ClassVar[Uncompared] = "exists"

    def requires(self) -> Collection[str]:
        return ["shell"]

    def _read(self, ending: Ending) -> Any:
        ran = ending.world.execute(self.run, self.timeout_s)
        return Absent(ran.failure()) if ran.returncode else ran.stdout.rstrip("\n")


@attrs.frozen
class File(_Reader):
    """The text of a file in the world. Without a comparison it passes if the file exists."""

    path: str
    uncompared: ClassVar[Uncompared] = "exists"

    def requires(self) -> Collection[str]:
        return ["shell"]

    def read(self, ending: Ending) -> Any:
        return ending.world.read_file(self.path).decode(errors="replace")


@attrs.frozen
class Answer(_Reader):
    """The answer that the agent gave with `done`."""

    uncompared: ClassVar[Uncompared] = "refused"

    def read(self, ending: Ending) -> Any:
        return Absent("the agent gave no answer") if ending.answer is None else ending.answer


@attrs.frozen
class Driver(Verifier):
    """The backend's own verdict."""

    uncompared: ClassVar[Uncompared] = "verdict"

    def preflight(self, has_hook: Callable[[str], bool]) -> None:
        if not has_hook("evaluate"):
            raise RequirementError("this driver has no evaluate hook, and so no verdict of its own")

    def read(self, ending: Ending) -> Verdict:
        return _world_of(ending).live.evaluate()


@attrs.frozen
class Python(_Staged):
    """What the user's function returns. It takes its arguments by name."""

    function: Reference
    args: Table = attrs.field(factory=dict)
    timeout_s: Seconds = 600.0
    uncompared: ClassVar[Uncompared] = "verdict"

    def only_reads(self) -> bool:
        return not (self.files or self.function.would_be_given("world"))

    def reads_earlier_steps(self) -> bool:
        return self.function.takes("history") and "history" not in self.args

    def preflight(self, has_hook: Callable[[str], bool]) -> None:
        offered = ["state", "history", "seed", "parameters", *attrs.fields_dict(Ending), *self.args]
        self.function.check_parameters(offered)

    def _read(self, ending: Ending) -> Any:
        offered = attrs.asdict(ending, recurse=False) | {"seed": ending.world.seed}
        if self.function.would_be_given("state"):
            offered["state"] = ending.world.state()
        if self.reads_earlier_steps():
            offered["history"] = load_run(ending.run_dir).steps_from_reset()
        offered["parameters"] = editable(ending.world.task.parameters)
        with time_limit(self.timeout_s):
            return self.function.call(offered | self.args)
