"""`run.json`: all that is known of a run before its first step.

- `format`, `id`, `created`, `task`, `driver`, `condition`, `seed`, `parameters`: what was played.
- `manifest`, `origins`: the merged manifest, and the file that set each of its keys.
- `restore`, `inspect_only`, `side_effects`, `volatile`: how it can be restored, or why not, and
  what may differ then.
- `parent`, `first_step`, `proof`: where a restored run came from, and what that was compared with.
- `inputs`: the digest of each outside file that the world is made from.
- `fast_io`, `pictures`: how it was recorded.

`Header` explains the other keys.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.records import Origin
from forkenv.contract.values import RestoreMode
from forkenv.plumbing.errors import InputError, RecordError
from forkenv.plumbing.structuring import structure
from forkenv.record import upgrade
from forkenv.record.layout import FORMAT, HEADER, read_part


@attrs.frozen
class Parent:
    """The run and step that a run was restored from. `path` is relative to the child's folder."""

    id: str
    step: int
    path: str

    def as_origin(self, child_dir: Path) -> Origin:
        return Origin(self.id, Path(os.path.normpath(child_dir / self.path)), self.step)


@attrs.frozen(kw_only=True)
class Header:
    """`parameters`, the instructions and `manifest` are in the codec's form."""

    format: int = FORMAT
    id: str
    created: str
    task: str
    driver: str
    condition: str | None
    seed: int
    parameters: Any = attrs.field(factory=dict)
    instruction: Any
    true_instruction: Any
    """Before interventions on the prompt."""
    actor_instructions: Any = attrs.field(factory=dict)
    setup_changes: tuple[str, ...] = ()
    """Where in the manifest the interventions are that changed the set-up."""
    fast_io: bool
    pictures: bool
    restore: RestoreMode
    inspect_only: str | None
    side_effects: str | None
    parent: Parent | None
    proof: str | None
    inputs: dict[str, str]
    manifest: Any
    origins: list[tuple[tuple[str, ...], str]]
    manifest_folder: str | None = None
    """Relative to the run's, so that it is found after both have moved together."""
    first_step: int
    world_format: int
    """The format of the run in which this world was first reset."""
    volatile: Any = attrs.field(factory=list)
    """The driver's rules and the manifest's, as tables in the codec's form."""


def read_header(run_dir: Path) -> Header:
    if not (run_dir / HEADER).exists():
        raise InputError(
            f"{run_dir} is not a run folder: it has no {HEADER}."
            " For a batch or a folder of runs, use `forkenv view`."
        )
    try:
        data = json.loads(read_part(run_dir, HEADER))
        version = data["format"]
        if version <= FORMAT:
            return structure(upgrade.header(data), Header)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise RecordError(f"{run_dir / HEADER} is damaged: {str(error)[:500]}") from None
    raise InputError(
        f"{run_dir} is in run format {version}, which is newer than format {FORMAT} of this"
        " forkenv. Upgrade forkenv to open it."
    )
