"""What a restore was held against, and the error when it did not hold."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.records import StepRecord
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.plumbing.text import counted
from forkenv.proof.comparison import Comparison

Level = Literal["verified", "state_only", "partial", "screen_only", "unverified"]
KeepPicture = Callable[[int, Frame], Path | None]


@attrs.frozen
class Proof:
    """What a restore was held against. Nothing that was compared differed, but `changed_pixels`."""

    step: int
    compared: tuple[str, ...]
    ignored: tuple[str, ...]
    checkpoint_step: int | None
    """The checkpoint that was restored; None after a seeded reset."""
    replayed: int
    """How many steps were played again from there."""
    unreadable: tuple[str, ...] = ()
    """The parts of the state that could not be read. `ignored` says why."""
    not_covered: tuple[str, ...] = ()
    """What the driver says that its world can hold and a proof cannot see."""
    changed_pixels: tuple[tuple[int, int, int, int], ...] = ()
    """The regions that differ, if the caller allowed that."""

    @property
    def level(self) -> Level:
        if "state" not in self.compared:
            return "screen_only" if self.compared else "unverified"
        if self.unreadable:
            return "partial"
        return "state_only" if self.changed_pixels else "verified"

    def __str__(self) -> str:
        way = "a seeded reset"
        if self.checkpoint_step is not None:
            way = f"the checkpoint of step {self.checkpoint_step}"
        if self.replayed:
            way += f" and {counted(self.replayed, 'replayed step')}"
        parts = [
            f"{self.level}: step {self.step} from {way}",
            f"compared {', '.join(self.compared) or 'nothing'}",
        ]
        if self.changed_pixels:
            regions = ", ".join(str(list(region)) for region in self.changed_pixels)
            parts.append(f"the state matched, but pixels differ in {regions}")
        if self.ignored:
            parts.append(f"ignored {'; '.join(self.ignored)}")
        if self.not_covered:
            parts.append(f"not covered: {', '.join(self.not_covered)}")
        return "; ".join(parts)


@attrs.frozen
class Divergence:
    """What differed at one step."""

    step: int
    comparison: Comparison


def only_pixels_differ(comparison: Comparison) -> bool:
    """Whether a whole state, and all else, matched."""
    has_state = "state" in comparison.compared and not comparison.unreadable
    return has_state and not comparison.values


def diverged(
    record: StepRecord, first: Divergence, last: Comparison, keep: KeepPicture
) -> RestoreDiverged:
    """The error for a restore that ended in `last`. `keep` stores the picture of the difference."""
    target = record.number
    lines = [f"the restored world diverged at step {first.step}: {first.comparison}"]
    if first.step != target:
        lines.append(f"At step {target}, the one asked for: {last}")
    screen = first.comparison.screen or last.screen
    image = screen.picture() if screen else None
    path = keep(first.step, Frame.of(image)) if image else None
    if path:
        lines.append(f"Difference image: {path}")
    if not record.snapshot.is_at_rest:
        lines.append(f"Step {target} was recorded unsettled, so its state may have been in flux.")
    lines.append(
        "If this may differ between equal worlds, declare it in environment.volatile;"
        " `forkenv volatile MANIFEST` finds the rules."
    )
    if only_pixels_differ(last):
        lines.append(
            "The state matched and only pixels differ. To go on all the same, use"
            " --allow-changed-pixels (allow_changed_pixels=True)."
        )
    return RestoreDiverged(
        "\n".join(lines),
        step=first.step,
        fields=list(first.comparison.fields),
        region=screen.region if screen else None,
        image=image,
        image_path=path,
        regions=screen.regions if screen else (),
    )
