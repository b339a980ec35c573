"""Write a page for a run, a batch or any folder of runs. It opens from disk, with no network."""

from __future__ import annotations

import argparse
import base64
import hashlib
import json
import os
import shutil
import string
import sys
import sysconfig
import webbrowser
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

from forkenv import InputError, load_run
from forkenv.kit import plugin_names, write_whole
from forkenv_viewer.content import read_run
from forkenv_viewer.discovery import ancestors, being_written, find_folders
from forkenv_viewer.run_scripts import RunScripts
from forkenv_viewer.studies import Entry, Study, agent_comparisons
from forkenv_viewer.watch import version_file, watch

# With more, the runs go into a folder beside the page, which loads them on demand.
MOST_RUNS_IN_THE_PAGE = 20
# They become one script, and share its scope.
_SCRIPTS = (
    "dom",
    "address",
    "runs",
    "differences",
    "changes",
    "pictures",
    "map",
    "observation",
    "conversation",
    "cards",
    "resume",
    "stepper",
    "run",
    "compare",
    "plots",
    "episodes",
    "study",
    "blame",
    "tree",
    "watch",
    "main",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="RUN_OR_BATCH", help="every run below is shown"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: view.html in that folder"
    )
    parser.add_argument("--open", action="store_true", help="open the page in your browser")
    parser.add_argument(
        "--watch", action="store_true", help="keep the page up to date, until Ctrl-C"
    )


def run(arguments: argparse.Namespace) -> int:
    root, page = _places(arguments.folder, arguments.out)

    def write(version: str | None) -> None:
        _write(root, page, os.cpu_count() or 1, version)

    def announce() -> None:
        print(page, flush=True)
        if arguments.open:
            webbrowser.open(page.as_uri())

    if not arguments.watch:
        write(None)
        announce()
    elif root.is_dir():
        print(f"watching {root} for runs; Ctrl-C ends it", file=sys.stderr)
        watch(root, page, write, announce)
    else:
        raise InputError(f"{root} is not a folder. Make it first, or watch the one above it.")
    return 0


def write_page(
    folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, workers: int = 1
) -> Path:
    """Write the page, and return its path. It refers to the runs' frames where they lie.

    Hundreds of runs are read by up to `workers` processes, which import the main module.
    """
    root, page = _places(folder, out)
    _write(root, page, workers, None)
    return page


def _places(
    folder: str | os.PathLike[str], out: str | os.PathLike[str] | None
) -> tuple[Path, Path]:
    root = Path(os.path.abspath(folder))
    page = Path(os.path.abspath(out or root / "view.html"))
    if page.is_dir() or page.suffix in (".json", ".jsonl"):
        raise InputError(f"{page} cannot be the page; name a file that ends in .html")
    return root, page


def _write(root: Path, page: Path, workers: int, version: str | None) -> None:
    """A page that has a `version` loads itself again when there is a later one."""
    if (root / "run.json").exists():
        load_run(root)  # The run that was named must open.
    found = find_folders(root)
    if not found.runs and not found.batches:
        raise InputError(f"there is no run in {root}")
    # A batch may be running. Its outcomes are read first, so that each one's run is whole by now.
    studies = [Study(batch, os.path.relpath(batch, root)) for batch in found.batches]
    folders = list(
        dict.fromkeys([*found.runs, *(run for one in studies for run in one.run_folders())])
    )
    unfinished = [run / "steps.jsonl" for run in folders if not (run / "result.json").exists()]
    running = {log.parent for log in being_written(unfinished)}
    scripts = page.with_name(f"{page.stem}_runs")
    blocks: list[str] = []

    def in_the_page(run: Path) -> Entry:
        content = read_run(run)
        blocks.append(_data_block(f"run-{len(blocks)}", content.json))
        return content.entry | {"block": f"run-{len(blocks) - 1}"}

    if len(folders) > MOST_RUNS_IN_THE_PAGE:
        read = RunScripts(scripts).update(folders, workers)
    else:
        read = [in_the_page(run) for run in folders]
    runs = dict(zip(folders, read, strict=True))
    for outside in _parents_elsewhere(runs):
        runs[outside] = in_the_page(outside) | {"outside": True}
    for run in running:
        if "reward" not in runs[run]:  # What it is writing now is no damage.
            runs[run] = runs[run] | {"status": "running", "problems": 0}

    entries = {os.path.relpath(run, root): entry for run, entry in runs.items()}
    for study in studies:
        study.claim(entries)
    index = {
        "title": root.name,
        "root": {"path": str(root), "address": _address(root, page)},
        "watch": version and {"version": version, "script": quote(version_file(page).name)},
        "written": page.as_uri(),
        "scripts": _address(scripts, page),
        "program": shutil.which("forkenv", path=sysconfig.get_path("scripts")),
        "agents": plugin_names("agents"),
        "studies": [study.content() for study in studies],
        "comparisons": agent_comparisons(studies),
        "runs": [{"path": path, **entry} for path, entry in entries.items()],
    }
    blocks.append(_data_block("index", json.dumps(index, separators=(",", ":"))))
    page.parent.mkdir(parents=True, exist_ok=True)
    write_whole(page, _html(blocks).encode())


def _parents_elsewhere(runs: dict[Path, dict[str, Any]]) -> list[Path]:
    """A fork shows the steps before it, even if its parent is not below the folder."""
    known_ids = {entry["id"] for entry in runs.values() if "id" in entry}
    found = []
    for run, entry in runs.items():
        if "parent" in entry:
            found += ancestors(run, entry["parent"], known_ids)
    return found


def _address(folder: Path, page: Path) -> str:
    return f"{quote(os.fsencode(os.path.relpath(folder, page.parent)))}/"


def _html(blocks: list[str]) -> str:
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return string.Template(_asset("page.html")).substitute(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_asset("page.css"),
        data="\n".join(blocks),
    )


def _data_block(name: str, text: str) -> str:
    # Without "<", nothing that was recorded can end the element or start another.
    harmless = text.replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{harmless}</script>'


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("page", name).read_text("utf-8")
