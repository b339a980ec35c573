"""A task that passed the preflight: every name resolved and every default filled in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.space import ActionSpace
from forkenv.contract.intervention import Scheduled
from forkenv.contract.records import is_run_folder
from forkenv.contract.sink import Sink
from forkenv.contract.user import User
from forkenv.contract.values import RestoreMode
from forkenv.manifest.document import Document
from forkenv.manifest.model import Manifest
from forkenv.planning.driver import Driver
from forkenv.planning.placement import Placement
from forkenv.planning.profile import DriverProfile
from forkenv.planning.treatment import Treatment
from forkenv.planning.verifiers import Verifiers
from forkenv.plumbing.files import file_digest, sha256, tree_digests
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import init_fields, unstructure


@attrs.frozen(eq=False, slots=False)
class Plan:
    document: Document
    manifest: Manifest
    condition: str | None
    profile: DriverProfile
    new_driver: Callable[[], Driver]
    placement: Placement | None
    """The machine, unless it is the local one."""
    capabilities: frozenset[str]
    modalities: tuple[str, ...]
    observe: tuple[str, ...]
    actions: ActionSpace
    restore: RestoreMode
    inspect_only: str | None
    """Why runs cannot be restored, under `restore = "off"`."""
    side_effects: str | None
    checkpoint_every: int | None
    settle_timeout_s: float
    not_covered: tuple[str, ...]
    any_thread: bool
    verifiers: Verifiers
    treatment: Treatment
    user: User | None
    sinks: tuple[Sink, ...]
    world_files: tuple[Path, ...]
    """The files and folders outside a run from which its world is made."""
    plugin_files: tuple[Path, ...]
    """The source of each verifier, intervention and user that is named as "module:Class", and the
    files that parameters are drawn from."""
    watch: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Is entered, with the hook's name, around each call of the driver. The checker times them."""

    @property
    def interventions(self) -> tuple[Scheduled, ...]:
        return self.treatment.scheduled

    @property
    def ever_replays(self) -> bool:
        """False on a machine that saves every step, whose world need not be deterministic."""
        return not (self.placement and self.restore == "native" and self.checkpoint_every == 1)

    @functools.cached_property
    def inputs(self) -> dict[str, str]:
        return {str(path): input_digest(path) for path in self.world_files if path.exists()}

    @property
    def files(self) -> dict[Path, str]:
        """The outside inputs, and the files of the verifiers, interventions and parameters."""
        paths = *self.world_files, *self.experimenters_files
        return {path: input_digest(path) for path in paths if path.exists()}

    @property
    def experimenters_files(self) -> tuple[Path, ...]:
        """The files that judge and treat an episode, and that answer its agent."""
        users = [self.verifiers.checks, self.verifiers.measures, self.interventions, self.user]
        return *self.plugin_files, *files_named_by(users)

    def setup_key(self) -> str:
        """A digest of the set-up steps, and of the files that they copy."""
        steps = self.manifest.task.setup
        digests = [input_digest(path) for path in files_named_by(steps)]
        return sha256(repr((unstructure(steps), digests)).encode())

    @functools.cached_property
    def world_key(self) -> tuple[Any, ...]:
        """Equal for plans whose checkpoints fit each other."""
        environment = self.manifest.environment
        options = environment.options_for.get(environment.driver, {}) | environment.options
        setup = self.manifest.task.setup
        return environment.driver, options, environment.machine, self.restore, setup


def world_as_written(manifest: Mapping[str, Any]) -> tuple[Any, ...]:
    """The parts of a manifest's data that shape its world, whichever folder it lies in."""
    environment = manifest["environment"]
    driver = environment["driver"]
    options = environment.get("options_for", {}).get(driver, {}) | environment.get("options", {})
    return driver, options, environment.get("machine"), manifest.get("task", {}).get("setup")


def input_digest(path: Path) -> str:
    if not path.is_dir():
        return file_digest(path) if path.is_file() else "not a regular file"

    def is_by_product(folder: Path) -> bool:
        return folder.name in ("__pycache__", ".git") or is_run_folder(folder)

    return sha256(repr(tree_digests(path, skip=is_by_product)).encode())


def files_named_by(value: Any) -> Iterator[Path]:
    """Every path in structured options, and the source of every reference."""
    found = (one.file if isinstance(one, Reference) else one for one in named_by(value))
    return filter(None, found)


def named_by(value: Any) -> Iterator[Path | Reference]:
    if isinstance(value, Path | Reference):
        yield value
    elif isinstance(value, dict):
        yield from named_by(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_by(item)
    else:
        for field in init_fields(type(value)):
            if field.metadata.get("outside_input", True):
                yield from named_by(getattr(value, field.name))
