"""Every check, in order: what must have passed before it, and how to mend a failure."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from forkenv.check import basics, closing, restoring
from forkenv.check.lab import Lab
from forkenv.check.report import Differs


@attrs.frozen
class Check:
    run: Callable[[Lab], str]
    after: str | None
    mend: str
    name: str = attrs.field(default=attrs.Factory(lambda self: self.run.__name__, takes_self=True))

    def advice(self, failure: Exception, driver_is_installed: bool) -> str:
        """An installed driver is most likely someone else's, and the reader has written a task."""
        if not isinstance(failure, Differs):
            return f"To mend: {self.mend}"
        if failure.changes_by_itself:
            return f"To mend: This changes by itself, as a clock does. {_DECLARE_IT}"
        if failure.only_pixels and driver_is_installed:
            return f"To mend: Only pixels differ, as with a clock or an animation. {_DECLARE_IT}"
        if driver_is_installed:
            return (
                f"To mend: If the application makes this differ, as with a time or a random id:"
                f" {_DECLARE_IT}\nIf the driver is at fault: {self.mend}"
            )
        return f"To mend: {self.mend}"


_DECLARE_IT = (
    "Remove it from the task, or declare it in environment.volatile; `forkenv volatile MANIFEST`"
    " finds the rules."
)
_VOLATILE = "If the difference is harmless, name it in the volatile hook."
PROBE_MEND = "Implement the capability, or do not declare it."

CHECKS = (
    Check(
        basics.wiring,
        None,
        "Make the module load, and mark each hook with @hookimpl under its exact name.",
    ),
    Check(basics.capability_hooks, "wiring", "Declare only what the driver's hooks really do."),
    Check(
        basics.requirements,
        "capability_hooks",
        "Give the driver what the task needs, or choose another driver.",
    ),
    Check(
        basics.plays,
        "requirements",
        "Correct the hook that is named. To refuse an action, return ActionResult(ok=False).",
    ),
    Check(
        basics.observation_types,
        "plays",
        "Return each modality that is asked for in its promised type, and plain values from state.",
    ),
    Check(
        basics.state_readable,
        "observation_types",
        "Correct the state command or script. It must succeed at every step, also before the"
        " file or element that it looks for exists: what cannot run is no evidence.",
    ),
    Check(
        basics.observation_pure,
        "observation_types",
        f"Change the world only in act, never in observe or state. {_VOLATILE}",
    ),
    Check(
        basics.observation_stable,
        "observation_types",
        "Return a copy, or a value that the driver never touches again.",
    ),
    Check(
        basics.same_seed,
        "observation_pure",
        f"Draw all randomness from reset's seed, and keep the wall clock out. {_VOLATILE}",
    ),
    Check(
        basics.observation_optional,
        "same_seed",
        "Do not draw random numbers, advance clocks or assign ids in observe: replay may skip it.",
    ),
    Check(basics.clean_reset, "same_seed", "Make reset clear every field, file and generator."),
    Check(
        basics.instances_independent,
        "observation_pure",
        "Keep state on the instance and files in workdir: no globals, fixed paths or fixed ports.",
    ),
    Check(basics.task_solved, "observation_types", "Correct task.actions, the verifiers or act."),
    Check(
        basics.task_not_trivial,
        "observation_types",
        "Verify something that only the task's actions bring about.",
    ),
    Check(restoring.checkpoint_pure, "same_seed", "Leave the world as it is in checkpoint."),
    Check(
        restoring.checkpoint_unchanged,
        "observation_pure",
        "Copy files into directory; do not link to, or keep writing, the live ones.",
    ),
    Check(
        restoring.restore_matches,
        "observation_pure",
        "Save and restore every part of the state. Copy a live database with its own backup"
        f" call, since its file lacks what is in the write-ahead log. {_VOLATILE}",
    ),
    Check(
        restoring.restore_future,
        "restore_matches",
        "Save hidden state too: random generators, counters, queues and timers.",
    ),
    Check(
        restoring.checkpoint_reusable,
        "restore_future",
        "Copy out of the checkpoint; never move, change or consume it. Save the seed's effects.",
    ),
    Check(closing.close_twice, "plays", "Make close do nothing when nothing is running."),
    Check(
        closing.close_leaks,
        "observation_types",
        "In close, and before a second reset, stop each process and join each thread. Start"
        " processes with forkenv.spawn and commands with forkenv.kit.LocalShell, which also end"
        " what nohup and setsid leave behind. Keep files in workdir.",
    ),
)

NEW_PROCESS = Check(
    restoring.restore_new_process,
    "restore_future",
    "Put all state in the checkpoint: no ids, handles or paths of the process that saved it. Make"
    " restore start the world if reset has not, and do not depend on hash order.",
)
