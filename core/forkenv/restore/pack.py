"""Packing a run, with its task's files, into one file that resumes on another computer."""

from __future__ import annotations

import mmap
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from forkenv.machines.imports import unit_of
from forkenv.planning.plan import Plan
from forkenv.plumbing.errors import InputError, NotResumable
from forkenv.plumbing.files import open_private
from forkenv.plumbing.loading import imported_files
from forkenv.record.header import Header
from forkenv.record.kept import kept_in
from forkenv.record.layout import PACKED_FILES
from forkenv.restore.resume import plan_of

# The tables whose secrets can reach the world, and so its checkpoints.
_OF_THE_WORLD = (("environment",), ("task", "setup"), ("interventions",), ("conditions",))


def pack(run_dir: Path, header: Header, out: Path, with_secrets: bool) -> None:
    """`out` unpacks to a folder of its own name, which is the run."""
    if out.suffix != ".tar" or out.exists() or out.resolve().is_relative_to(run_dir.resolve()):
        raise InputError(f"{out} must be a new file outside the run, whose name ends in .tar")
    installed = [Path(folder).resolve() for folder in sys.path if folder not in ("", os.getcwd())]
    plan = plan_of(run_dir, header, header.condition, None, None, allow_changed_inputs=False)
    if plan.placement and not kept_in(run_dir) and header.restore != "off":
        raise NotResumable(
            f"{run_dir} holds no copy of what it ran on, as no run of release 0.2 does. Resume one"
            " of its steps, and pack the new run."
        )
    is_packed = (run_dir / PACKED_FILES).is_dir()
    files = [] if is_packed else _outermost([*_named_by(plan), *_imported(installed)])
    if not with_secrets:
        _refuse_secrets(plan, run_dir, files)
    partial = out.with_name(f".{out.name}.partial")
    try:
        with (
            open(partial, "wb", opener=open_private) as file,
            tarfile.open(fileobj=file, mode="w") as archive,
        ):
            archive.add(run_dir, out.stem, filter=_without_owner)
            for path in files:
                name = f"{out.stem}/{PACKED_FILES}{path}"
                archive.add(path.resolve(), name, filter=_without_owner)
        partial.rename(out)
    finally:
        partial.unlink(missing_ok=True)


def _named_by(plan: Plan) -> list[Path]:
    manifests = filter(Path.is_file, plan.document.origins.values())  # An override has no file.
    return [*manifests, *plan.files]


def _imported(installed: list[Path]) -> Iterator[Path]:
    """The user's own modules that loading the manifest has brought in."""
    for path in imported_files():
        if not any(path.is_relative_to(folder) for folder in installed):
            yield unit_of(path)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    every = {Path(os.path.normpath(path)) for path in paths}
    return sorted(path for path in every if every.isdisjoint(path.parents))


def _refuse_secrets(plan: Plan, run_dir: Path, files: list[Path]) -> None:
    advice = "Give --with-secrets to pack it all the same."
    given = sorted({name for keys in _OF_THE_WORLD for name in plan.document.secrets(*keys)})
    # A driver's own checkpoint may be compressed too, so searching these would prove nothing.
    if given and any(path.is_dir() for path in run_dir.glob("checkpoints/step_*")):
        raise InputError(
            f"the run's checkpoints may hold the value of {', '.join(given)}. {advice}"
        )
    secrets = {name: value.encode() for name, value in plan.document.secrets().items() if value}
    for top in files if secrets else ():
        for file in (top, *top.rglob("*")):
            if name := _secret_in(file, secrets):
                raise InputError(f"{file} holds the value of {name}. {advice}")


def _secret_in(path: Path, secrets: Mapping[str, bytes]) -> str | None:
    if not (path.is_file() and path.stat().st_size):
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return next((name for name, value in secrets.items() if data.find(value) >= 0), None)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
