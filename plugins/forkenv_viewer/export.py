"""Write a run as an ATIF trajectory and as an animated GIF."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from forkenv import InputError, load_run
from forkenv_viewer.atif import write_atif
from forkenv_viewer.gif import write_gif

_WRITERS = {"atif": ("trajectory.json", write_atif), "gif": ("run.gif", write_gif)}
_BY_SUFFIX = {".json": "atif", ".gif": "gif"}
_log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--format", choices=_WRITERS, help="default: both, or what --out ends in")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="PATH",
        help="a .json or .gif file, or a folder; default: RUN/export",
    )


def run(arguments: argparse.Namespace) -> int:
    saved = load_run(arguments.run)
    if not saved.steps:
        raise InputError(f"{saved.path} has no finished step")
    out = arguments.out or saved.path / "export"
    if not arguments.out and any(path.is_symlink() for path in [out, *out.glob("*")]):
        raise InputError(
            f"{out} holds a link that may lead outside the run; choose a place with --out"
        )
    named = _BY_SUFFIX.get(out.suffix.lower())
    if named and arguments.format not in (None, named):
        raise InputError(f"--format {arguments.format} does not fit the name {out}")
    if named and (out.parent / "run.json").exists() and out.name in ("run.json", "result.json"):
        raise InputError(f"{out} is part of a run, and a run is never overwritten")
    for problem in saved.problems():
        _log.warning("%s", problem)
    chosen = named or arguments.format
    for kind, (name, write) in _WRITERS.items():
        if chosen not in (None, kind):
            continue
        file = out if named else out / name
        file.parent.mkdir(parents=True, exist_ok=True)
        write(saved, file)
        print(file)
    return 0
