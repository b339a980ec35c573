"""From a manifest, or a plan, to an environment that has not started."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from forkenv.contract.sink import Sink
from forkenv.engine.env import Env
from forkenv.manifest.formats import read_document
from forkenv.planning.plan import Plan
from forkenv.planning.preflight import preflight
from forkenv.plumbing.errors import expect_argument
from forkenv.record.layout import RunFolders
from forkenv.record.writer import Recording


def from_config(
    env_dir: str | os.PathLike[str],
    task_id: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    fast_io: bool = False,
    condition: str | None = None,
    out: str | os.PathLike[str] | None = None,
    record: bool | None = None,
    sinks: Sequence[Sink] = (),
) -> Env:
    """Read and check a manifest file or folder. Nothing starts until `reset`.

    `overrides` is a nested dict laid over the manifest; its lists replace. With `fast_io`, steps do
    not settle and screens are images in memory. `record` is True for everything, False for nothing
    at all, and by default everything but the fast path's pictures. `out` is the run folder.
    `sinks` hear of each step.
    """
    expect_argument(task_id, str | None, "task_id is a string")
    plan = preflight(read_document(env_dir, task_id, overrides), condition)
    return new_env(plan, fast_io, out, record, sinks)


def new_env(
    plan: Plan,
    fast_io: bool,
    out: str | os.PathLike[str] | None,
    record: bool | None,
    sinks: Sequence[Sink] = (),
) -> Env:
    expect_argument(sinks, Sequence, "sinks is a list")
    for sink in sinks:
        expect_argument(sink, Sink, "each sink is a forkenv.Sink")
    if record is False:
        return Env(plan, fast_io, None, sinks)
    folders = RunFolders(out, plan.manifest.task.id)
    pictures = bool(record) or not fast_io or plan.verifiers.reads_earlier_steps
    return Env(plan, fast_io, Recording(folders, pictures, fast_io), sinks)
