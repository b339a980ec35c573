"""The steps of a running episode that are in the record already."""

from __future__ import annotations

import logging
from pathlib import Path

from forkenv import ForkenvError, Step, load_run

log = logging.getLogger(__name__)


def recorded_steps(run_dir: Path | None) -> list[Step]:
    """From the reset on. A restored run's earlier steps are in the runs that it came from."""
    if run_dir is None:
        return []
    run = load_run(run_dir)
    steps = list(run.steps)
    while run.parent:
        branched_at = run.parent.step
        try:
            run = load_run(run.path / run.parent.path)
        except ForkenvError as error:
            log.warning("The verifier sees no step before step %d: %s", branched_at, error)
            break
        # Both runs have that step, and only the parent's has the actions that led to it.
        steps[:1] = run.steps.between(run.steps.first, branched_at)
    return steps
