"""Write a run, its task's files and all that it ran on into one file."""

from __future__ import annotations

import argparse
from pathlib import Path

from forkenv.engine.run import load_run
from forkenv.plumbing.errors import InputError, RecordError
from forkenv.restore.pack import pack


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.tar")
    parser.add_argument(
        "--with-secrets", action="store_true", help="pack it even if it may hold a secret's value"
    )


def run(arguments: argparse.Namespace) -> int:
    saved, out = load_run(arguments.run), arguments.out
    if problems := saved.problems():
        raise RecordError(problems[0])
    try:
        pack(saved.path, saved.header, out, arguments.with_secrets)
    except OSError as error:
        raise InputError(f"{out} could not be written: {error}") from None
    print(f"{out} ({out.stat().st_size / 1e6:.0f} MB) unpacks to the run {out.stem}")
    return 0
