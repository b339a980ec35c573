"""The driver contract. Each docstring says when its hook fires and what it must do.

A driver is an attrs class whose init fields are its `[environment.options]`. Constructing it
starts nothing. It marks each hook with `@hookimpl` and takes only the arguments that it needs.
`capabilities`, `reset`, `observe` and `act` are required; a capability may require more.

An exception from a hook makes the episode an error. If the driver knows that the agent broke the
world, it raises `Forfeit(why, reason="broke_world")`, and the episode is judged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

if TYPE_CHECKING:
    from forkenv.contract.task import Task
    from forkenv.contract.values import (
        ActionResult,
        CommandResult,
        Covered,
        EditResponse,
        Observation,
        RestoreMode,
        Settling,
        Setup,
        Traits,
        Verdict,
        Volatile,
    )

hookimpl = pluggy.HookimplMarker("forkenv")
hookspec = pluggy.HookspecMarker("forkenv")(firstresult=True)


class DriverHooks(Protocol):
    # Before anything starts.

    @hookspec
    def capabilities(self) -> Collection[str]:
        """Name what this driver, with these options, really does."""

    @hookspec
    def actions(self, observe: tuple[str, ...] | None) -> Mapping[str, type] | None:
        """Map the names of the driver's own actions to attrs classes.

        The action capabilities bring the core's actions. List `Wait` to advance a clock of your
        own instead of sleeping, and `Done` to be told when the agent finishes. `observe` is the
        manifest's choice of modalities, or None if it makes none.
        """

    @hookspec
    def traits(self, machine: str) -> Traits | None:
        """Give defaults for what a manifest leaves out, and declare side effects.

        `machine` names where the driver will run: "local", or a sandbox such as "gvisor".
        """

    @hookspec
    def preflight(self, restore: RestoreMode, machine: str) -> str | None:
        """Raise `RequirementError` if this computer, these options or this mode cannot work.

        Say how to mend it. `forkenv doctor` calls this too, with default options, and shows any
        note that it returns. With a `machine` other than "local" it fires inside the sandbox.
        """

    # An episode.

    @hookspec
    def reset(
        self,
        seed: int,
        task: Task,
        workdir: Path,
        setup: Setup,
        edit_response: EditResponse | None,
        observe: tuple[str, ...],
        run_format: int,
        volatile: tuple[Volatile, ...],
    ) -> str | None:
        """Start if needed, and enter the start state for `seed`. May return the instruction.

        `workdir` is private and lasts until `close`. A driver that takes `setup` must call it, or
        restore what it cached under `setup.key`; otherwise set-up runs after this hook. With
        `navigation_response`, pass each response through `edit_response`, from any thread; it is
        None when nothing would be edited. `observe` lists the modalities that each step will ask
        for. `volatile` are the manifest's rules, for a driver that must recognise a replay's
        targets. Few drivers need `run_format`, the format of the run in which this world began.
        """

    @hookspec
    def instruct(self, instruction: str) -> None:
        """Take the instruction as the agent is told it, for a world that holds the agent's program.

        Fires after each reset, once interventions have edited the prompt.
        """

    @hookspec
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        """Return each of `modalities`, without changing the world.

        `screen` and `marked_screen` are PIL images or `Frame`s; `text`, `html`, `pruned_html` and
        `accessibility` are strings; `structured` is plain values; `camera` is a uint8 array of
        height x width x 3; `depth` is a float32 array in metres. A returned value must never
        change later.
        """

    @hookspec
    def validate(self, action: Any) -> None:
        """Raise `InvalidAction` for an action that could never be delivered.

        Fires for every action of a batch before the first is sent.
        """

    @hookspec
    def act(
        self, action: Any, target: Any, hurried: bool, opens_step: bool, actor: str | None
    ) -> ActionResult | None:
        """Do one action, and return once it is delivered.

        Pointer and keyboard actions arrive as one `Input`. If the world refuses, return
        `ActionResult(ok=False, error=...)`; raise only when the world is broken. In a replay,
        `target` is the `ActionResult.target` that was recorded: act on that element, or raise
        `RestoreDiverged` before pressing anything. Otherwise it is None. `hurried` is true when
        the step will not be settled: leave out the holds and pauses of a hand. `opens_step` is
        true for the first action of a step. `actor` names who acts, in a task that has several.
        """

    @hookspec
    def settle(self, timeout: float, patient: bool) -> Settling | bool | None:
        """Wait, on events, until the world is quiet, and say how the wait ended.

        True and None mean quiet, and False means timed out. `patient` is true before a verifier
        or a checkpoint, and when a proof has not matched yet: wait as long as is of any use.
        A driver without this hook promises that the world is quiet whenever a hook returns.
        """

    @hookspec
    def state(self) -> Any:
        """Return the truth as plain values, for verifiers and proofs. No agent sees it.

        Put `Unreadable(why)` in place of a part that could not be read.
        """

    @hookspec
    def evaluate(self) -> Verdict:
        """Give the backend's own judgement, for a verifier of type "driver"."""

    @hookspec
    def close(self) -> None:
        """Stop all that was started. Must be safe twice, and after a failed or missing start."""

    # Saving and restoring.

    @hookspec
    def checkpoint(self, directory: Path, just_reset: bool) -> Any:
        """Return the whole state as plain values, bytes or arrays, leaving the world as it is.

        Large things go in `directory`, whose files must never change afterwards. With `just_reset`
        the world has only been looked at since `reset`, so a cached start may be handed out again.
        """

    @hookspec
    def restore(
        self,
        checkpoint: Any,
        directory: Path,
        seed: int,
        task: Task,
        workdir: Path,
        edit_response: EditResponse | None,
        observe: tuple[str, ...],
        run_format: int,
        volatile: tuple[Volatile, ...],
    ) -> None:
        """Become the world that `checkpoint` saved.

        Fires any number of times, in a new process too, after `reset` or in its place.
        `directory` is read-only, and lasts until the next `reset`, `restore` or `close` returns.
        """

    @hookspec
    def volatile(self) -> Iterable[Volatile | Mapping[str, Any]] | None:
        """Name what may differ between equal worlds, as `environment.volatile` does."""

    @hookspec
    def locate(self, rules: tuple[Volatile, ...], observe: tuple[str, ...]) -> Covered | None:
        """Find what the `text` and `selector` rules cover now. Fires only if there are some."""

    # With the `shell` capability: how set-up and verifiers reach inside.

    @hookspec
    def execute(self, command: str, timeout: float) -> CommandResult:
        """Run Bash text in the world. Raise `TimeoutError` after `timeout` seconds."""

    @hookspec
    def read_file(self, path: str) -> bytes:
        """Read a file, relative to where commands run.

        May raise `FileNotFoundError` or `PermissionError`.
        """

    @hookspec
    def write_file(self, path: str, data: bytes) -> None:
        """Write a file, making its folders."""

    @hookspec
    def shell_variables(self) -> Mapping[str, str] | None:
        """Name the places of a running world, such as a server's $DATA, for a machine's shell.

        A machine gives a shell to a driver that has none. Its commands get these variables, and
        the paths of `read_file` and `write_file` may use them.
        """
